"""The rewards that a replay takes to be true."""

from itertools import combinations_with_replacement
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from offline.reward.model import informative, least_squares
from offline.tables.features import feature_table
from policy import Study
from policy.algorithm import Floats
from policy.features import transform_outcome

Shape = Literal["linear", "nonlinear"]
BATCH_ROWS = 1 << 16


class Truth(NamedTuple):
    baseline: Floats  # each point's reward with nothing sent, its real residual included; NaN with no outcome
    effect: Floats
    coefficients: dict[tuple[str, str], float]  # the linear fit, by part and term


def true_rewards(points: pd.DataFrame, fitted_on: pd.DataFrame, study: Study, shape: Shape) -> Truth:
    """Fit the effect on one table and apply it to `points`. The action really taken gets the reward really seen."""
    model = least_squares(fitted_on, study)
    features = feature_table(points, study, study.prior.effect)
    if shape == "linear":
        effect = features.to_numpy() @ model.effect
    else:
        effect = _curved(features) @ _curved_effect(fitted_on[informative(fitted_on)], study)
    baseline = transform_outcome(study, points["outcome"]) - points["action"].to_numpy() * effect
    terms = [(part, term) for part, prior in study.prior for term in prior]
    return Truth(baseline, effect, dict(zip(terms, [*model.baseline, *model.effect], strict=True)))


def _curved(features: pd.DataFrame) -> Floats:
    """The features, with the squares and pairwise products of their tanh, which no outlier can dominate."""
    squashed = np.tanh(features.drop(columns="intercept", errors="ignore").to_numpy().T)
    return np.column_stack([features, *(a * b for a, b in combinations_with_replacement(squashed, 2))])


def _curved_effect(rows: pd.DataFrame, study: Study) -> Floats:
    products = []
    for start in range(0, len(rows), BATCH_ROWS):
        batch = rows.iloc[start : start + BATCH_ROWS]
        baseline, effect = (_curved(feature_table(batch, study, terms)) for _, terms in study.prior)
        design = np.c_[baseline, effect * batch[["action"]].to_numpy(), transform_outcome(study, batch["outcome"])]
        products.append(design.T @ design)
    gram = sum(products[1:], products[0])
    scale = np.sqrt(np.diag(gram)[:-1]).clip(1e-150)
    solution = np.linalg.lstsq(gram[:-1, :-1] / np.outer(scale, scale), gram[:-1, -1] / scale, rcond=1e-10)[0]
    return np.asarray(solution / scale)[baseline.shape[1] :]
