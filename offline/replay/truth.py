"""The rewards that a replay takes to be true."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Literal, Self

import numpy as np
import pandas as pd

from offline.inference.least_squares import LeastSquares
from offline.inference.randomization import Randomization
from offline.replay.layout import context_terms
from offline.reward.model import RewardModel, informative, least_squares
from offline.tables.features import feature_table
from policy import Study, revise_study
from policy.algorithm import Floats
from policy.features import transform_outcome

Shape = Literal["linear", "nonlinear"]
BATCH_ROWS = 1 << 14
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
    drawn = Randomization.of(rows, study.options)
    used = informative(rows) & drawn.randomized
    rows, drawn = rows[used], drawn.take(used)
    roots = np.sqrt(drawn.weights(drawn.chances.mean(axis=0)))

    def weighted(part: slice) -> Floats:
        batch = rows.iloc[part]
        baseline, effect = (
            _curved(feature_table(batch, study, terms)) for terms in (study.prior.baseline, study.prior.effect)
        )
        sent = [effect * (drawn.action[part, None] == option + 1) for option in range(study.option_count)]
        return np.column_stack([baseline, *sent, transform_outcome(study, batch["outcome"])]) * roots[part, None]

    coefficients = LeastSquares(weighted, np.r_[0 : len(rows) : BATCH_ROWS, len(rows)]).coefficients
    size = _curved(feature_table(rows.head(1), study, study.prior.effect)).shape[1]
    return np.asarray(coefficients[-size * study.option_count :].reshape(-1, size))
