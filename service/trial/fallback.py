"""For a phone with no connection: a schedule to fetch ahead, and reports of what it did with it."""

import json
from collections.abc import Iterator
from datetime import date, timedelta

from sqlalchemy import Date, Text, bindparam, select

from policy import Component
from service.storage.schema import decisions, events, studies
from service.storage.statements import Entry
from service.trial.calendar import ONE_DAY, Calendar, Span, format_spans, local_time, without
from service.trial.draws import uniform_draw
from service.trial.log import STANDS
from service.trial.participants import Participant, get_participant
from service.trial.points import (
    CHANGED,
    DECIDED,
    Decision,
    Request,
    check_date,
    check_slot,
    log_row,
    reason_for,
    stored_decisions,
    why_stopped,
)
from service.trial.recent import Recent
from service.trial.refusals import Conflict, Invalid
from service.trial.trial import StudyVersion, Trial

_REPORT = Entry(decisions, DECIDED | CHANGED | {"uncounted": bindparam("new_uncounted", type_=Text)}, guarded=True)
_SERVED = select(studies.c.version).where(studies.c.version == bindparam("version"), studies.c.activated_at > 0)
_SENT = select(*decisions.c["date", "slot"]).where(
    decisions.c.participant == bindparam("participant"),
    decisions.c.date >= bindparam("date", type_=Date),
    decisions.c.component == bindparam("component"),
    decisions.c.action > 0,
    STANDS,
)
_EVENTS = select(*events.c["kind", "details", "created_at"]).where(events.c.participant == bindparam("participant"))
_CALENDAR_EVENTS = {"pause", "resumption", "dates", "withdrawal"}


def scheduled_chances(component: Component, start: date, when: date) -> list[float]:
    """Each option's probability in the schedule.

    A warm-up is counted here in dates since the start, paused or not. A pause made while the phone is offline then
    cannot change the probability at which its schedule was drawn.
    """
    return component.fallback_chances((when - start).days)


def schedule(
    trial: Trial, participant: Participant, start: date, days: int, index: int = 0
) -> Iterator[tuple[date, int, Decision]]:
    """The date, slot and decision of each of a component's points for some days. Nothing is stored.

    Its sends keep within the cap, together with those that are logged already.
    """
    check_date(trial, participant, start, "start")
    version, calendar = trial.version(participant.study_version), Calendar.of(participant)
    component = version.component(index, participant.arm)
    has_cap = component.study.policy.cap is not None
    recent = Recent.for_day(trial, version, participant, calendar.day(start)) if has_cap else None
    for when in (start + timedelta(days=offset) for offset in range(days)):
        absence, day = why_stopped(trial, participant, calendar, when), calendar.day(when)
        for slot in range(1, version.slots[index] + 1):
            if absence:
                decision = Decision(0, 0.0, absence)
            elif recent and component.recall(recent.log, day, slot).capped:
                decision = Decision(0, 0.0, "capped")
            else:
                decision = _drawn(trial, component, participant, when, slot)
            if recent and decision.action:
                recent = recent.replacing(version.memory.point(index, day, slot, decision.action, 0.0), day)
            yield when, slot, decision


def logged_sends(trial: Trial, participant: Participant, since: date, index: int) -> list[tuple[date, int]]:
    """The date and slot of a component's sends, for a phone to count against the cap."""
    rows = trial.database.fetch(_SENT, {"participant": participant.key, "date": since, "component": index})
    return sorted((when, slot) for when, slot in rows)


