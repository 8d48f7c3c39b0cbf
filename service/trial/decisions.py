"""Deciding whether to send a suggestion.

A new decision costs one read and one write. The write holds only if the participant's revision is still the one that
was read. If it is not, something else happened to them meanwhile, perhaps this very decision, and we start again.
"""

from array import array
from datetime import date
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic_core import to_json
from sqlalchemy import Date, bindparam, case, select

from service.storage.schema import decisions, participants, posteriors
from service.storage.statements import Entry
from service.trial.calendar import Absence, Calendar
from service.trial.cancellations import follow_reply
from service.trial.draws import uniform_draw
from service.trial.log import AT_POINT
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
    **{
        name: bindparam(f"new_{name}")
        for name in ("decided_date", "decided_slots", "recent", "recent_since", "recent_version")
    },
}
CHANGED = {
    "contact_at": bindparam("created_at"),
    "changed_date": case((participants.c.changed_date < _when, participants.c.changed_date), else_=_when),
    "changed_revision": participants.c.revision + 1,
}
_DECISION = Entry(decisions, DECIDED, guarded=True)
_STORED = select(*decisions.c["action", "probability", "available", "fallback", "day"]).where(*AT_POINT)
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


def decide(
    trial: Trial, participant: Participant, when: date, slot: int, available: bool, context: Context
) -> tuple[Decision, bool]:
    """The one decision for this point, and whether this call made it. The context must have been validated."""
    while True:
        version = trial.version(participant.study_version)
        check_slot(version, slot)
        calendar = Calendar.of(participant)
        absence = why_stopped(trial, participant, calendar, when)
        if stored := stored_decisions(trial, participant, when, slot):
            if not stored[0].action or follow_reply(trial, participant, when, 0, slot, bool(absence)):
                return Decision(0, 0.0, absence) if absence else stored[0], False
            participant = get_participant(trial, participant.id)
            continue
        if absence:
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


def why_stopped(trial: Trial, participant: Participant, calendar: Calendar, when: date) -> Absence | None:
    """Why nothing may be sent for a date. While someone is paused that holds for earlier dates too."""
    if (absence := calendar.refusal(when)) or trial.rehearsal or not calendar.pauses:
        return absence
    today = participant.today(trial)
    return "paused" if when < today and calendar.absence(today) == "paused" else None


def stored_decisions(
    trial: Trial, participant: Participant, when: date, slot: int, component: int = 0
) -> list[Decision]:
    """What the log has for a point: the service's decision, then the phone's fallback report, or one, or neither."""
    if _is_new(participant, when, component, slot):
        return []
    point = {"participant": participant.key, "date": when, "component": component, "slot": slot}
    rows = trial.database.fetch(_STORED, point)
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
        "component": 0,
        "capped": False,
        "chances": None,
        "history": None,
        "new_decided_date": max(when, participant.decided_date or when),
        "new_decided_slots": _slots_after(participant, when, 0, slot),
        "new_recent_version": participant.study_version,
        **sends.after(decision.action),
    }


def check_slot(version: StudyVersion, slot: int) -> None:
    if not 1 <= slot <= version.study.slots_per_day:
        raise Invalid(f"{slot} is no slot of this study; expected 1 to {version.study.slots_per_day}", "slot")


def check_date(trial: Trial, participant: Participant, when: date, field: str) -> None:
    """Outside a rehearsal, a date must be the participant's today, give or take one."""
    if not trial.rehearsal and abs((when - (today := participant.today(trial))).days) > 1:
        raise Invalid(f"{when} is too far from today, which is {today} in {participant.timezone}", field)


def _is_new(participant: Participant, when: date, component: int, slot: int) -> bool:
    """Whether a point comes after all that the log has of its component, so that there is no need to look for it."""
    if when != participant.decided_date or participant.decided_slots is None:
        return when > (participant.decided_date or date.min)
    slots = array("H", participant.decided_slots)
    return component >= len(slots) or slot > slots[component]


def _slots_after(participant: Participant, when: date, component: int, slot: int) -> bytes | None:
    known = b"" if when > (participant.decided_date or date.min) else participant.decided_slots
    if known is None or when < (participant.decided_date or date.min):
        return known
    slots = array("H", known.ljust(2 * (component + 1), b"\0"))
    slots[component] = max(slots[component], slot)
    return slots.tobytes()


def _posterior_before(trial: Trial, version: StudyVersion, participant: Participant, day: int) -> tuple[int, int, Any]:
    """The version, last day and numbers of the newest posterior that covers only earlier days."""
    if participant.posterior_study_version == version.number and participant.posterior_last_day < day:
        return (
            participant.posterior_version,
            participant.posterior_last_day,
            np.frombuffer(participant.posterior_numbers),
        )
    values = {"participant": participant.key, "study_version": version.number, "day": day}
    values["start_revision"] = participant.start_revision
    if participant.posterior_version and (found := trial.database.fetch(_EARLIER_POSTERIOR, values)):
        number, last_day, numbers = found[0]
        return number, last_day, np.frombuffer(numbers)
    return 0, -1, version.sampler.prior
