"""The plain predictions that any estimator has to beat."""

import numpy as np
from numpy.typing import NDArray

from offline.counterfactual.panel import Estimator, Fit, Floats, Mask, Panel, Setting

Context = NDArray[np.float32]  # participant × time × term: a 1, then standardized features
Folds = NDArray[np.int8]
FOLDS = 5


class GrandMean(Estimator):
    def fit(self, setting: Setting, wanted: Mask | None = None) -> Fit:
        own = self.panel.observed[self.rows].astype(float)
        return self._averaged(self.panel.values.sum() - self.panel.values[self.rows], self.panel.count - own)


class ParticipantMean(Estimator):
    def fit(self, setting: Setting, wanted: Mask | None = None) -> Fit:
        values, own = self.panel.values[self.rows], self.panel.observed[self.rows].astype(float)
        return self._averaged(values.sum(axis=1, keepdims=True) - values, own.sum(axis=1, keepdims=True) - own)


def regression(panel: Panel, context: Context, folds: Folds) -> Floats:
    """Predict each cell from its context, by least squares on the observed cells of the other folds."""
    terms = context.shape[2]
    grams, targets = np.empty((FOLDS, terms, terms)), np.empty((FOLDS, terms))
    for fold in range(FOLDS):
        cells = panel.observed & (folds == fold)
        design = context[cells].astype(float)
        grams[fold], targets[fold] = design.T @ design, panel.values[cells] @ design
    # One imaginary cell's worth of ridge settles features that are constant or collinear.
    ridge = np.diag([1e-12] + [1.0] * (terms - 1))
    prediction = np.empty(folds.shape)
    for fold in range(FOLDS):
        others, cells = np.arange(FOLDS) != fold, folds == fold
        prediction[cells] = context[cells] @ np.linalg.solve(grams[others].sum(0) + ridge, targets[others].sum(0))
    return prediction
