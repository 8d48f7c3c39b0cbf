"""The plain predictions that any estimator has to beat."""

import numpy as np
from numpy.typing import NDArray

from offline.counterfactual.panel import Estimator, Fit, Floats, Mask, Panel, Setting
from offline.inference.least_squares import solve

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
    products = np.empty((FOLDS, terms + 1, terms + 1))
    for fold in range(FOLDS):
        cells = panel.observed & (folds == fold)
        rows = np.column_stack([context[cells], panel.values[cells]])
        products[fold] = rows.T @ rows
    # One imaginary cell's worth of ridge settles features that are constant or collinear.
    ridge = np.arange(terms) > 0
    prediction = np.empty(folds.shape)
    for fold in range(FOLDS):
        others, cells = np.arange(FOLDS) != fold, folds == fold
        prediction[cells] = context[cells] @ solve(products[others].sum(axis=0), ridge)
    return prediction
