"""Drawing arms in permuted blocks within strata.

A stratum's whole sequence of arms follows from the trial's secret, so nobody without it can foresee the next arm, and
an auditor can redo every one. A block holds each arm's share once, twice or three times over. The sizes come in a
drawn order, so that someone who has seen the earlier arms does not know where a block ends.
"""

from collections.abc import Sequence
from math import gcd

from sqlalchemy import Connection, text

from policy import Study
from service.trial.draws import keyed_draw

BLOCK_MULTIPLES = (1, 2, 3)
_NEXT_PLACE = text(
    "INSERT INTO strata (name, drawn) VALUES (:name, 1) "
    "ON CONFLICT (name) DO UPDATE SET drawn = strata.drawn + 1 RETURNING drawn - 1"
)


def take_place(connection: Connection, stratum: str | None) -> int:
    """The next place in a stratum's sequence. It is given back if the transaction fails."""
    return int(connection.scalar(_NEXT_PLACE, {"name": stratum or ""}))


def drawn_arm(secret: bytes, study: Study, stratum: str | None, place: int) -> str:
    """The arm at a place in a stratum's sequence, counted from 0."""
    unit = gcd(*(arm.share for arm in study.arms.values()))
    smallest = [name for name, arm in study.arms.items() for _ in range(arm.share // unit)]
    cycle, offset = divmod(place, len(smallest) * sum(BLOCK_MULTIPLES))  # a cycle has one block of each size
    label = f"arm/{stratum or ''}/{cycle}"
    multiples = _shuffled(secret, f"{label}/sizes", BLOCK_MULTIPLES)
    return [arm for size in multiples for arm in _shuffled(secret, f"{label}/{size}", smallest * size)][offset]


def _shuffled[Item](secret: bytes, label: str, items: Sequence[Item]) -> list[Item]:
    return [items[index] for index in sorted(range(len(items)), key=lambda at: keyed_draw(secret, f"{label}/{at}"))]
