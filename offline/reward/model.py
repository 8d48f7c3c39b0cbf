"""The reward f₁ᵀθ + A f₂ᵀθ + residual, fitted by weighted least squares."""

from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.inference.least_squares import Floats, LeastSquares, cluster_starts
from offline.inference.randomization import Randomization
from offline.inference.scale import require_variation
from offline.tables.features import source_matrix
from offline.tables.trial import participant_starts
from policy import Study, revise_study
from policy.features import Features, transform_outcome
from stepcue.errors import StepcueError

SMALL_TERMS = {
    "baseline": ("intercept", "study_day", "other_location", "steps_sd_7d", "steps_prev_30min"),
    "effect": ("intercept", "study_day", "other_location"),
}
SIGNIFICANCE = 0.05
BATCH_ROWS = 1 << 16
KEPT_NUMBERS = 1 << 23  # features are kept between passes over the rows if they are no more numbers than this


@dataclass(frozen=True)
class RewardModel:
    """Coefficients in the order of the study's prior. A term that the data cannot tell from earlier ones gets 0.

    `effect` has the effect's terms for each of the study's options in turn.
    """

    baseline: Floats
    effect: Floats
    noise_variance: float
    rows: int


def least_squares(trial: pd.DataFrame, study: Study) -> RewardModel:
    """Fit the study's terms to one component's rows, of a table checked against that study.

    If the table had only one thing to send, each of the study's options gets the same effect.
    """
    regression = Regression(trial, study)
    fitted = regression.fitted
    baseline, effect = np.split(fitted.coefficients, [len(study.prior.baseline)])
    effect = np.tile(effect, study.option_count // regression.blocks)
    return RewardModel(baseline, effect, regression.noise_variance(fitted), fitted.count)


def informative(trial: pd.DataFrame) -> NDArray[np.bool_]:
    """Which rows teach anything: the available ones with an outcome."""
    return np.asarray((trial["available"] == 1) & trial["outcome"].notna())


def prior_parts(study: Study) -> dict[str, dict[str, Any]]:
    return {"baseline": study.prior.baseline, "effect": study.prior.effect}


def with_terms(study: Study, kept: Mapping[str, Collection[str]]) -> Study:
    """The study with only some terms of its prior's baseline and effect."""
    prior = study.prior.model_dump()
    for part, terms in kept.items():
        prior[part] = {term: value for term, value in prior[part].items() if term in terms}
    prior["options"] = {
        option: {term: value for term, value in terms.items() if term in prior["effect"]}
        for option, terms in prior["options"].items()
    }
    return revise_study(study, prior=prior)


def small_model(study: Study) -> Study:
    """The study with only the terms of the thesis's Small model."""
    for part, terms in prior_parts(study).items():
        if absent := [term for term in SMALL_TERMS[part] if term not in terms]:
            raise StepcueError(
                f"the Small model is a part of the HeartSteps one, and prior.{part} of the study {study.name!r} lacks "
                f"{', '.join(absent)}; to try fewer terms, leave them out of a copy of the study file"
            )
    return with_terms(study, SMALL_TERMS)


class Regression:
    """The randomized rows of a trial that have an outcome, weighted as if all had the same probability.

    A bandit sends most where it expects most, so without the weights a send would get the credit for its context.
    With one constant probability they are all 1. Methods take a `part` of these rows alone.
    """

    def __init__(self, trial: pd.DataFrame, study: Study) -> None:
        self.trial, self.study = trial, study
        named = all(f"probability_{option}" in trial for option in study.options)
        self.options = study.options if named else ()
        self.blocks = len(self.options) or 1
        self.terms = [("baseline", None, term) for term in study.prior.baseline] + [
            ("effect", option, term) for option in self.options or [None] for term in study.prior.effect
        ]
        points = Randomization.of(trial, self.options)
        self.used = informative(trial) & points.randomized
        self.index = np.flatnonzero(self.used)
        self.drawn = points.take(self.used)
        self._require_enough()
        self.starts = cluster_starts(participant_starts(trial), self.used)
        self.reference = self.drawn.chances.mean(axis=0)
        self.is_weighted = bool(np.ptp(self.drawn.chances, axis=0).any())
        self.weights = self.drawn.weights(self.reference) if self.is_weighted else np.ones(len(self.index))
        self.rewards = transform_outcome(study, trial["outcome"].to_numpy()[self.used])
        require_variation(self.rewards)
        self._features = Features(study)
        self._kept: Floats | None = None
        if len(self.index) * len(self.terms) <= KEPT_NUMBERS:
            kept = np.empty((len(self.index), len(study.prior.baseline) + len(study.prior.effect)))
            for start in range(0, len(kept), BATCH_ROWS):
                kept[start : start + BATCH_ROWS] = self.features(slice(start, start + BATCH_ROWS))
            self._kept = kept

    @cached_property
    def fitted(self) -> LeastSquares:
        # The copy avoids a cycle of references, which would keep the trial in memory until the next collection.
        return LeastSquares(copy(self).rows, self.starts)

    def features(self, part: slice) -> Floats:
        """[f₁, f₂]."""
        if self._kept is not None:
            return self._kept[part]
        index, names = self.index[part], [*self.study.prior.baseline, *self.study.prior.effect]
        sources = source_matrix(self.trial.iloc[index[0] : index[-1] + 1], self.study, names)
        features = self._features.compute(sources.take(index - index[0], axis=0))
        return features.take([self._features.names.index(name) for name in names], axis=1)

    def design(self, part: slice, centred: bool = False) -> Floats:
        """[f₁, A f₂], with a block A f₂ for each option. If `centred`, A is less its mean probability."""
        baseline, effect = np.split(self.features(part), [len(self.study.prior.baseline)], axis=1)
        sent = self.drawn.take(part).centred(self.reference * centred)
        return np.column_stack([baseline, *(effect * column[:, None] for column in sent.T)])

    def rows(self, part: slice) -> Floats:
        """[f₁, A f₂, R], times the root of the weight."""
        rows = np.column_stack([self.design(part), self.rewards[part]])
        return np.asarray(rows * np.sqrt(self.weights[part, None])) if self.is_weighted else rows

    def noise_variance(self, fitted: LeastSquares) -> float:
        return fitted.noise_variance / float(self.weights.mean())

    def covariance(self, columns: list[int]) -> Floats:
        """Of the fit of these columns alone, were the rows independent. It is 0 for a column that was left out."""
        fitted = self.fitted.subset(columns)
        kept, covariance = np.ix_(fitted.kept, fitted.kept), np.zeros((len(columns), len(columns)))
        inverse = np.linalg.inv(fitted.products[kept])
        squares = self._squared_weight_products[np.ix_(columns, columns)][kept]
        covariance[kept] = inverse @ squares @ inverse * self.noise_variance(fitted)
        return covariance

    @cached_property
    def _squared_weight_products(self) -> Floats:
        if not self.is_weighted:
            return self.fitted.products
        blocks = (self.design(part) * self.weights[part, None] for _, part in self.fitted.batches())
        return np.asarray(np.sum([block.T @ block for block in blocks], axis=0))

    def _require_enough(self) -> None:
        rows, counts = len(self.index), np.bincount(self.drawn.action, minlength=self.blocks + 1)
        if rows <= len(self.terms):
            certain = int(informative(self.trial).sum()) - rows
            advice = f"at {certain:,} others an action had no chance" if certain else "give more participants or days"
            raise StepcueError(
                f"{rows} randomized decision points have an outcome, too few to fit {len(self.terms)} terms; {advice}"
            )
        if not counts.all():
            thing = self.options[counts.argmin() - 1] if self.options and counts[0] else "a suggestion"
            raise StepcueError(
                f"{thing} was sent at {'none' if counts[0] else 'all'} of the available decision points with an "
                "outcome, so its effect cannot be fitted"
            )
