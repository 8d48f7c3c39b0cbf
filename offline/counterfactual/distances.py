"""Distances between the rows of a panel, by masked matrix products."""

from typing import NamedTuple

import numpy as np

from offline.counterfactual.panel import Floats, Indices, Integers, Panel

BLOCK_PAIRS = 2_000_000  # distances held at once, so that memory does not grow with the square of the cohort
ROUNDING = 1e-14
SHARES = np.linspace(0, 1, 17)[1:] ** 2


class Candidates(NamedTuple):
    """For each of some rows, the other rows, nearest first. The distance is `squares / overlap`.

    The two sums are kept apart so that one column's term can be taken out of both.
    """

    other: Integers
    squares: Floats
    overlap: Floats

    @property
    def distance(self) -> Floats:
        return _ratio(self.squares, self.overlap)

    def thresholds(self) -> list[float]:
        """Quantiles of the distances, closest together at the near end, where the best threshold tends to be."""
        distance = self.distance
        if not (finite := distance[np.isfinite(distance)]).size:
            return [0.0]
        return sorted({max(float(value), 0.0) for value in np.quantile(finite, SHARES)})


def nearest(panel: Panel, rows: Indices, cap: int) -> Candidates:
    """The `cap` nearest other rows of each of `rows`."""
    weights, size = panel.weights, len(panel.values)
    # Expanding (x − y)² loses digits far from the origin. Shifting by an observed value keeps integers exact.
    values = panel.values - panel.values.flat[panel.observed.argmax()]
    first = weights * values
    second = first * values
    shape = (len(rows), min(cap, size - 1))
    found = Candidates(np.empty(shape, np.int32), np.empty(shape), np.empty(shape))
    step = max(BLOCK_PAIRS // size, 1)
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        own = weights[block]
        overlap = own @ weights.T
        magnitude = second[block] @ weights.T
        magnitude += magnitude.T if len(block) == size else own @ second.T
        # Rounding must not push a distance that equals the threshold, such as 0, over it.
        squares = magnitude * (1 - ROUNDING) - 2 * (first[block] @ first.T)
        overlap[np.arange(len(block)), block] = 0  # no row is its own neighbour
        distance = _ratio(squares, overlap)
        order = _smallest(distance, shape[1])
        found.other[start : start + step] = order
        found.squares[start : start + step] = np.take_along_axis(squares, order, axis=1)
        found.overlap[start : start + step] = np.take_along_axis(overlap, order, axis=1)
    return found


def _ratio(squares: Floats, overlap: Floats) -> Floats:
    """Infinite for two rows that share no observed column."""
    return np.divide(squares, overlap, out=np.full_like(squares, np.inf), where=overlap > 0)


def _smallest(distance: Floats, count: int) -> Indices:
    """The columns of each row's `count` smallest distances, in rising order."""
    if 2 * count >= distance.shape[1]:
        return distance.argsort(axis=1)[:, :count]
    near = distance.argpartition(count, axis=1)[:, :count]
    return np.take_along_axis(near, np.take_along_axis(distance, near, axis=1).argsort(axis=1), axis=1)
