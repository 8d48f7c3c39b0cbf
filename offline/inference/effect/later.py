"""A send's effect on later outcomes, and on an outcome summed over several decision points."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.inference.effect.model import Estimate, Model
from offline.inference.least_squares import Floats
from offline.inference.randomization import Randomization
from offline.tables.trial import participant_starts
from stepcue.errors import StepcueError

MAX_LAG = 100
SAME_PROBABILITY = 1e-6  # as a table saved to six decimals would show it


class Window(NamedTuple):
    """The outcomes from `first` to `last` decision points after a send. The send's own outcome is at 0."""

    first: int
    last: int


@dataclass
class Later:
    """Effects with the sends in between held at the mean probabilities.

    A bandit answers a send by changing later probabilities, and those change later outcomes. Counting that would make
    a delayed effect out of none. So each later probability's excess over the mean, times the effect of a send at that
    point, is taken off the outcome first. Weights would do as well, but their variance grows exponentially with the
    lag. Under fixed probabilities nothing is taken off.
    """

    trial: pd.DataFrame
    points: Randomization
    slots_per_day: int
    model: Model
    eligible: NDArray[np.bool_]
    transform: Callable[[Floats], Floats]
    _differences: dict[Window, Estimate] = field(default_factory=dict)
    _answers: dict[int, Floats] = field(default_factory=dict)

    def outcome(self, window: Window) -> Floats:
        """For each row of the trial. A sum is missing if any part of it is, and is transformed as a whole."""
        outcome = self.trial["outcome"].to_numpy()
        total = sum(self._after(outcome, lag, np.nan) for lag in range(window.first, window.last + 1))
        return self.transform(np.asarray(total))

    def estimate(self, window: Window, ratio: bool = False) -> Estimate:
        """Each option's average effect."""
        if not ratio and window in self._differences:
            return self._differences[window]
        outcome = self.outcome(window)[self.eligible]
        if np.isnan(outcome).all():
            raise StepcueError(f"no randomized decision point has an outcome {window.last} points after it")
        moves = np.zeros((len(self.model.starts) - 1, self._excess.shape[1], 1))
        for lag in range(window.last, 0, -1) if self._excess.any() else ():
            between = self.estimate(Window(window.first - lag, window.last - lag))
            outcome = outcome - self._after(self._excess, lag, 0)[self.eligible] @ between.coefficients[:, 0]
            moves += self._answer(lag) @ between.moves  # the effect taken off is itself an estimate
        if ratio:
            estimate = self.model.ratio(outcome, moderated=False)
            return replace(estimate, moves=estimate.moves - moves / np.nanmean(outcome))
        estimate = self.model.difference(outcome, moderated=False)
        self._differences[window] = replace(estimate, moves=estimate.moves - moves)
        return self._differences[window]

    @cached_property
    def _times(self) -> NDArray[np.int64]:
        """Participants lie along one line, too far apart for a window to reach from one to the next."""
        time = self.trial["day"].to_numpy() * self.slots_per_day + self.trial["slot"].to_numpy()
        lengths = np.diff(participant_starts(self.trial))
        return np.asarray(time + np.repeat(np.arange(len(lengths)) * (np.ptp(time) + 2 * MAX_LAG), lengths))

    @cached_property
    def _excess(self) -> Floats:
        excess = (self.points.chances - self.model.drawn.chances.mean(axis=0)) * self.points.available[:, None]
        # An arm that is never sent anything has no row in the model, and must not make a fixed trial look adaptive.
        starts = participant_starts(self.trial)
        excess *= np.repeat(np.logical_or.reduceat(self.eligible, starts[:-1]), np.diff(starts))[:, None]
        return np.where(np.abs(excess) > SAME_PROBABILITY, excess, 0)

    def _answer(self, lag: int) -> Floats:
        """The effect of sending each option (rows) on each option's probability (columns) `lag` points later."""
        if lag not in self._answers:
            later = self._after(self._excess, lag, 0)[self.eligible]
            fits = (self.model.difference(chance, moderated=False) for chance in later.T)
            self._answers[lag] = np.hstack([fit.coefficients for fit in fits])
        return self._answers[lag]

    def _after(self, values: Floats, lag: int, absent: float) -> Floats:
        """Each row's participant's value `lag` decision points later, or `absent` if the table has no such row."""
        rows = np.searchsorted(self._times, self._times + lag).clip(max=len(values) - 1)
        later = values[rows]
        later[self._times[rows] != self._times + lag] = absent
        return np.asarray(later)
