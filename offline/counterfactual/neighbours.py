"""The nearest-neighbour estimators of Dwivedi, Tian, Tomkins, Klasnja, Murphy and Shah (2022)."""

from functools import cached_property

import numpy as np

from offline.counterfactual.distances import Candidates, nearest
from offline.counterfactual.panel import Estimator, Fit, Floats, Indices, Integers, Mask, Panel, Setting
from policy.compiling import compiled, inlined

MAX_NEIGHBOURS = 512
MAX_PAIRS = 1e11  # over all of a panel's cells, for DR-NN
Side = tuple[Candidates, Indices, float]  # candidates, how many of each row's to look at, and the threshold


class _Metric:
    """A panel's distances between participants and between times, each worked out when first needed."""

    def __init__(self, panel: Panel, rows: Indices, cap: int) -> None:
        self.panel, self.rows, self.cap = panel, rows, cap

    @cached_property
    def users(self) -> Candidates:
        return nearest(self.panel, self.rows, self.cap)

    @cached_property
    def times(self) -> Candidates:
        return nearest(self.panel.transposed, np.arange(self.panel.values.shape[1]), self.cap)


class _Neighbours(Estimator):
    """A setting ends with 1 to weight the distances by inverse propensity, or 0 not to.

    The weights take out the bias that an adaptive policy puts in a distance, at a price in variance.
    """

    @property
    def cap(self) -> int:
        return MAX_NEIGHBOURS

    @cached_property
    def adjusted(self) -> _Metric:
        return _Metric(self.panel, self.rows, self.cap)

    @cached_property
    def plain(self) -> _Metric:
        return _Metric(Panel(self.panel.values, self.panel.observed.astype(float)), self.rows, self.cap)

    def _adjustments(self) -> list[float]:
        return [0, 1] if np.ptp(self.panel.weights[self.panel.observed]) else [1]

    def _reach(self, candidates: Candidates, threshold: float, wanted: Mask | None) -> Indices:
        """How many of each row's candidates to look at.

        An observed cell drops its own term from each distance, which can bring any candidate within the threshold.
        """
        everyone = wanted is None or (wanted & self.panel.observed[self.rows]).any()
        reach: Indices = np.count_nonzero(candidates.overlap if everyone else candidates.distance <= threshold, axis=1)
        return reach


class UserNeighbours(_Neighbours):
    """The mean, at the same time, of the participants within the threshold."""

    parameters = ("user_threshold", "propensity_adjusted")

    def grid(self) -> list[list[float]]:
        return [self.adjusted.users.thresholds(), self._adjustments()]

    def fit(self, setting: Setting, wanted: Mask | None = None) -> Fit:
        threshold, metric = setting[0], self.adjusted if setting[-1] else self.plain
        total, count = np.zeros((2, len(self.rows), self.panel.values.shape[1]))
        reach = self._reach(metric.users, threshold, wanted)
        _sum_rows(metric.panel.values, metric.panel.weights, self.rows, metric.users, reach, threshold, total, count)
        return self._averaged(total, count)


class TimeNeighbours(_Neighbours):
    """The mean, for the same participant, of the times within the threshold."""

    parameters = ("time_threshold", "propensity_adjusted")

    def grid(self) -> list[list[float]]:
        return [self.adjusted.times.thresholds(), self._adjustments()]

    def fit(self, setting: Setting, wanted: Mask | None = None) -> Fit:
        threshold, metric = setting[0], self.adjusted if setting[-1] else self.plain
        panel = Panel(metric.panel.values[self.rows], metric.panel.weights[self.rows]).transposed
        total, count = np.zeros((2, *panel.values.shape))
        reach = self._reach(metric.times, threshold, wanted)
        _sum_rows(panel.values, panel.weights, np.arange(len(total)), metric.times, reach, threshold, total, count)
        return self._averaged(total.T, count.T)


class DoublyRobustNeighbours(_Neighbours):
    """The mean of Y[j, t] + Y[i, s] − Y[j, s] over neighbouring participants j and neighbouring times s."""

    parameters = ("user_threshold", "time_threshold", "propensity_adjusted")

    @property
    def cap(self) -> int:
        return min(MAX_NEIGHBOURS, int(np.sqrt(MAX_PAIRS / self.panel.values.size)))

    def grid(self) -> list[list[float]]:
        return [self.adjusted.users.thresholds(), self.adjusted.times.thresholds(), self._adjustments()]

    def fit(self, setting: Setting, wanted: Mask | None = None) -> Fit:
        metric = self.adjusted if setting[-1] else self.plain
        shape = (len(self.rows), self.panel.values.shape[1])
        sums = np.zeros((3, *shape))
        _sum_pairs(
            metric.panel.values,
            metric.panel.weights,
            self.rows,
            np.ones(shape, bool) if wanted is None else wanted,
            (metric.users, self._reach(metric.users, setting[0], wanted), setting[0]),
            (metric.times, self._reach(metric.times, setting[1], wanted), setting[1]),
            (np.empty((self.cap, shape[1]), bool), np.empty((shape[1], 2 * self.cap)), np.empty(2 * self.cap)),
            (np.empty(self.cap, np.int32), np.empty(self.cap, np.int32)),
            sums,
        )
        return self._averaged(*sums)


