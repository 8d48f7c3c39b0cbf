"""Weighted least squares with participants as clusters, in memory that does not grow with their rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from offline.reward.model import independent_columns

Floats = NDArray[np.float64]

BATCH_NUMBERS = 1 << 20


@dataclass
class ClusteredRegression:
    """Fits the last column of `rows(slice)` to the others. Rows come already multiplied by the root of their weight.

    `starts` has each participant's first row, and last the number of rows. Columns that are combinations of earlier
    ones are not in `kept`, and get coefficient 0.
    """

    rows: Callable[[slice], Floats]
    starts: NDArray[np.intp]

    def __post_init__(self) -> None:
        self.width = self.rows(slice(0, 1)).shape[1] - 1
        total = np.sum([block.T @ block for block in (self.rows(part) for _, part in self.batches())], axis=0)
        self.kept = independent_columns(total[:-1, :-1])
        self._gram = total[np.ix_(self.kept, self.kept)]
        self.coefficients = np.zeros(self.width)
        self.coefficients[self.kept] = np.linalg.solve(self._gram, total[self.kept, -1])

    def influences(self) -> tuple[Floats, NDArray[np.bool_]]:
        """How far each participant moves each coefficient, and which coefficients rest on one participant alone.

        The coefficients fitted without a participant are `coefficients` less their row. By Woodbury's identity, the
        rows' outer products add up to the covariance of Mancl and DeRouen (2001), with no hat matrix formed.
        """
        moves, fragile = np.zeros((len(self.starts) - 1, self.width)), np.zeros(self.width, bool)
        ridge = 1e-12 * np.diag(np.diag(self._gram))
        usual = np.diag(np.linalg.inv(self._gram))
        for people, part in self.batches():
            block = self.rows(part)
            design, residuals = block[:, self.kept], block[:, -1] - block[:, :-1] @ self.coefficients
            edges = self.starts[people.start : people.stop + 1] - self.starts[people.start]
            own = np.array([design[first:last].T @ design[first:last] for first, last in pairwise(edges)])
            scores = np.add.reduceat(design * residuals[:, None], edges[:-1])
            inverses = np.linalg.inv(self._gram - own + ridge)
            moves[people, self.kept] = np.einsum("ijk,ik->ij", inverses, scores)
            fragile[self.kept] |= (np.abs(np.einsum("ijj->ij", inverses)) > 1e7 * usual).any(axis=0)
        return moves, fragile

    def batches(self) -> Iterator[tuple[slice, slice]]:
        """A few participants at a time, and their rows."""
        cost = (self.starts + np.arange(len(self.starts)) * self.width) * self.width
        edges = np.unique([*np.searchsorted(cost, np.arange(0, cost[-1], BATCH_NUMBERS)), len(self.starts) - 1])
        for first, last in pairwise(edges):
            yield slice(first, last), slice(self.starts[first], self.starts[last])


def cluster_starts(starts: NDArray[np.intp], used: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Participants' first rows among the `used` rows alone. Those left with no row are dropped."""
    counts = np.add.reduceat(used, starts[:-1], dtype=np.intp)
    return np.concatenate([[0], np.cumsum(counts[counts > 0])])
