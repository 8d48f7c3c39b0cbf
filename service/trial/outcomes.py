"""What a phone tells us after a decision: the outcome, and whether the suggestion was shown."""

from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import Integer, LargeBinary, bindparam, case, select

from service.storage.schema import decisions, deliveries, outcomes, participants
from service.storage.statements import Entry
from service.trial.log import AT_POINT, CANCELLED, LATEST_DELIVERY, LATEST_OUTCOME, STANDS
from service.trial.participants import Participant, not_enrolled
from service.trial.points import CHANGED
from service.trial.recent import Recent
from service.trial.refusals import Conflict, Invalid, NotFound, Refusal
from service.trial.trial import Trial

ROWS_PER_COMMIT = 100  # so that a large batch holds up no decision for long
_copied_for = participants.c.recent_version
# Where a history follows outcomes, the copy of the recent log changes too. If the participant has moved on since it was
# read, or an amendment has begun such a history meanwhile, the copy is given up and the next decision reads it afresh.
_OUTCOME = Entry(
    outcomes,
    CHANGED | {"recent_version": case((_copied_for == bindparam("study_version", type_=Integer), _copied_for))},
)
_FOLLOWED_OUTCOME = Entry(
    outcomes,
    CHANGED
    | {
        "recent": bindparam("new_recent", type_=LargeBinary),
        "recent_version": case((participants.c.revision == bindparam("copied_revision", type_=Integer), _copied_for)),
    },
)
_DELIVERY = Entry(deliveries, {"contact_at": bindparam("created_at")})
_KNOWN_OUTCOME = select(LATEST_OUTCOME, decisions.c.day).where(*AT_POINT)
_KNOWN_DELIVERY = select(decisions.c.action, LATEST_DELIVERY, CANCELLED).where(*AT_POINT, STANDS)


class Outcome(NamedTuple):
    participant: Participant
    date: date
    slot: int
    value: float | None  # untransformed, and within the study's range; None makes the outcome missing again
    component: int = 0


class _News(NamedTuple):
    point: tuple[int, date, int, int]
    item: Outcome
    day: int | None
    row: dict[str, Any]


def record_outcomes(trial: Trial, items: Sequence[Outcome]) -> list[Refusal | None]:
    """Log outcomes, and give for each the reason why it was refused, if it was.

    A new value for a point corrects the earlier one, and the same value again adds nothing. Of several items for one
    point only the last is logged, so that sending them all again adds nothing either.
    """
    points = [(item.participant.key, item.date, item.component, item.slot) for item in items]
    refusals: dict[tuple[Any, ...], Refusal] = {}
    news: list[_News] = []
    for point, item in dict(zip(points, items, strict=True)).items():
        row = {"participant": point[0], "date": item.date, "component": item.component, "slot": item.slot}
        if not (known := trial.database.fetch(_KNOWN_OUTCOME, row)):
            refusals[point] = _no_decision(item.date, item.slot)
        elif item.value != known[0][0]:
            if item.value is not None and (refusal := _untimely(trial, item.participant, item.date)):
                refusals[point] = refusal
            else:
                row |= {
                    "value": item.value,
                    "created_at": trial.clock(),
                    "study_version": item.participant.study_version,
                }
                news.append(_News(point, item, known[0][1], row))

    entry = _OUTCOME
    if any(trial.version(new.item.participant.study_version).memory.follows_outcomes for new in news):
        entry = _FOLLOWED_OUTCOME
        _add_copies(trial, news)
    for first in range(0, len(news), ROWS_PER_COMMIT):
        part = news[first : first + ROWS_PER_COMMIT]
        for new, stored in zip(part, trial.database.append(entry, [new.row for new in part]), strict=True):
            if not stored:
                refusals[new.point] = not_enrolled(new.item.participant.id)
    return [refusals.get(point) for point in points]


def _add_copies(trial: Trial, news: list[_News]) -> None:
    """Give each row the recent log as it will be once that row is stored, and the revision that this rests on."""
    copies: dict[int, tuple[Recent | None, int]] = {}
    for _, (participant, _, slot, value, component), day, row in news:
        if participant.key not in copies:
            stored = Recent.stored(trial.version(participant.study_version), participant)
            copies[participant.key] = stored, participant.revision
        recent, revision = copies[participant.key]
        if recent and day is not None:
            recent = recent.with_outcome(component, day, slot, value)
        copies[participant.key] = recent, revision + 1
        row |= {"new_recent": recent.packed if recent else b"", "copied_revision": revision if recent else -1}


def record_delivery(
    trial: Trial, participant: Participant, when: date, slot: int, delivered: bool, component: int = 0
) -> None:
    """Log whether a suggestion was shown. Its action stays as it was randomized."""
    row = {"participant": participant.key, "date": when, "component": component, "slot": slot}
    if not (known := trial.database.fetch(_KNOWN_DELIVERY, row)):
        raise _no_decision(when, slot)
    action, before, cancelled = known[0]
    if not action:
        raise Conflict(f"the action of {when}, slot {slot} is 0, so there was nothing to show", "delivered")
    row |= {"delivered": delivered, "cancelled": bool(cancelled), "created_at": trial.clock()}
    if delivered != before and not trial.database.append(_DELIVERY, [row])[0]:
        raise not_enrolled(participant.id)


def _untimely(trial: Trial, participant: Participant, when: date) -> Refusal | None:
    if participant.withdrawal_date and when > participant.withdrawal_date:
        return Conflict(f"{when} is after the withdrawal, on {participant.withdrawal_date}", "date")
    if not trial.rehearsal and when > (today := participant.today(trial)):
        return Invalid(f"{when} has not come yet: today is {today} in {participant.timezone}", "date")
    return None


def _no_decision(when: date, slot: int) -> NotFound:
    return NotFound(f"there is no decision for {when}, slot {slot}")
