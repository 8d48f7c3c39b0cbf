"""What a phone tells us after a decision: the outcome, and whether the suggestion was shown."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from sqlalchemy import bindparam, select

from service.storage.schema import decisions, deliveries, outcomes
from service.storage.statements import Entry
from service.trial.decisions import AT_POINT, CHANGED
from service.trial.log import LATEST_DELIVERY, LATEST_OUTCOME
from service.trial.participants import Participant, not_enrolled
from service.trial.refusals import Conflict, NotFound, Refusal
from service.trial.trial import Trial

ROWS_PER_COMMIT = 100  # so that a large batch holds up no decision for long
_OUTCOME = Entry(outcomes, CHANGED)
_DELIVERY = Entry(deliveries, {"contact_at": bindparam("created_at")})
_KNOWN_OUTCOME = select(LATEST_OUTCOME).select_from(decisions).where(*AT_POINT)
_KNOWN_DELIVERY = select(decisions.c.action, LATEST_DELIVERY).where(*AT_POINT).order_by(decisions.c.fallback.desc())


class Outcome(NamedTuple):
    participant: Participant
    date: date
    slot: int
    value: float  # untransformed, and within the study's range


def record_outcomes(trial: Trial, items: Sequence[Outcome]) -> list[Refusal | None]:
    """Log outcomes in order, and give for each the reason why it was refused, if it was.

    A new value for a point corrects the earlier one. The same value again adds nothing.
    """
    refusals: list[Refusal | None] = [None] * len(items)
    latest: dict[tuple[int, date, int], float | None] = {}
    new = []
    for index, (participant, when, slot, value) in enumerate(items):
        point, row = (participant.key, when, slot), {"participant": participant.key, "date": when, "slot": slot}
        if point not in latest:
            if not (known := trial.database.fetch(_KNOWN_OUTCOME, row)):
                refusals[index] = _no_decision(when, slot)
                continue
            latest[point] = known[0][0]
        if value != latest[point]:
            latest[point] = value
            new.append((index, row | {"value": value, "created_at": trial.clock()}))
    for first in range(0, len(new), ROWS_PER_COMMIT):
        indexes, rows = zip(*new[first : first + ROWS_PER_COMMIT], strict=True)
        for index, stored in zip(indexes, trial.database.append(_OUTCOME, rows), strict=True):
            if not stored:
                refusals[index] = not_enrolled(items[index].participant.id)
    return refusals


def record_delivery(trial: Trial, participant: Participant, when: date, slot: int, delivered: bool) -> None:
    """Log whether a suggestion was shown. Its action stays as it was randomized."""
    row = {"participant": participant.key, "date": when, "slot": slot}
    if not (known := trial.database.fetch(_KNOWN_DELIVERY, row)):
        raise _no_decision(when, slot)
    action, before = known[0]
    if not action:
        raise Conflict(f"the action of {when}, slot {slot} is 0, so there was nothing to show", "delivered")
    row |= {"delivered": delivered, "created_at": trial.clock()}
    if delivered != before and not trial.database.append(_DELIVERY, [row])[0]:
        raise not_enrolled(participant.id)


def _no_decision(when: date, slot: int) -> NotFound:
    return NotFound(f"there is no decision for {when}, slot {slot}")
