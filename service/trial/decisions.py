"""Deciding whether to send a suggestion, for one decision point or for many.

A new decision costs one read and one write. The write holds only if the participant's revision is still the one that
was read. If it is not, something else happened to them meanwhile, perhaps this very decision, and we start again.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from policy import Component
from policy.algorithm import Floats
from policy.component import Past
from service.storage.database import DatabaseUnavailable
from service.storage.schema import decisions, posteriors
from service.storage.statements import Entry
from service.trial.calendar import Calendar
from service.trial.cancellations import follow_reply
from service.trial.draws import uniform_draw
from service.trial.learners import learners
from service.trial.participants import Participant, find_participants, get_participant, not_enrolled
from service.trial.points import (
    DECIDED,
    Decision,
    Reason,
    Request,
    check_date,
    check_slot,
    log_row,
    reason_for,
    stored_decisions,
    why_stopped,
)
from service.trial.recent import Recent
from service.trial.trial import StudyVersion, Trial
from service.trial.values import Context

Answer = tuple[Decision, bool]  # the one decision for a point, and whether this call made it

_DECISION = Entry(decisions, DECIDED, guarded=True)
_EARLIER_POSTERIOR = (
    select(*posteriors.c["version", "last_day", "numbers"])
    .where(
        posteriors.c.participant == bindparam("participant"),
        posteriors.c.study_version == bindparam("study_version"),
        posteriors.c.last_day < bindparam("day"),
        posteriors.c.covered_revision >= bindparam("start_revision"),
    )
    .order_by(posteriors.c.last_day.desc(), posteriors.c.version.desc())
    .limit(1)
)


class _Draft(NamedTuple):
    """A new decision point, with all that its probabilities rest on."""

    participant: Participant
    request: Request
    component: Component
    day: int
    recent: Recent
    past: Past
    posterior_version: int
    arguments: tuple[Floats, int, list[float], int, float] | None  # of `Component.chances`; None if nothing may be sent

    def chances(self) -> list[float]:
        if self.arguments is None:
            return []
        posterior, steps, sources, dosage, spent = self.arguments
        chances: list[float] = self.component.chances(posterior, (steps,), (sources,), (dosage,), (spent,)).tolist()[0]
        return chances


def decide(
    trial: Trial, participant: Participant, when: date, slot: int, available: bool, context: Context, component: int = 0
) -> Answer:
    """The context must have been validated."""
    request = Request(when, slot, available, context, component)
    while True:
        found = _look_up(trial, participant, request)
        if isinstance(found, Decision):
            return found, False
        if found is not None:
            chances = found.chances()
            decision, row = _draw(trial, found, chances)
            if trial.database.append(_DECISION, [row])[0]:
                return decision, True
        participant = get_participant(trial, participant.id)


def decide_many(trial: Trial, requests: Sequence[tuple[str, Request]]) -> list[Answer | Exception]:
    """`decide` for each participant's id and request. One that fails gives its error, and stops no other.

    A participant's decision can rest on their last, so the work goes in rounds that each take the next request of every
    participant. A round costs one read and one write.
    """
    results: dict[int, Answer | Exception] = {}
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for index, (id, _) in enumerate(requests):
        waiting[id].append(index)
    while waiting:
        results |= _round(trial, {queue[0]: requests[queue[0]] for queue in waiting.values()})
        for id, queue in list(waiting.items()):
            if queue[0] in results:
                queue.popleft()
            if not queue:
                del waiting[id]
    return [results[index] for index in range(len(requests))]


def _round(trial: Trial, requests: dict[int, tuple[str, Request]]) -> dict[int, Answer | Exception]:
    """The results of one request for each of some participants, but for those whose read turned out stale."""
    known = find_participants(trial, [id for id, _ in requests.values()])
    results: dict[int, Answer | Exception] = {}
    drafts: dict[int, _Draft] = {}
    for index, (id, request) in requests.items():
        try:
            if id not in known:
                raise not_enrolled(id)
            found = _look_up(trial, known[id], request)
        except DatabaseUnavailable:
            raise
        except Exception as error:
            results[index] = error
        else:
            if isinstance(found, Decision):
                results[index] = found, False
            elif found is not None:
                drafts[index] = found

    drawn: dict[int, tuple[Decision, dict[str, Any]]] = {}
    for (index, draft), chances in zip(drafts.items(), _chances(list(drafts.values())), strict=True):
        try:
            drawn[index] = _draw(trial, draft, chances)
        except ArithmeticError as error:
            results[index] = error
    stored = trial.database.append(_DECISION, [row for _, row in drawn.values()]) if drawn else []
    return results | {index: (drawn[index][0], True) for index, new in zip(drawn, stored, strict=True) if new}


def _look_up(trial: Trial, participant: Participant, request: Request) -> Decision | _Draft | None:
    """The answer where there is nothing to decide, or else a draft. None if the participant must be read again."""
    when, slot = request.date, request.slot
    version, calendar = trial.version(participant.study_version), Calendar.of(participant)
    component, slots = version.component(request.component, participant.arm), version.slots[request.component]
    check_slot(slots, slot)
    absence = why_stopped(trial, participant, calendar, when)
    if stored := stored_decisions(trial, participant, when, slot, request.component):
        return _repeat(trial, participant, request, stored[0], absence)
    if absence:
        return Decision(0, 0.0, absence)
    check_date(trial, participant, when, "date")

    day = calendar.day(when)
    recent = Recent.for_day(trial, version, participant, day)
    past = component.recall(recent.log, day, slot)
    posterior_version, last_day, numbers = _posterior_before(trial, version, participant, day)
    arguments = None
    if request.available and not past.capped:
        posterior = learners(version).posterior(numbers, request.component) if numbers else component.prior
        steps = (day - last_day - 1) * slots + slot - 1
        sources = component.encode(day, slot, request.context, past.history)
        arguments = posterior, steps, sources, past.dosage or 0, past.spent
    return _Draft(participant, request, component, day, recent, past, posterior_version, arguments)


def _repeat(
    trial: Trial, participant: Participant, request: Request, first: Decision, absence: Reason | None
) -> Decision | None:
    """The stored decision, unless its send has since been stopped, or left no room under the cap by sends offline."""
    version = trial.version(participant.study_version)
    withheld = Decision(0, 0.0, absence) if absence else None
    component = version.component(request.component, participant.arm)
    if first.action and first.day is not None and not withheld and component.study.policy.cap:
        log = Recent.for_day(trial, version, participant, first.day).log
        if component.recall(log, first.day, request.slot).capped:
            withheld = Decision(0, 0.0, "capped", first.day)
    place = request.date, request.component, request.slot
    if first.action and not follow_reply(trial, participant, *place, withheld=withheld is not None):
        return None
    return withheld or first


def _posterior_before(trial: Trial, version: StudyVersion, participant: Participant, day: int) -> Any:
    """The version, last day and numbers of the newest posterior that covers only earlier days, or else of the prior."""
    if participant.posterior_version and learners(version).learn_in(participant.arm):
        if participant.posterior_study_version == version.number and participant.posterior_last_day < day:
            return participant.posterior_version, participant.posterior_last_day, participant.posterior_numbers
        values = {"participant": participant.key, "study_version": version.number, "day": day}
        if found := trial.database.fetch(_EARLIER_POSTERIOR, values | {"start_revision": participant.start_revision}):
            return found[0]
    return 0, -1, None


def _chances(drafts: list[_Draft]) -> list[list[float]]:
    """`_Draft.chances` for many, by one call for each component."""
    chances: list[list[float]] = [[]] * len(drafts)
    groups: dict[Component, dict[int, Any]] = defaultdict(dict)
    for index, draft in enumerate(drafts):
        if draft.arguments:
            groups[draft.component][index] = draft.arguments
    for component, group in groups.items():
        for index, row in zip(group, component.chances(*zip(*group.values(), strict=True)).tolist(), strict=True):
            chances[index] = row
    return chances


def _draw(trial: Trial, draft: _Draft, chances: list[float]) -> tuple[Decision, dict[str, Any]]:
    """The decision, and the values that store it."""
    participant, request, component, day, recent, past, posterior_version, _ = draft
    action, probability = 0, float(sum(chances))
    if chances:
        if component.learns and not 0 < probability < 1:
            raise ArithmeticError("the posterior is damaged")
        draw = uniform_draw(trial.secret, participant.id, request.date, request.slot, component=request.component)
        action = component.choose(chances, draw)
    reason = reason_for(request.available, False, request.available and past.capped)
    decision = Decision(action, probability, reason, day, chances)

    version = recent.version
    if version.remembers(action, probability):
        point = version.memory.point(request.component, day, request.slot, action, probability, None, request.context)
        recent = recent.adding(point, day)
    row = log_row(trial, participant, request, decision, past.history, version, recent)
    row["dosage"], row["posterior_version"] = past.dosage, posterior_version
    return decision, row
