"""The randomized comparison of a trial's arms."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from offline.inference.intervals import t_table
from offline.inference.least_squares import Floats
from offline.tables.description import describe
from offline.tables.trial import participant_starts


class Arms(NamedTuple):
    """`means` has a row for each arm. `differences` and `ratios` have one for each `arm` set `against` a later one."""

    means: pd.DataFrame
    differences: pd.DataFrame
    ratios: pd.DataFrame | None


def welch(first: Floats, second: Floats) -> tuple[Floats, Floats, Floats]:
    """The difference of two groups' means, its standard error and its degrees of freedom. Participants come last."""
    sizes = first.shape[-1], second.shape[-1]
    one, two = first.var(axis=-1, ddof=1) / sizes[0], second.var(axis=-1, ddof=1) / sizes[1]
    share = np.divide(one, one + two, out=np.full(np.shape(one), 0.5), where=one + two > 0)
    freedom = 1 / (share**2 / (sizes[0] - 1) + (1 - share) ** 2 / (sizes[1] - 1))
    return first.mean(axis=-1) - second.mean(axis=-1), np.sqrt(one + two), freedom


def compare_arms(rows: pd.DataFrame, rewards: Floats, ratios: bool) -> Arms | None:
    """Compare participants' own means, or give None unless two arms have two participants with outcomes.

    Unavailable points count too, since an arm's sends and caps can change which points are available.
    """
    if not describe(rows).arms:
        return None
    starts, known = participant_starts(rows)[:-1], ~np.isnan(rewards)
    counts, arm = np.add.reduceat(known, starts, dtype=int), rows["arm"].iloc[starts].to_numpy()
    own = np.add.reduceat(np.where(known, rewards, 0), starts) / np.maximum(counts, 1)
    groups = {name: own[(arm == name) & (counts > 0)] for name in describe(rows).arms}
    groups = {name: group for name, group in groups.items() if len(group) > 1}
    if len(groups) < 2:
        return None

    means = pd.concat(
        _row(group.mean(), group.std(ddof=1) / len(group) ** 0.5, len(group) - 1) for group in groups.values()
    )
    means = means.drop(columns="p").set_axis(pd.Index(groups, name="arm"))
    means.insert(0, "participants", [int((arm == name).sum()) for name in groups])
    means.insert(1, "with_outcomes", [len(group) for group in groups.values()])
    pairs = pd.MultiIndex.from_tuples(combinations(groups, 2), names=["arm", "against"])
    differences = pd.concat(_row(*welch(groups[one], groups[two])) for one, two in pairs).set_axis(pairs)
    if not ratios:
        return Arms(means, differences, None)
    logs = pd.concat(_log_ratio(groups[one], groups[two]) for one, two in pairs).set_axis(pairs)
    return Arms(means, differences, np.exp(logs[["estimate", "low", "high"]]))


def _log_ratio(first: Floats, second: Floats) -> pd.DataFrame:
    if min(first.mean(), second.mean()) <= 0:
        return _row(np.nan, np.nan, 1)
    _, se, freedom = welch(first / first.mean(), second / second.mean())
    return _row(np.log(first.mean() / second.mean()), se, freedom)


def _row(estimate: Floats | float, se: Floats | float, freedom: Floats | float) -> pd.DataFrame:
    return t_table(np.ravel(estimate), np.ravel(se), float(freedom)).drop(columns="t")