def report(
    trial: Trial,
    participant: Participant,
    request: Request,
    action: int,
    study_version: int,
    capped: bool = False,
    scheduled: bool = True,
) -> tuple[Decision, bool]:
    """Log a point at which the phone followed the schedule of a study version. Returns it, and whether it is new.

    The action is redrawn here, so a phone can report only what the randomization chose. A point that is outside the
    study by now is logged too, unless the phone can have had no entry for it or says that it was not `scheduled`.
    """
    when, slot, index = request.date, request.slot, request.component
    while True:
        version, calendar = trial.version(participant.study_version), Calendar.of(participant)
        check_slot(version.slots[index], slot)
        if (stored := stored_decisions(trial, participant, when, slot, index)) and stored[-1].fallback:
            return stored[-1], False
        followed = _served_version(trial, version, study_version, index)
        component = followed.component(index, participant.arm)
        _check_enrolled(trial, participant, when)
        absence = calendar.absence(when)
        if absence and not stored and not (scheduled and _changed_since_schedule(trial, participant, component, when)):
            return Decision(0, 0.0, absence), False
        if when > participant.today(trial):
            check_date(trial, participant, when, "date")

        decision = Decision(0, 0.0, reason_for(False, True, capped and request.available), fallback=True)
        if request.available and not capped:
            decision = _drawn(trial, component, participant, when, slot)
        if action != decision.action:
            source = "in the schedule" if decision.chances else "for someone unavailable or capped"
            raise Conflict(f"expected {decision.action}, as {source}", "action")

        if when > (participant.decided_date or date.min):  # no later day is in the log, so this date can have its own
            calendar = calendar._replace(uncounted=without(calendar.uncounted, Span(when, when + ONE_DAY)))
        if absence == "withdrawn":  # what was shown is logged, but no more is kept about someone who has left
            request = request._replace(context={})
        day, history = calendar.day(when), []
        recent = Recent.for_day(trial, version, participant, day)
        if calendar.counts(when):
            decision = decision._replace(day=day)
            if followed.study.history:
                log = (recent if followed is version else Recent.for_day(trial, followed, participant, day)).log
                history = component.recall(log, day, slot).history
            point = version.memory.point(index, day, slot, action, decision.probability, None, request.context)
            recent = recent.replacing(point, day)
        row = log_row(trial, participant, request, decision, history, followed, recent)
        row.update(dosage=None, posterior_version=None, new_uncounted=format_spans(calendar.uncounted))
        if trial.database.append(_REPORT, [row])[0]:
            return decision, True
        participant = get_participant(trial, participant.id)


def _drawn(trial: Trial, component: Component, participant: Participant, when: date, slot: int) -> Decision:
    chances = scheduled_chances(component, participant.start_date, when)
    draw = uniform_draw(trial.secret, participant.id, when, slot, fallback=True, component=component.index)
    return Decision(component.choose(chances, draw), sum(chances), "fallback", None, chances, fallback=True)


def _served_version(trial: Trial, current: StudyVersion, number: int, index: int) -> StudyVersion:
    served = number == current.number or trial.database.fetch(_SERVED, {"version": number})
    if not served or index >= len(trial.version(number).slots):
        raise Invalid(f"no schedule was made under version {number}", "study_version")
    return trial.version(number)


def _check_enrolled(trial: Trial, participant: Participant, when: date) -> None:
    """A start date may lie before the enrolment, but no phone can have had a schedule then."""
    if trial.rehearsal or when >= local_time(participant.timezone, participant.enrolled_at).date():
        return
    for kind, details, enrolled_at in trial.database.fetch(_EVENTS, {"participant": participant.key}):
        if kind == "enrolment" and when < (first := local_time(json.loads(details)["timezone"], enrolled_at).date()):
            raise Invalid(f"{when} is before the enrolment, on {first}, so there was no schedule to follow", "date")


def _changed_since_schedule(trial: Trial, participant: Participant, component: Component, when: date) -> bool:
    """Whether a date that is now outside the study may have been inside it when the phone fetched its schedule."""
    # A schedule can start on the day after it is fetched, and a change of zone can add another.
    earliest = when - timedelta(days=component.study.policy.fallback_days + 1)
    return any(
        kind in _CALENDAR_EVENTS and (trial.rehearsal or local_time(participant.timezone, moment).date() >= earliest)
        for kind, _, moment in trial.database.fetch(_EVENTS, {"participant": participant.key})
    )
