"""What earlier sends add to later outcomes, and so to a policy that sends more or less than the log did.

An outcome is taken to gain (burden + habituation × the centred action) × x, where x is a weighted sum of earlier sends.
How that weight falls with time is not known, so each of `SHAPES` is fitted, and all that fit about as well as the best
are kept. A bandit's x follows the outcomes, so the fit is by two-stage least squares on the luck of earlier draws.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.inference.evaluation.immediate import Log
from offline.inference.least_squares import Floats, batches, cluster_products, independent_columns, influences
from offline.tables.trial import participant_starts
from policy.compiling import compiled

FOR_EVER = 1 << 40
# A shape is plausible unless the best one beats it by this: the 95% point of χ² for a kind of shape and its length.
MISFIT = 6.0


class Shape(NamedTuple):
    """A send k decision points back has the weight decay^(k − 1), up to `window`. One or the other is in use."""

    decay: float = 1.0
    window: int = FOR_EVER

    def __str__(self) -> str:
        if self.decay == 1:
            return f"lasts for {self.window} decision point{'s' * (self.window > 1)}"
        return f"fades by {1 - self.decay:.0%} at each decision point"


SHAPES = [
    *(Shape(window=window) for window in (*range(1, 11), 12, 14, 17, 21, 28, 35)),
    *(Shape(decay) for decay in (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.88, 0.9, 0.92, 0.94, 0.95, 0.96, 0.97, 0.98, 0.99)),
]
# Earlier luck is summed in these ways. They come close to spanning the shapes, and more would only add noise.
INSTRUMENTS = [*(Shape(window=window) for window in (1, 2, 3, 5, 7, 10, 14, 28)), Shape(0.9), Shape(0.98)]


class Fit(NamedTuple):
    """`burden` and `habituation` are from everybody, and then without each participant."""

    shape: Shape
    burden: Floats
    habituation: Floats


class Delays:
    """The delayed effects in a log. `fits` has the plausible shapes, the best first."""

    def __init__(self, points: pd.DataFrame, log: Log, slots_per_day: int) -> None:
        self._log, self._starts = log, participant_starts(points)
        self._time = points["day"].to_numpy() * slots_per_day + points["slot"].to_numpy()
        self._reference = log.drawn.chances.mean(axis=0)
        self._weights = log.drawn.weights(self._reference) * log.drawn.randomized
        # A cap on sends ties earlier luck to the slots that are still available, so their own levels are taken out.
        slot = points["slot"].to_numpy()[log.used]
        levels = np.bincount(slot, log.reward) / np.bincount(slot).clip(1)
        self._reward = log.reward - levels[slot]
        self.fits = self._fit()

    def added(self, fit: Fit, chances: Floats) -> Floats:
        """What a policy's mean outcome gains from its earlier sends being its own and not the log's."""
        probability, log = chances.sum(axis=1), self._log
        more = self._earlier(probability - log.everywhere.chances.sum(axis=1), fit.shape)
        centred = probability[log.used] - self._reference.sum()
        return fit.burden * log.mean(more) + fit.habituation * log.mean(more * centred)

    def of_one_send(self, fit: Fit) -> Floats:
        """The sum of what one send does to all later outcomes, on average over the trial."""
        return fit.burden * self._log.mean(self._earlier(np.ones(len(self._time)), fit.shape))

    def _earlier(self, values: Floats, shape: Shape) -> Floats:
        return earlier(values, self._time, self._starts, *shape)[self._log.used]

    def _fit(self) -> list[Fit]:
        options, count = len(self._reference), len(SHAPES)
        products = np.sum([block.T @ block for _, block in self._blocks()], axis=0)
        half = options + 2 * len(INSTRUMENTS)
        instruments = independent_columns(products[:half, :half])
        projection = np.linalg.solve(products[np.ix_(instruments, instruments)], products[instruments])
        explained = products[instruments].T @ projection  # the products of what the instruments explain of each column

        stages = {}
        for index, shape in enumerate(SHAPES):
            terms = [half + column for column in (*range(options), options + index, options + count + index)]
            if len(independent_columns(gram := explained[np.ix_(terms, terms)])) == len(terms):
                stages[shape] = terms, gram, np.linalg.solve(gram, explained[terms, -1])
        if not stages:
            return []
        fitted = {shape: theta @ explained[terms, -1] for shape, (terms, _, theta) in stages.items()}
        best = max(fitted, key=fitted.__getitem__)

        moves = {shape: np.zeros((self._log.participants, options + 2)) for shape in stages}
        for people, block in self._blocks():
            edges = self._log.starts[people.start : people.stop + 1] - self._log.starts[people.start]
            own = cluster_products(block[:, instruments], block, edges)
            for shape, (terms, gram, theta) in stages.items():
                slopes, targets = projection[:, terms].T @ own[:, :, terms], own[:, :, -1] @ projection[:, terms]
                moves[shape][people] = influences(gram, slopes, targets - slopes @ theta)[0]

        # Outcomes that run in streaks tell shapes apart less well than their number suggests.
        streaky = (moves[best][:, -2] ** 2).sum() / np.linalg.inv(stages[best][1])[-2, -2]
        noise = max((products[-1, -1] - explained[-1, -1]) / self._log.rows, streaky, 1e-300)
        return [
            Fit(shape, *(stages[shape][2] - np.insert(moves[shape], 0, 0, axis=0)).T[-2:])
            for shape in sorted(fitted, key=fitted.__getitem__, reverse=True)
            if fitted[best] - fitted[shape] < MISFIT * noise
        ]

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        """A few participants' rows at a time, each less its participant's mean.

        The instruments come first: the centred options, sums of earlier luck, and those sums times the
        centred action. Then the same with each shape's sum of earlier sends, and last the reward.
        """
        log, positions = self._log, np.flatnonzero(self._log.used)
        for people, part in batches(log.starts, 4 * len(SHAPES)):
            first, last = np.searchsorted(self._starts, positions[[part.start, part.stop - 1]], side="right")
            starts = self._starts[first - 1 : last + 1]
            span = slice(starts[0], starts[-1])
            drawn, centred = log.everywhere.take(span), log.drawn.take(part).centred(self._reference)
            sent, halves = (drawn.action > 0).astype(float), []
            for values, shapes in ((sent - drawn.chances.sum(axis=1), INSTRUMENTS), (sent, SHAPES)):
                sums = np.array([earlier(values, self._time[span], starts - starts[0], *shape) for shape in shapes])
                sums = sums.T[log.used[span]]
                halves.append(np.column_stack([centred, sums, sums * centred.sum(axis=1, keepdims=True)]))
            # Only the instruments are weighted: a weighted mean of a participant's outcomes would follow their luck.
            block = np.column_stack([halves[0] * self._weights[part, None], halves[1], self._reward[part]])
            counts = np.diff(log.starts[people.start : people.stop + 1])
            means = np.add.reduceat(block, log.starts[people] - part.start) / counts[:, None]
            yield people, block - np.repeat(means, counts, axis=0)


@compiled
def earlier(values: Floats, time: NDArray[np.int64], starts: NDArray[np.intp], decay: float, window: int) -> Floats:
    """At each row, the weighted sum of its participant's earlier values."""
    sums = np.zeros(len(values))
    for participant in range(len(starts) - 1):
        oldest, total = starts[participant], 0.0
        for row in range(oldest + 1, starts[participant + 1]):
            total = (total * decay + values[row - 1]) * decay ** (time[row] - time[row - 1] - 1)
            while time[row] - time[oldest] > window:
                total -= values[oldest]
                oldest += 1
            sums[row] = total
    return sums
