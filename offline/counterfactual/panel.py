"""One action's participant × time panel, and what every estimator makes of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int32]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Setting = tuple[float, ...]


@dataclass(frozen=True)
class Panel:
    """Outcomes under one action, and 1 / P(that action). Both are 0 in the cells that were not observed."""

    values: Floats
    weights: Floats

    @classmethod
    def of(cls, outcome: Floats, observed: Mask, chance: Floats | None = None) -> Self:
        weights = observed.astype(float, order="C")
        if chance is not None:
            np.divide(weights, chance, out=weights, where=observed)
        return cls(np.ascontiguousarray(np.where(observed, outcome, 0.0)), weights)

    @cached_property
    def observed(self) -> Mask:
        return self.weights > 0

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.observed))

    @cached_property
    def transposed(self) -> Panel:
        return Panel(np.ascontiguousarray(self.values.T), np.ascontiguousarray(self.weights.T))

    def without(self, cells: Mask) -> Panel:
        return Panel(np.where(cells, 0.0, self.values), np.where(cells, 0.0, self.weights))

    def less(self, offset: Floats | float) -> Panel:
        return Panel((self.values - offset) * self.observed, self.weights)

    def mean_of_others(self, rows: Indices) -> Floats:
        """For each cell of `rows`, the mean of every observed cell but itself."""
        others = np.maximum(self.count - self.observed[rows], 1)
        mean: Floats = (self.values.sum() - self.values[rows]) / others
        return mean


@dataclass(frozen=True)
class Fit:
    """An estimator's answer for each cell, as participant × time matrices.

    Attributes
    ----------
    estimate
        The mean outcome.
    neighbours
        How many observed cells, or pairs for DR-NN, stand behind it. Where that is 0 the estimate is a plain mean.
    variance
        The estimate's variance as a multiple of the noise's: one over the effective number of neighbours.
    uses_own_cell
        Whether an observed cell counts towards its own estimate. If so, `variance` is also its leverage.
    """

    estimate: Floats
    neighbours: Integers
    variance: Floats
    uses_own_cell: bool = False

    def plus(self, offset: Floats | float) -> Fit:
        return replace(self, estimate=self.estimate + offset)

    def left_out(self, panel: Panel) -> Floats:
        """Each estimate as it would be without the cell's own outcome."""
        if not self.uses_own_cell:
            return self.estimate
        leverage = np.minimum(self.variance, 0.5) * panel.observed
        estimate: Floats = self.estimate - (panel.values - self.estimate) * leverage / (1 - leverage)
        return estimate


class Estimator(ABC):
    """A way to estimate the participants `rows` of a panel from all of it."""

    #: The name of each number in a setting.
    parameters: ClassVar[tuple[str, ...]] = ()
    #: Whether each setting of the grid is a larger model that contains the one before.
    nested: ClassVar[bool] = False

    def __init__(self, panel: Panel, rows: Indices | None = None) -> None:
        self.panel = panel
        self.rows = np.arange(len(panel.values)) if rows is None else rows

    def grid(self) -> list[list[float]]:
        """For each parameter, the values worth trying, in rising order."""
        return []

    @abstractmethod
    def fit(self, setting: Setting, wanted: Mask | None = None) -> Fit:
        """Estimate every cell of `rows`. Those outside `wanted` may be left wrong, to save time."""

    def _averaged(self, total: Floats, count: Floats, variance: Floats | None = None) -> Fit:
        """`total / count`, falling back to the plain mean where the count is 0."""
        share = 1 / np.maximum(count, 1)
        estimate = total * share
        if (alone := count == 0).any():
            estimate = np.where(alone, self.panel.mean_of_others(self.rows), estimate)
        return Fit(estimate, count.astype(np.int32), share if variance is None else variance)
