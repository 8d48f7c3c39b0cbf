"""A study file with the scales, prior and noise variance of a pilot."""

from typing import Any

import numpy as np
import pandas as pd

from offline.reward.estimates import Estimates
from offline.reward.model import Regression
from offline.tables.features import feature_table
from policy import Study, revise_study
from stepcue.errors import StepcueError

DIGITS = 6
SCALE_ROWS = 200_000


def fitted_study(trial: pd.DataFrame, study: Study) -> Study:
    """The study with its features standardized on one component's rows, and its prior fitted to them.

    A prior is a belief about a new participant's coefficient. Its variance is that between participants, plus that of
    the estimate of their mean.
    """
    study = revise_study(study, features=_standardized(trial, study))
    regression = Regression(trial, study)
    noise = regression.noise_variance(regression.fitted)
    if noise <= 1e-12 * np.mean(regression.rewards**2):
        raise StepcueError("the model fits the outcome exactly, which leaves no noise variance for a study file")
    estimates, each = Estimates(regression), np.eye(len(regression.terms))
    # With few participants, either standard error can come out too small.
    errors = np.maximum(estimates.independent(each)["se"], estimates.clustered(each)["se"])

    fitted: dict[str | None, dict[str, Any]] = {}
    for (part, option, term), mean, error, between in zip(
        regression.terms, regression.fitted.coefficients, errors, estimates.heterogeneity.plausible, strict=True
    ):
        # What the pilot cannot tell stays as the study had it.
        before = (study.prior.baseline if part == "baseline" else study.prior.of_option(option))[term].variance
        variance = before if np.isnan(error) else error**2 + (before if np.isnan(between) else between)
        fitted.setdefault(part if option is None else f"option {option}", {})[term] = _coefficient(mean, variance)
    options = {option: fitted[f"option {option}"] for option in regression.options}
    # Where each option has its own prior, the shared one only serves an option that is added later.
    effect = fitted.get("effect") or {
        term: _pooled([own[term] for own in options.values()]) for term in study.prior.effect
    }
    prior = {"baseline": fitted["baseline"], "effect": effect, "options": options if len(options) > 1 else {}}
    return revise_study(study, prior=prior, policy={"noise_variance": _rounded(noise)})


def _standardized(trial: pd.DataFrame, study: Study) -> dict[str, Any]:
    """The features, with the trial's mean and SD for each term whose scale means nothing elsewhere in the study."""
    features = {name: feature.model_dump(exclude_defaults=True) for name, feature in study.features.items()}
    fixed = {"intercept", *(factor for feature in study.features.values() for factor in feature.product or ())}
    for name, keys in study.components.items():
        fixed.update(keys.policy.cost, *((keys.prior.baseline, keys.prior.effect) if name != study.component else ()))
    # Any scale near the trial's will do, since the model is then fitted on that scale.
    rows = trial.sample(SCALE_ROWS, random_state=0) if len(trial) > SCALE_ROWS else trial
    free = {*study.prior.baseline, *study.prior.effect} - fixed
    for name, standardized in feature_table(rows, study, free, missing=np.nan).items():
        values = standardized * study.features[name].sd + study.features[name].mean
        if values.max() > values.min():
            features[name] |= {"mean": _rounded(values.mean()), "sd": _rounded(values.std())}
    return features


def _pooled(coefficients: list[dict[str, float]]) -> dict[str, float]:
    means, variances = np.array([(c["mean"], c["variance"]) for c in coefficients]).T
    return _coefficient(means.mean(), variances.mean() + means.var())


def _coefficient(mean: float, variance: float) -> dict[str, float]:
    return {"mean": _rounded(mean), "variance": _rounded(variance)}


def _rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")
