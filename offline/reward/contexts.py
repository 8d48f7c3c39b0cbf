"""The fitted model at a low and a high value of each feature, in the units in which those were measured."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from offline.inference.least_squares import Floats
from offline.results.labels import input_label
from offline.reward.estimates import Estimates
from offline.tables.features import feature_table
from policy import Study

LOW, HIGH = 0.1, 0.9  # quantiles
SAMPLE_ROWS = 100_000


def effects_in_context(estimates: Estimates) -> pd.DataFrame:
    """A send's effect `where` one term is low or high and the others are at their means. The average is first."""
    study, mean = (
        estimates.regression.study,
        _mean_features(estimates)[len(estimates.regression.study.prior.baseline) :],
    )
    weights = {"On average": estimates.effect_weights(mean[None])}
    if estimates.regression.blocks > 1:
        weights |= {
            f"Option {name}": estimates.effect_weights(mean[None], name) for name in estimates.regression.options
        }
    for index, label, values in _low_and_high(estimates, list(study.prior.effect)):
        for words, value in values:
            weights[f"{label}: {words}"] = estimates.effect_weights(
                np.where(np.arange(len(mean)) == index, value, mean)[None]
            )
    table = estimates.clustered(np.vstack(list(weights.values())))
    return table.drop(columns="t").set_axis(list(weights)).reset_index(names="where")


def baseline_contrasts(estimates: Estimates) -> pd.DataFrame:
    """With nothing sent, how the outcome changes `between` a low and a high value of each term."""
    regression, weights = estimates.regression, {}
    for index, label, ((low, first), (high, last)) in _low_and_high(estimates, list(regression.study.prior.baseline)):
        weights[f"{label}: {high} against {low}"] = (last - first) * np.eye(len(regression.terms))[index]
    table = estimates.clustered(np.reshape(list(weights.values()), (-1, len(regression.terms))))
    return table.drop(columns="t").set_axis(list(weights)).dropna().reset_index(names="between")


def _mean_features(estimates: Estimates) -> Floats:
    regression = estimates.regression
    sums = [regression.features(part).sum(axis=0) for _, part in regression.fitted.batches()]
    return np.asarray(np.sum(sums, axis=0) / regression.fitted.count)


def _low_and_high(estimates: Estimates, terms: list[str]) -> Iterator[tuple[int, str, list[tuple[str, float]]]]:
    """For each term that varies: its place, its label, and two of its values, each in words and as the feature."""
    regression = estimates.regression
    study, rows = regression.study, regression.trial.iloc[regression.index[:: len(regression.index) // SAMPLE_ROWS + 1]]
    for index, (term, values) in enumerate(feature_table(rows, study, terms, missing=np.nan).items()):
        ordered = values.dropna().sort_values()
        if len(ordered) and ordered.iloc[0] < ordered.iloc[-1]:
            ends = ordered.iloc[[int(LOW * len(ordered)), int(HIGH * len(ordered))]]
            ends = ends if ends.iloc[0] < ends.iloc[1] else ordered.iloc[[0, -1]]
            label, words = _in_words(study, term, rows.loc[ends.index])
            yield index, label, list(zip(words, ends, strict=True))


def _in_words(study: Study, term: str, ends: pd.DataFrame) -> tuple[str, list[str]]:
    """What to call a term, and its values in these two rows. Numbers are its input's, and so have that one's label."""
    feature = study.features[term]
    if feature.input is None:
        return study.label(term), ["low", "high"]
    values = ends[feature.input].clip(*feature.clamp) if feature.clamp else ends[feature.input]
    is_flag = study.sources[feature.input].range == (0, 1) and values.tolist() == [0, 1]
    if is_flag or feature.equals is not None or feature.above is not None:
        return study.label(term), ["no", "yes"]
    words = [f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}" for value in values]
    return input_label(study, feature.input), words
