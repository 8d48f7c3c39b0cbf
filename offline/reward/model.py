"""The reward f₁ᵀθ + A f₂ᵀθ + residual, fitted by least squares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.tables.features import feature_table
from policy import revise_study
from policy.features import transform_outcome
from policy.study import Study
from stepcue.errors import StepcueError

SMALL_TERMS = {
    "baseline": ("intercept", "study_day", "other_location", "steps_sd_7d", "steps_prev_30min"),
    "effect": ("intercept", "study_day", "other_location"),
}
BATCH_ROWS = 1 << 16
# A term counts as told apart from those before it if they leave this share of its sum of squares.
DISTINCT = 1e-11


@dataclass(frozen=True)
class RewardModel:
    """Coefficients in the order of the study's prior. A term that the data cannot tell from earlier ones gets 0."""

    baseline: NDArray[np.float64]
    effect: NDArray[np.float64]
    noise_variance: float
    rows: int


def prior_parts(study: Study) -> dict[str, dict[str, Any]]:
    return {"baseline": study.prior.baseline, "effect": study.prior.effect}


def small_model(study: Study) -> Study:
    """The study with only the terms of the thesis's Small model."""
    parts = {}
    for part, terms in prior_parts(study).items():
        if absent := [term for term in SMALL_TERMS[part] if term not in terms]:
            raise StepcueError(
                f"the Small model is a part of the HeartSteps one, and prior.{part} of the study {study.name!r} lacks "
                f"{', '.join(absent)}; to try fewer terms, leave them out of a copy of the study file"
            )
        parts[part] = {term: prior.model_dump() for term, prior in terms.items() if term in SMALL_TERMS[part]}
    return revise_study(study, prior=parts)


def least_squares(trial: pd.DataFrame, study: Study) -> RewardModel:
    """Fit the study's terms to the available rows with an outcome, of a table checked against that study."""
    solution = Moments.of(trial, study).solve()
    baseline, effect = np.split(solution.coefficients, [len(study.prior.baseline)])
    return RewardModel(baseline, effect, solution.noise_variance, solution.rows)


def informative(trial: pd.DataFrame) -> NDArray[np.bool_]:
    """Which rows teach anything: the available ones with an outcome."""
    return np.asarray((trial["available"] == 1) & trial["outcome"].notna())


def regression_rows(trial: pd.DataFrame, study: Study) -> NDArray[np.float64]:
    """[f₁, A f₂, R] for each informative row."""
    features = feature_table(trial, study, [*study.prior.baseline, *study.prior.effect]).to_numpy()
    rows = np.column_stack([features, transform_outcome(study, trial["outcome"])])
    rows[:, len(study.prior.baseline) : -1] *= trial["action"].to_numpy()[:, None]
    return rows[informative(trial)]


def independent_columns(gram: NDArray[np.float64]) -> list[int]:
    """The columns of X that are no combination of earlier ones, given XᵀX."""
    left, kept = gram.copy(), []
    for column in range(len(gram)):
        if left[column, column] > DISTINCT * gram[column, column]:
            kept.append(column)
            left -= np.outer(left[column], left[column] / left[column, column])
    return kept


@dataclass(frozen=True)
class Solution:
    """A least-squares fit. A term that was left out has coefficient 0 and standard error NaN."""

    coefficients: NDArray[np.float64]
    standard_errors: NDArray[np.float64]
    residual_squares: float
    rows: int
    rank: int

    @property
    def noise_variance(self) -> float:
        return self.residual_squares / (self.rows - self.rank)


@dataclass(frozen=True)
class Moments:
    """The triangular factor of [f₁, A f₂, R], from which any subset of the terms is fitted without the rows."""

    triangle: NDArray[np.float64]
    rows: int

    @classmethod
    def of(cls, trial: pd.DataFrame, study: Study) -> Self:
        width = len(study.prior.baseline) + len(study.prior.effect)
        used = informative(trial)
        rows, sent = int(used.sum()), int(trial["action"].to_numpy()[used].sum())
        if rows <= width:
            raise StepcueError(
                f"{rows} available decision points have an outcome, too few to fit {width} terms; "
                "give more participants or days"
            )
        if sent in (0, rows):
            raise StepcueError(
                f"a suggestion was sent at {'all' if sent else 'none'} of the available decision points with an "
                "outcome, so its effect cannot be fitted"
            )
        triangle: NDArray[np.float64] = np.empty((0, width + 1))
        for start in range(0, len(trial), BATCH_ROWS):
            batch = regression_rows(trial.iloc[start : start + BATCH_ROWS], study)
            triangle = _triangle(np.vstack([triangle, batch]))
        return cls(triangle, rows)

    def subset(self, terms: Sequence[int]) -> Self:
        return type(self)(_triangle(self.triangle[:, [*terms, -1]]), self.rows)

    def solve(self, terms: Sequence[int] | None = None) -> Solution:
        """Fit the terms at these positions, or all of them."""
        width = len(self.triangle) - 1
        chosen = np.arange(width) if terms is None else np.array(terms)
        chosen = chosen[independent_columns(self.triangle[:, chosen].T @ self.triangle[:, chosen])]
        factor = self.subset(chosen.tolist()).triangle
        inverse, residual_squares = np.linalg.inv(factor[:-1, :-1]), float(factor[-1, -1] ** 2)
        coefficients, errors = np.zeros(width), np.full(width, np.nan)
        coefficients[chosen] = inverse @ factor[:-1, -1]
        errors[chosen] = np.sqrt((inverse**2).sum(axis=1) * residual_squares / (self.rows - len(chosen)))
        return Solution(coefficients, errors, residual_squares, self.rows, len(chosen))


def _triangle(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.linalg.qr(rows, mode="r"))
