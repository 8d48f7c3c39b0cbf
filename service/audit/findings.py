"""What an audit has checked, and what differs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from service.storage.columns import NULL, Array, Columns

LISTED = 1000
TOLERANCE = 1e-9
DAMAGED = "it cannot be recomputed, since it or a row it rests on is damaged"


class Difference(NamedTuple):
    participant: str
    where: str
    what: str


@dataclass
class Audit:
    """How much was checked, how many things differ, and the first `LISTED` of them."""

    participants: int = 0
    decisions: int = 0
    outcomes: int = 0
    posteriors: int = 0
    differing: int = 0
    differences: list[Difference] = field(default_factory=list)

    def add(self, other: Audit) -> None:
        self.participants += other.participants
        self.decisions += other.decisions
        self.outcomes += other.outcomes
        self.posteriors += other.posteriors
        self.differing += other.differing
        self.differences += other.differences[: LISTED - len(self.differences)]


class Findings:
    """The differences in a batch of participants. `where` names one of the rows of a table that it is given."""

    def __init__(self, ids: list[str], where: Callable[[Columns, int], str]) -> None:
        self.count = 0
        self._ids, self._where = ids, where
        self._listed: list[tuple[int, int, Difference]] = []

    def note(self, rows: Columns, wrong: Array, what: str | Callable[[int], str]) -> None:
        """A difference for each row that is marked. Rows have an `owner` and a `revision`."""
        found = np.flatnonzero(wrong)
        self.count += len(found)
        for row in found[:LISTED].tolist():
            owner, text = rows.owner[row], what if isinstance(what, str) else what(row)
            self._listed.append((owner, rows.revision[row], Difference(self._ids[owner], self._where(rows, row), text)))
        self._listed = sorted(self._listed)[:LISTED]

    def compare(self, rows: Columns, name: str, stored: Array, recomputed: Array, among: Array | bool = True) -> None:
        """Floats may differ by rounding, and are the same if both are missing."""
        same = stored == recomputed
        if stored.dtype.kind == "f":
            same = np.isclose(stored, recomputed, rtol=TOLERANCE / 1000, atol=TOLERANCE, equal_nan=True)
        self.note(
            rows, ~same & among, lambda row: f"{name} is {_shown(stored[row])}; the log gives {_shown(recomputed[row])}"
        )

    def differences(self) -> list[Difference]:
        """The first `LISTED`, by participant and then in the order of their log."""
        return [difference for _, _, difference in self._listed]


def _shown(value: Any) -> Any:
    return "missing" if value != value or (value.dtype.kind == "i" and value == NULL) else value
