"""The fitted coefficients, and how sure one can be of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.inference.intervals import t_table
from offline.inference.least_squares import Floats
from offline.reward.heterogeneity import FEWEST_PARTICIPANTS, Heterogeneity, heterogeneity
from offline.reward.model import Regression


@dataclass(frozen=True)
class Estimates:
    """Its methods take `weights`, with a row for each weighted sum of the coefficients that is wanted."""

    regression: Regression

    @cached_property
    def heterogeneity(self) -> Heterogeneity:
        return heterogeneity(self.regression, self.regression.fitted)

    def effect_weights(self, features: Floats, option: str | None = None) -> Floats:
        """For the effect at each row of these values of its terms: an option's, or the mean over the sends."""
        regression = self.regression
        shares = regression.reference / regression.reference.sum()
        if option:
            shares = np.eye(regression.blocks)[regression.options.index(option)]
        return np.column_stack(
            [np.zeros((len(features), len(regression.study.prior.baseline))), np.kron(shares, features)]
        )

    def independent(self, weights: Floats) -> pd.DataFrame:
        """`estimate`, `se`, `low`, `high`, `t` and `p`, as if the rows were independent."""
        fitted = self.regression.fitted
        variances = np.einsum("ij,jk,ik->i", weights, self._covariance, weights)
        unknown = ~weights[:, fitted.kept].any(axis=1)
        errors = np.where(unknown, np.nan, np.sqrt(variances.clip(0)))
        return t_table(weights @ fitted.coefficients, errors, fitted.count - fitted.rank)

    def clustered(self, weights: Floats) -> pd.DataFrame:
        """The same, allowing for participants to differ. Where one alone bears out a sum, the rows count instead."""
        fitted, independent = self.regression.fitted, self.independent(weights)
        if fitted.clusters < FEWEST_PARTICIPANTS:
            return independent
        moves, fragile = self._influences
        table = t_table(independent["estimate"], np.linalg.norm(moves @ weights.T, axis=0), fitted.clusters - 1)
        rests_on_one = weights[:, fragile].any(axis=1) | independent["se"].isna()
        return table.mask(rests_on_one, independent, axis=0)

    @cached_property
    def _covariance(self) -> Floats:
        return self.regression.covariance(list(range(len(self.regression.terms))))

    @cached_property
    def _influences(self) -> tuple[Floats, NDArray[np.bool_]]:
        return self.regression.fitted.influences()
