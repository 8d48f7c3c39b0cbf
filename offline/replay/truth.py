"""The rewards that a replay takes to be true."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Literal, Self

import numpy as np
import pandas as pd

from offline.inference.least_squares import LeastSquares
from offline.replay.layout import context_terms
from offline.reward.model import Regression, RewardModel, least_squares
from offline.tables.features import feature_table
from policy import Study, revise_study
from policy.algorithm import Floats

Shape = Literal["linear", "nonlinear"]
_ANY_PRIOR = {"mean": 0, "variance": 1}


@dataclass(frozen=True)
class Truth:
    """A reward model fitted on a past trial.

    It leaves out terms that are made from a history. In a replay those follow from the policy that plays, and what
    sends do to later rewards is the world's `Fatigue`.
    """

    study: Study  # with only the terms of the truth
    linear: RewardModel
    curved: Floats | None  # under a nonlinear truth, each option's coefficients of `_curved`

    @classmethod
    def fitted(cls, rows: pd.DataFrame, study: Study, shape: Shape) -> Self:
        study = without_history(study)
        return cls(study, least_squares(rows, study), _fit_curved(rows, study) if shape == "nonlinear" else None)

    def baseline(self, rows: pd.DataFrame) -> Floats:
        """The fitted reward with nothing sent."""
        return np.asarray(feature_table(rows, self.study, self.study.prior.baseline).to_numpy() @ self.linear.baseline)

    def effects(self, rows: pd.DataFrame) -> Floats:
        """What each option adds, of shape (rows, options)."""
        features = feature_table(rows, self.study, self.study.prior.effect)
        if self.curved is not None:
            return np.asarray(_curved(features) @ self.curved.T)
        return np.asarray(features.to_numpy() @ self.linear.effect.reshape(self.study.option_count, -1).T)

    @property
    def coefficients(self) -> dict[tuple[str, str | None, str], float]:
        """The linear fit, by part, option and term."""
        prior = self.study.prior
        terms = [("baseline", None, term) for term in prior.baseline]
        effects = [("effect", option, term) for option in self.study.options or [None] for term in prior.effect]
        return dict(zip([*terms, *effects], [*self.linear.baseline, *self.linear.effect], strict=True))


def without_history(study: Study) -> Study:
    """The study's terms that are made from context alone, in a model that is only fitted and never played."""
    if not study.history:
        return study
    prior: dict[str, object] = {"options": {}}
    for part in ("baseline", "effect"):
        prior[part] = dict.fromkeys(context_terms(study, getattr(study.prior, part)) or ["intercept"], _ANY_PRIOR)
    return revise_study(study, prior=prior, policy={"long_run": None})


def _curved(features: pd.DataFrame) -> Floats:
    """The features, with the squares and pairwise products of their tanh, which no outlier can dominate."""
    squashed = np.tanh(features.drop(columns="intercept", errors="ignore").to_numpy().T)
    return np.column_stack([features, *(a * b for a, b in combinations_with_replacement(squashed, 2))])


def _fit_curved(rows: pd.DataFrame, study: Study) -> Floats:
    """Weighted as the linear fit is, so that probabilities that vary do not confound it."""
    regression = Regression(rows, study)

    def weighted(part: slice) -> Floats:
        batch, prior = rows.iloc[regression.index[part]], study.prior
        baseline, effect = (_curved(feature_table(batch, study, terms)) for terms in (prior.baseline, prior.effect))
        sent = [effect * (regression.drawn.action[part, None] == block + 1) for block in range(regression.blocks)]
        return np.asarray(np.c_[baseline, *sent, regression.rewards[part]] * np.sqrt(regression.weights[part, None]))

    size = _curved(feature_table(rows.head(1), study, study.prior.effect)).shape[1]
    effects = LeastSquares(weighted, regression.starts).coefficients[-size * regression.blocks :].reshape(-1, size)
    return np.tile(effects, (study.option_count // regression.blocks, 1))
