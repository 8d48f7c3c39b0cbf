"""A fitted reward model, as numbers and as a report."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy from statsmodels.regression.linear_model import OLS, WLS

from offline.inference.design import missing_outcomes, send_rates
from offline.results import Result, Section
from offline.results.labels import a_send
from offline.results.numbers import joined, percent
from offline.reward import page
from offline.reward.contexts import effects_in_context
from offline.reward.estimates import Estimates
from offline.reward.fatigue import fatigue
from offline.reward.model import SIGNIFICANCE, Regression
from offline.reward.prior import fitted_study
from policy import Study


@dataclass(repr=False)
class Fit(Result):
    """A fitted reward model. `stepwise` lists the terms that backward selection drops, in order."""

    title = "What does the pilot say?"
    regression: Regression
    stepwise: pd.DataFrame
    model: str
    decay: float
    written: tuple[str, ...] = ()  # sentences on the study files that were made from it

    @property
    def study(self) -> Study:
        return self.regression.study

    @cached_property
    def baseline(self) -> pd.DataFrame:
        """`estimate`, `se`, `low`, `high`, `t` and `p`, by term. The standard errors treat rows as independent."""
        terms = list(self.study.prior.baseline)
        return self.estimates.independent(np.eye(len(terms), len(self.regression.terms))).set_axis(terms)

    @cached_property
    def effect(self) -> pd.DataFrame:
        """The same for what a send adds. With options, it is their mean over the sends."""
        return self._effect_of(None)

    @cached_property
    def options(self) -> dict[str, pd.DataFrame]:
        """The same for each option."""
        return {option: self._effect_of(option) for option in self.regression.options}

    @cached_property
    def average(self) -> pd.Series:
        """The mean effect of a send, with a standard error that allows for participants to differ."""
        return self.contexts.iloc[0].drop("where").astype(float)

    @cached_property
    def heterogeneity(self) -> pd.DataFrame:
        """The `sd` between participants of each coefficient of the effect, by term, over all options."""
        terms = list(self.study.prior.effect)
        variances = self.estimates.heterogeneity.variances[len(self.study.prior.baseline) :]
        return pd.DataFrame({"sd": np.sqrt(variances.reshape(-1, len(terms)).mean(axis=0))}, terms)

    @cached_property
    def fatigue(self) -> pd.DataFrame:
        """`estimate`, `se`, `low`, `high` and `p` of `burden` and `habituation`. Empty if the trial is too small."""
        return fatigue(self.regression, self.decay)

    @cached_property
    def statistics(self) -> dict[str, float]:
        regression, fitted = self.regression, self.regression.fitted
        deviations = regression.rewards - np.average(regression.rewards, weights=regression.weights)
        unexplained = fitted.residual_squares / float(regression.weights @ deviations**2)
        return {
            "rows": fitted.count,
            "participants": fitted.clusters,
            "noise_variance": regression.noise_variance(fitted),
            "r_squared": 1 - unexplained,
            "adjusted_r_squared": 1 - unexplained * (fitted.count - 1) / (fitted.count - fitted.rank),
        }

    def to_study(self) -> Study:
        """The study with this trial's scales, prior and noise variance.

        Features are standardized on the trial and the model is fitted again. Each prior variance is that between
        participants, plus that of the estimate of their mean.
        """
        return fitted_study(self.regression.trial, self.study)

    def diagnostics(self) -> str:
        """The full summary of statsmodels, with likelihood, information criteria and tests of the residuals."""
        regression = self.regression
        names = [" ".join(filter(None, term)) for term in regression.terms]
        design = pd.DataFrame(regression.design(slice(None)), columns=names).iloc[:, regression.fitted.kept]
        if regression.is_weighted:  # these weights are no inverse variances, so the usual errors would be wrong
            return str(WLS(regression.rewards, design, regression.weights).fit(cov_type="HC1").summary(yname="outcome"))
        return str(OLS(regression.rewards, design).fit().summary(yname="outcome"))

    @property
    def conclusion(self) -> str:
        units, spread = page.units_of(self.study), self.estimates.heterogeneity
        sentences = [f"This may be biased, since {doubt}." for doubt in self._doubts]
        sentences.append(
            f"On average {a_send(self.study)} changed {units.outcome} by {units.with_interval(self.average)}."
        )
        if not np.isnan(spread.sd):
            sentences.append(
                f"The effect {'differs' if spread.low > 0 else 'does not clearly differ'} between participants."
            )
        for term, row in self.fatigue[self.fatigue["p"] < SIGNIFICANCE / 2].iterrows():  # since there are two tests
            what = units.outcome if term == "burden" else "the effect of the next"
            sentences.append(f"Earlier sends {'lower' if row['estimate'] < 0 else 'raise'} {what}.")
        explained = percent(self.statistics["r_squared"])
        sentences.append(
            f"The model explains {explained} of the variance over {self.statistics['rows']:,} decision points."
        )
        return " ".join(sentences)

    def to_dict(self) -> dict[str, Any]:
        spread = self.estimates.heterogeneity
        options = {option: table.to_dict("index") for option, table in self.options.items()}
        return {
            **self.statistics,
            "baseline": self.baseline.to_dict("index"),
            "effect": self.effect.to_dict("index"),
            **({"options": options} if options else {}),
            "average": self.average.to_dict(),
            "heterogeneity": self.heterogeneity.to_dict("index"),
            "effect_sd": {
                "estimate": spread.sd,
                "low": spread.low,
                "high": spread.high,
                "per_term": spread.sd_per_term,
            },
            **self.fatigue.to_dict("index"),
            "decay": self.decay,
            "weighted": self.regression.is_weighted,
            "stepwise": self.stepwise.to_dict("records"),
        }

    def sections(self) -> Iterator[Section]:
        return page.sections(self)

    def notes(self) -> list[str]:
        notes = [*self.written, *self._doubts.values()]
        for part, table in (("baseline", self.baseline), *(self.options.items() or [("effect", self.effect)])):
            if len(unknown := table.index[table["se"].isna()]):
                notes.append(f"Set to 0, being constant here or a mix of earlier terms: {part} {', '.join(unknown)}.")
        if alone := [term for term in self.study.prior.effect if term not in self.study.prior.baseline]:
            notes.append(
                f"The effect has {joined(alone)} and the baseline has not, so whatever that does to the outcome is put "
                "down to the sends. Add it to prior.baseline."
            )
        if np.isnan(self.estimates.heterogeneity.sd):
            notes.append(
                "The trial is too small to tell how participants differ; a written prior keeps the study's spread."
            )
        return [
            *notes,
            f"This describes a model for planning. To test whether {a_send(self.study)} works, use `effect`.",
        ]

    @property
    def methods(self) -> str:
        return page.methods(self)

    def glosses(self) -> dict[str, str]:
        return {
            "Baseline": "The outcome that the model expects when nothing is sent.",
            "Burden": "How the outcome changes for each recent send, whether or not anything is sent now.",
            "Habituation": "How the effect of a send changes for each recent send.",
            "Noise variance": "The variance of the outcome that the model leaves unexplained.",
            "SD": "Standard deviation: how far a typical participant's own effect lies from the average.",
        }

    def _effect_of(self, option: str | None) -> pd.DataFrame:
        terms = list(self.study.prior.effect)
        return self.estimates.independent(self.estimates.effect_weights(np.eye(len(terms)), option)).set_axis(terms)

    @cached_property
    def estimates(self) -> Estimates:
        return Estimates(self.regression)

    @cached_property
    def contexts(self) -> pd.DataFrame:
        """A send's effect on average, and `where` each of its terms is low or high."""
        return effects_in_context(self.estimates)

    @cached_property
    def _doubts(self) -> dict[str, str]:
        """The tests of the design that fail: in brief, and in full. The thesis's table fails one, so none refuses."""
        trial, options, doubts = self.regression.trial, self.regression.options, {}
        if problem := send_rates(trial, options).problem:
            doubts["sends did not occur at the logged probabilities"] = problem[0].upper() + problem[1:]
        if (missing := missing_outcomes(trial, options)).uneven:
            doubts["outcomes are missing at different rates with and without a send"] = missing.sentence
        return doubts
