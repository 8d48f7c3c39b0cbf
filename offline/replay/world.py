"""A simulated world: the contexts that users meet, and the rewards that are taken to be true."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from offline.replay.layout import Layout, context_terms, lay_out
from policy import Study
from policy.algorithm import Floats, Integers

# A study that fixes its probabilities has no limits of its own for the best policy to keep to.
USUAL_LIMITS = (0.1, 0.8)


class Fatigue(NamedTuple):
    """How a world remembers. With x the sum of a user's earlier sends, each shrinking by `decay` at every decision
    point, the reward changes by `burden` for each unit of x beyond `onset`, and a send's effect by `habituation` × x.
    """

    burden: float = 0.0
    habituation: float = 0.0
    decay: float = 0.95
    onset: float = 0.0

    @property
    def matters(self) -> bool:
        return bool(self.burden or self.habituation)


@dataclass(frozen=True, eq=False)
class World:
    """The decision points of the component that `study` has in view, with their true rewards.

    Parameters
    ----------
    rows
        A trial table in its own order, by participant and then time. Unavailable points matter only to histories.
    baseline
        Each row's reward, on the scale of the transformed outcome, if nothing is sent. NaN is a missing outcome: the
        point is decided, and teaches nothing. A binary outcome or an untransformed count is drawn with this mean.
    effects
        What a send adds, of shape (rows,) or (rows, options).
    joined
        For each row, the day on which its participant started, where a pooled cohort did not all start together.
    stored_history
        The world reruns a real trial. Histories are those in the table, moved only by sends that differ from the
        logged ones, and rewards are taken exactly as given.
    heterogeneity
        The SD of each user's own deviation in each effect coefficient whose term is not made from a history.
    noise
        Residuals, of which one is drawn and added to each reward. For a count they are factors with a mean of 1.
    coefficients
        The true coefficients by part, option and term, where they are known.
    """

    study: Study
    rows: pd.DataFrame
    baseline: ArrayLike
    effects: ArrayLike
    joined: ArrayLike = 0
    stored_history: bool = False
    heterogeneity: float = 0.0
    noise: Floats = field(default_factory=lambda: np.zeros(0))
    fatigue: Fatigue = field(default_factory=Fatigue)
    coefficients: Mapping[tuple[str, str | None, str], float] = field(default_factory=dict)

    @cached_property
    def participants(self) -> pd.Index:
        return pd.Index(self._owners[1])

    @cached_property
    def decisions(self) -> Integers:
        """Each participant's available decision points."""
        return np.bincount(self._owners[0][self._available], minlength=len(self.participants))

    @cached_property
    def days(self) -> Integers:
        """The days on which each participant has an available decision point."""
        owner, day = self._owners[0][self._available], self.rows["day"].to_numpy()[self._available]
        opens_a_day = (np.diff(owner, prepend=-1) != 0) | (np.diff(day, prepend=-1) != 0)
        return np.bincount(owner[opens_a_day], minlength=len(self.participants))

    @property
    def limits(self) -> tuple[float, float]:
        """The probabilities between which the best policy chooses."""
        low, high = self.study.policy.clip
        if self.study.policy.allocation.rule == "fixed":
            return min(low, USUAL_LIMITS[0]), max(high, USUAL_LIMITS[1])
        return low, high

    @property
    def kind(self) -> str:
        """The kind of outcome that is drawn."""
        outcome = self.study.outcome
        return "continuous" if self.stored_history or outcome.transform != "none" else outcome.kind

    @cached_property
    def deviations(self) -> dict[str, float]:
        """The SD between users of each effect coefficient that varies."""
        terms = context_terms(self.study, self.study.prior.effect) if self.heterogeneity else []
        return dict.fromkeys(terms, float(self.heterogeneity))

    def layout(self, on_grid: bool, logged: bool) -> Layout:
        """The rows as the kernel reads them. See `lay_out`."""
        if (on_grid, logged) not in self._layouts:
            kept = slice(None) if on_grid else self._available
            effects = np.asarray(self.effects, dtype=float).reshape(len(self.rows), -1)
            time = (self.rows["day"].to_numpy() + np.asarray(self.joined)) * self.study.slots_per_day
            self._layouts[on_grid, logged] = lay_out(
                self.study,
                self.rows if on_grid or self._available.all() else self.rows[kept],
                owner=self._owners[0][kept],
                participants=len(self.participants),
                time=(time + self.rows["slot"].to_numpy() - 1)[kept],
                baseline=np.asarray(self.baseline, dtype=float)[kept],
                effects=np.where(self._available[:, None], effects, np.nan)[kept],
                on_grid=on_grid,
                logged=logged or self.stored_history,
                stored_history=self.stored_history,
            )
        return self._layouts[on_grid, logged]

    @cached_property
    def _layouts(self) -> dict[tuple[bool, bool], Layout]:
        return {}

    @cached_property
    def _owners(self) -> tuple[Integers, pd.Index]:
        owner, ids = pd.factorize(self.rows["participant"])
        return owner, ids

    @cached_property
    def _available(self) -> NDArray[np.bool_]:
        return np.asarray(self.rows["available"].to_numpy() == 1)