@inlined
def _within(gap: float, weight: float, other_weight: float, squares: float, overlap: float, threshold: float) -> bool:
    """Whether the other cell is observed and, with this pair of cells left out of the distance, near enough."""
    both = weight * other_weight
    rest = overlap - both  # weights are at least 1, so under a half is rounding
    return (other_weight > 0) & (rest > 0.5) & (squares - both * gap * gap <= threshold * rest)


@compiled
def _sum_rows(
    values: Floats,
    weights: Floats,
    rows: Indices,
    candidates: Candidates,
    reach: Indices,
    threshold: float,
    total: Floats,
    count: Floats,
) -> None:
    for row in range(len(rows)):
        i = rows[row]
        for k in range(reach[row]):
            j, squares, overlap = candidates.other[row, k], candidates.squares[row, k], candidates.overlap[row, k]
            for t in range(values.shape[1]):
                near = _within(values[i, t] - values[j, t], weights[i, t], weights[j, t], squares, overlap, threshold)
                total[row, t] += near * values[j, t]
                count[row, t] += near


@compiled
def _sum_pairs(
    values: Floats,
    weights: Floats,
    rows: Indices,
    wanted: Mask,
    users: Side,
    times: Side,
    scratch: tuple[Mask, Floats, Floats],
    lists: tuple[Integers, Integers],
    sums: Floats,
) -> None:
    """Fill `sums` with each wanted cell's total over its neighbour pairs, their number, and the mean's variance."""
    near, gaps, summed = scratch
    near_users, near_times = lists
    for row in range(len(rows)):
        i = rows[row]
        size = _gather_users(values, weights, i, row, users, near_users, near, gaps)
        for t in range(values.shape[1] if size else 0):
            if not wanted[row, t]:
                continue
            time_count = _gather_times(values, weights, i, t, times, near_times)
            _add_rows(gaps, near_times, time_count, 2 * size, summed)
            user_count, total, pairs = 0, 0.0, 0.0
            for k in range(size):
                total += near[k, t] * (summed[2 * k] + summed[2 * k + 1] * values[near_users[k], t])
                pairs += near[k, t] * summed[2 * k + 1]
                user_count += near[k, t]
            if pairs:
                sums[0, row, t], sums[1, row, t] = total, pairs
                sums[2, row, t] = 1 / user_count + 1 / time_count + 1 / pairs


@inlined
def _add_rows(table: Floats, rows: Integers, count: int, width: int, total: Floats) -> None:
    """Sum the first `count` of `rows`. Taking four at a time spares most of the stores, which set the pace."""
    for k in range(width):
        total[k] = 0.0
    for n in range(0, count - 3, 4):
        a, b, c, d = rows[n], rows[n + 1], rows[n + 2], rows[n + 3]
        for k in range(width):
            total[k] += table[a, k] + table[b, k] + table[c, k] + table[d, k]
    for n in range(count - count % 4, count):
        for k in range(width):
            total[k] += table[rows[n], k]


@inlined
def _gather_users(
    values: Floats, weights: Floats, i: int, row: int, users: Side, found: Integers, near: Mask, gaps: Floats
) -> int:
    """Count the participants who are i's neighbour at some time, and describe the k-th of them, j.

    `found[k]` is j, and `near[k]` marks the times at which j is a neighbour. Where j was observed at time s,
    `gaps[s, 2k]` is Y[i, s] − Y[j, s] and `gaps[s, 2k + 1]` is 1; elsewhere both are 0.
    """
    candidates, reach, threshold = users
    size = 0
    for k in range(reach[row]):
        j, squares, overlap = candidates.other[row, k], candidates.squares[row, k], candidates.overlap[row, k]
        ever = False
        for t in range(values.shape[1]):
            now = _within(values[i, t] - values[j, t], weights[i, t], weights[j, t], squares, overlap, threshold)
            near[size, t] = now
            ever |= now
        if ever:
            for s in range(values.shape[1]):
                seen = weights[j, s] > 0
                gaps[s, 2 * size] = seen * (values[i, s] - values[j, s])
                gaps[s, 2 * size + 1] = seen
            found[size] = j
            size += 1
    return size


@inlined
def _gather_times(values: Floats, weights: Floats, i: int, t: int, times: Side, found: Integers) -> int:
    """Count the times that are t's neighbours for participant i, and list them in `found`."""
    candidates, reach, threshold = times
    other, squares, overlap = candidates.other[t], candidates.squares[t], candidates.overlap[t]
    value, weight, size = values[i, t], weights[i, t], 0
    for k in range(reach[t]):  # testing all and then listing them takes half the time of doing both at once
        s = np.uint32(other[k])
        found[k] = _within(value - values[i, s], weight, weights[i, s], squares[k], overlap[k], threshold)
    for k in range(reach[t]):
        near, found[np.uint32(size)] = found[k], other[k]
        size += near
    return size
