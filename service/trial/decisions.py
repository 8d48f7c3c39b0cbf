"""Deciding whether to send a suggestion.

A new decision costs one read and one write. The write holds only if the participant's revision is still the one that
was read. If it is not, something else happened to them meanwhile, perhaps this very decision, and we start again.
"""

from datetime import date
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic_core import to_json
from sqlalchemy import Date, bindparam, case, select

from service.storage.schema import decisions, participants, posteriors
from service.storage.statements import Entry
from service.trial.calendar import Absence, Calendar
from service.trial.draws import uniform_draw
from service.trial.participants import Participant, get_participant
from service.trial.refusals import Invalid
from service.trial.sends import Sends
from service.trial.trial import StudyVersion, Trial
from service.trial.values import Context

Reason = Literal["randomized", "unavailable", "fallback"] | Absence


class Decision(NamedTuple):
    action: int
    probability: float
    reason: Reason
    day: int | None = None  # None outside the study, where nothing is stored


def reason_for(available: bool, fallback: bool) -> Reason:
    return "fallback" if fallback else "randomized" if available else "unavailable"


_when = bindparam("date", type_=Date)
# Changes to a participant's row: for any row of `decisions`, and for anything that a posterior has to learn.
DECIDED: dict[str, Any] = {
    "contact_at": bindparam("created_at"),
    **{name: bindparam(f"new_{name}") for name in ("decided_date", "decided_slot", "sends", "sends_since")},
}
CHANGED = {
    "contact_at": bindparam("created_at"),
    "changed_date": case((participants.c.changed_date < _when, participants.c.changed_date), else_=_when),
    "changed_revision": participants.c.revision + 1,
}
AT_POINT = (
    decisions.c.participant == bindparam("participant"),
    decisions.c.date == _when,
    decisions.c.slot == bindparam("slot"),
)
_DECISION = Entry(decisions, DECIDED, guarded=True)
_STORED = select(*decisions.c["action", "probability", "available", "fallback", "day"]).where(*AT_POINT)
_EARLIER_POSTERIOR = (
    select(*posteriors.c["version", "last_day", "numbers"])
    .where(
        posteriors.c.participant == bindparam("participant"),
        posteriors.c.study_version == bindparam("study_version"),
        posteriors.c.last_day < bindparam("day"),
    )
    .order_by(posteriors.c.last_day.desc(), posteriors.c.version.desc())
    .limit(1)
)


def decide(
    trial: Trial, participant: Participant, when: date, slot: int, available: bool, context: Context
) -> tuple[Decision, bool]:
    """The one decision for this point, and whether this call made it. The context must have been validated."""
    while True:
        version = trial.version(participant.study_version)
        check_slot(version, slot)
        if stored := stored_decisions(trial, participant, when, slot):
            return stored[0], False
        calendar = Calendar.of(participant)
        if absence := calendar.refusal(when):
            return Decision(0, 0.0, absence), False
        check_date(trial, participant, when, "date")

        day = calendar.day(when)
        sends = Sends.around(trial, version, participant, version.time(day, slot))
        dosage = sends.dosage
        posterior_version, last_day, posterior = _posterior_before(trial, version, participant, day)
        probability = 0.0
        if available:
            sampler, steps = version.sampler, sends.time - version.time(last_day + 1, 1)
            probability = sampler.probability(posterior, steps, sampler.encode(day, slot, context), dosage or 0)
            if not 0 < probability < 1:
                raise ArithmeticError("the posterior is damaged")
        action = int(uniform_draw(trial.secret, participant.id, when, slot) < probability)

        decision = Decision(action, probability, reason_for(available, False), day)
        row = log_row(trial, participant, when, slot, available, context, decision, sends)
        row.update(dosage=dosage, study_version=version.number, posterior_version=posterior_version)
        if trial.database.append(_DECISION, [row])[0]:
            return decision, True
        participant = get_participant(trial, participant.id)


def stored_decisions(trial: Trial, participant: Participant, when: date, slot: int) -> list[Decision]:
    """What the log has for a point: the service's decision, then the phone's fallback report, or one, or neither."""
    if (when, slot) > _latest_point(participant):
        return []
    rows = trial.database.fetch(_STORED, {"participant": participant.key, "date": when, "slot": slot})
    return [
        Decision(action, probability, reason_for(available, fallback), day)
        for action, probability, available, fallback, day in sorted(rows, key=lambda row: row[3])
    ]


def log_row(
    trial: Trial,
    participant: Participant,
    when: date,
    slot: int,
    available: bool,
    context: Context,
    decision: Decision,
    sends: Sends,
) -> dict[str, Any]:
    """The values that a decision and a fallback report both store."""
    decided_date, decided_slot = max((when, slot), _latest_point(participant))
    return {
        "participant": participant.key,
        "seen_revision": participant.revision,
        "date": when,
        "slot": slot,
        "fallback": decision.reason == "fallback",
        "day": decision.day,
        "available": available,
        "context": to_json(context).decode(),
        "probability": decision.probability,
        "action": decision.action,
        "created_at": trial.clock(),
        "new_decided_date": decided_date,
        "new_decided_slot": decided_slot,
        **sends.after(decision.action),
    }


def check_slot(version: StudyVersion, slot: int) -> None:
    if not 1 <= slot <= version.study.slots_per_day:
        raise Invalid(f"{slot} is no slot of this study; expected 1 to {version.study.slots_per_day}", "slot")


def check_date(trial: Trial, participant: Participant, when: date, field: str) -> None:
    """Outside a rehearsal, a date must be the participant's today, give or take one."""
    if not trial.rehearsal and abs((when - (today := participant.today(trial))).days) > 1:
        raise Invalid(f"{when} is too far from today, which is {today} in {participant.timezone}", field)


def _latest_point(participant: Participant) -> tuple[date, int]:
    return participant.decided_date or date.min, participant.decided_slot or 0


def _posterior_before(trial: Trial, version: StudyVersion, participant: Participant, day: int) -> tuple[int, int, Any]:
    """The version, last day and numbers of the newest posterior that covers only earlier days."""
    if participant.posterior_study_version == version.number and participant.posterior_last_day < day:
        return (
            participant.posterior_version,
            participant.posterior_last_day,
            np.frombuffer(participant.posterior_numbers),
        )
    values = {"participant": participant.key, "study_version": version.number, "day": day}
    if participant.posterior_version and (found := trial.database.fetch(_EARLIER_POSTERIOR, values)):
        number, last_day, numbers = found[0]
        return number, last_day, np.frombuffer(numbers)
    return 0, -1, version.sampler.prior
