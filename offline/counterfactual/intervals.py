"""Each cell's standard error: the noise among its neighbours, plus a bias term measured on held-out cells.

A held-out squared error is noise variance + the estimate's variance + its squared bias. The estimator knows the
second as a multiple of the first, so the third follows once the noise variance is known.
"""

from dataclasses import dataclass

import numpy as np

from offline.counterfactual.lowrank import LowRank
from offline.counterfactual.panel import Fit, Floats, Panel
from offline.counterfactual.tuning import METHODS, Holdout, Tuned

# A factor whose variance is below σ² √(NT) / observed cells cannot be told from noise by any method, so it hides
# in the estimate of σ². The intervals allow for this many of them, or for half as many as were found if that is more:
# a long run of factors does not end just where they become too weak to see.
HIDDEN_FACTORS = 4


@dataclass(frozen=True)
class Calibration:
    """Variances: the outcomes' noise, the squared bias of a cell with neighbours, and the error of one without."""

    noise: float
    bias: float
    fallback: float

    def variance(self, fit: Fit) -> Floats:
        return np.where(fit.neighbours > 0, self.noise * fit.variance + self.bias, self.fallback)


def calibrate(panel: Panel, holdout: Holdout, tuned: dict[str, Tuned], method: str) -> Calibration:
    own = panel.observed[holdout.rows][holdout.cells]
    # Weighted by inverse propensity, the cells that got this action stand for all cells.
    outcome, weights = (matrix[holdout.rows][holdout.cells][own] for matrix in (panel.values, panel.weights))

    def squared_errors(name: str) -> Floats:
        return np.square(tuned[name].held_out.estimate[own] - outcome)

    def mean(values: Floats) -> float:
        return float(np.average(values, weights=weights))

    # Were a method unbiased, its held-out error would reveal the noise; so each gives an upper bound.
    def bound(name: str) -> float:
        fit = tuned[name].held_out
        return mean(squared_errors(name)) / (1 + mean(np.where(fit.neighbours > 0, fit.variance, 0)[own]))

    reference = min((name for name in tuned if METHODS[name].estimator is LowRank), key=bound)
    noise = min(bound(method), bound(reference))
    hidden_factors = max(HIDDEN_FACTORS, tuned[reference].setting[0] / 2)
    hidden = noise * min(hidden_factors * np.sqrt(panel.values.size) / panel.count, 1)
    fit = tuned[method].held_out
    alone = fit.neighbours[own] == 0
    excess = squared_errors(method) - noise * (1 + np.where(alone, 0, fit.variance[own]))
    bias = max(mean(excess), 0) + hidden
    spread = max(mean(squared_errors("grand_mean")) - noise, 0) + hidden
    fallback = max(spread, bias, excess[alone].mean() + hidden if alone.any() else 0)
    return Calibration(noise, bias, fallback)
