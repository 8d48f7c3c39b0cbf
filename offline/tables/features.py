"""A study's features, for every row of a checked trial table."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.tables.description import describe
from policy.features import Features
from policy.study import Study
from stepcue.errors import StepcueError

BATCH_ROWS = 1 << 18


def source_matrix(trial: pd.DataFrame, study: Study, terms: Iterable[str] | None = None) -> NDArray[np.float64]:
    """The array that `Features.compute` takes: a column for each of `study.sources`, with a level as its index.

    `trial` must have been checked against `study`. Only the sources behind `terms` (by default, every feature) are
    needed, and the rest are left missing.
    """
    needed = Features(study).needs(study.features if terms is None else terms)
    sources = np.full((len(trial), len(study.sources)), np.nan)
    for index, (name, source) in enumerate(study.sources.items()):
        if name not in needed:
            continue
        if name not in trial or name in describe(trial).counted:
            raise StepcueError(
                f"the trial has no column {name}, which the study {study.name!r} needs for its feature {needed[name]}; "
                f"give the trial's own study file with --study, or --column {name}=HEADER"
            )
        if source.levels:
            codes, levels = pd.factorize(trial[name])
            sources[:, index] = np.array([*map(source.levels.index, levels), np.nan])[codes]
        else:
            sources[:, index] = trial[name].to_numpy()
    return sources


def feature_table(
    trial: pd.DataFrame, study: Study, terms: Iterable[str] | None = None, *, missing: float = 0.0
) -> pd.DataFrame:
    """`intercept` and each of the study's features, or only `terms`, on the index of `trial`.

    Where an input behind a feature is missing, the feature is `missing`. The sampler takes it as 0.
    """
    features = Features(study)
    names = list(features.names if terms is None else terms)
    chosen = [list(features.names).index(name) for name in names]
    values = np.empty((len(trial), len(names)), order="F")
    for start in range(0, len(trial), BATCH_ROWS):
        rows = slice(start, start + BATCH_ROWS)
        values[rows] = features.compute(source_matrix(trial.iloc[rows], study, names))[:, chosen]
    if missing != 0:
        for index, name in enumerate(names):
            for source in features.needs([name]):
                values[trial[source].isna().to_numpy(), index] = missing
    return pd.DataFrame(values, trial.index, names, copy=False)
