"""Decision points in the log: finding one, and the row that adds one. Decisions and fallback reports share these."""

from array import array
from collections.abc import Sequence
from datetime import date
from typing import Any, Literal, NamedTuple

from pydantic_core import to_json
from sqlalchemy import Date, bindparam, case, select

from service.storage.schema import decisions, participants
from service.trial.calendar import Absence, Calendar
from service.trial.log import AT_POINT
from service.trial.participants import Participant
from service.trial.recent import Recent
from service.trial.refusals import Invalid
from service.trial.trial import StudyVersion, Trial
from service.trial.values import Context

Reason = Literal["randomized", "unavailable", "capped", "fallback", "not_started", "paused", "ended", "withdrawn"]

_when = bindparam("date", type_=Date)
# Changes to a participant's row: for any row of `decisions`, and for anything that a posterior has to learn.
DECIDED: dict[str, Any] = {
    "contact_at": bindparam("created_at"),
    **{
        name: bindparam(f"new_{name}", type_=participants.c[name].type)
        for name in ("decided_date", "decided_slots", "recent", "recent_since", "recent_version")
    },
}
CHANGED = {
    "contact_at": bindparam("created_at"),
    "changed_date": case((participants.c.changed_date < _when, participants.c.changed_date), else_=_when),
    "changed_revision": participants.c.revision + 1,
}
_STORED = (
    select(*decisions.c["action", "probability", "chances", "available", "capped", "fallback", "day"])
    .where(*AT_POINT)
    .order_by(decisions.c.fallback)
)


class Request(NamedTuple):
    """What a phone says of a decision point. The context has been validated."""

    date: date
    slot: int
    available: bool
    context: Context
    component: int = 0  # its place in the study


class Decision(NamedTuple):
    action: int  # 0 for nothing, or the number of an option
    probability: float  # that anything is sent
    reason: Reason
    day: int | None = None  # None outside the study
    chances: Sequence[float] = ()  # of each option; empty where nothing could be sent
    fallback: bool = False


def reason_for(available: bool, fallback: bool, capped: bool = False) -> Reason:
    return "capped" if capped else "fallback" if fallback else "randomized" if available else "unavailable"


def why_stopped(trial: Trial, participant: Participant, calendar: Calendar, when: date) -> Absence | None:
    """Why nothing may be sent for a date. While someone is paused that holds for earlier dates too."""
    if (absence := calendar.refusal(when)) or trial.rehearsal or not calendar.pauses:
        return absence
    today = participant.today(trial)
    return "paused" if when < today and calendar.absence(today) == "paused" else None


def check_slot(slots: int, slot: int) -> None:
    if not 1 <= slot <= slots:
        raise Invalid(f"{slot} is no slot of this study; expected 1 to {slots}", "slot")


def check_date(trial: Trial, participant: Participant, when: date, field: str) -> None:
    """Outside a rehearsal, a date must be the participant's today, give or take one."""
    if not trial.rehearsal and abs((when - (today := participant.today(trial))).days) > 1:
        raise Invalid(f"{when} is too far from today, which is {today} in {participant.timezone}", field)


def stored_decisions(
    trial: Trial, participant: Participant, when: date, slot: int, component: int = 0
) -> list[Decision]:
    """What the log has for a point: the service's decision, then the phone's fallback report, or one, or neither."""
    if _is_new(participant, when, component, slot):
        return []
    point = {"participant": participant.key, "date": when, "component": component, "slot": slot}
    return [
        Decision(
            action,
            probability,
            reason_for(available, fallback, capped),
            day,
            array("d", chances).tolist() if chances else [probability] * available,
            fallback,
        )
        for action, probability, chances, available, capped, fallback, day in trial.database.fetch(_STORED, point)
    ]


def log_row(
    trial: Trial,
    participant: Participant,
    request: Request,
    decision: Decision,
    history: list[float],
    version: StudyVersion,
    recent: Recent,
) -> dict[str, Any]:
    """The values that a decision and a fallback report both store.

    `history` is under `version`, by which the point was decided. `recent` takes account of the point.
    """
    when, capped = request.date, decision.reason == "capped"
    options = recent.version.options[request.component]
    return {
        "participant": participant.key,
        "seen_revision": participant.revision,
        "date": when,
        "component": request.component,
        "slot": request.slot,
        "fallback": decision.fallback,
        "day": decision.day,
        "available": request.available and not capped,
        "capped": capped,
        "context": to_json(request.context).decode(),
        "history": _by_name(version, history) if history else None,
        "study_version": version.number,
        "probability": decision.probability,
        "chances": array("d", decision.chances or [0] * len(options)).tobytes() if len(options) > 1 else None,
        "action": decision.action,
        "created_at": trial.clock(),
        "new_decided_date": max(when, participant.decided_date or when),
        "new_decided_slots": _slots_after(participant, when, request.component, request.slot),
        "new_recent": recent.packed,
        "new_recent_since": recent.since,
        "new_recent_version": recent.version.number,
    }


def _by_name(version: StudyVersion, history: list[float]) -> str:
    return to_json(dict(zip(version.study.history, history, strict=True)), inf_nan_mode="null").decode()


def _is_new(participant: Participant, when: date, component: int, slot: int) -> bool:
    """Whether a point comes after all that the log has of its component, so that there is no need to look for it."""
    if when != participant.decided_date or participant.decided_slots is None:
        return when > (participant.decided_date or date.min)
    slots = array("H", participant.decided_slots)
    return component >= len(slots) or slot > slots[component]


def _slots_after(participant: Participant, when: date, component: int, slot: int) -> bytes | None:
    latest = participant.decided_date or date.min
    known = b"" if when > latest else participant.decided_slots
    if known is None or when < latest:
        return known
    slots = array("H", known.ljust(2 * (component + 1), b"\0"))
    slots[component] = max(slots[component], slot)
    return slots.tobytes()
