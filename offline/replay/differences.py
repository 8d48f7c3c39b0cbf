"""Whether one policy's regret is clearly below another's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from offline.replay.runs import Run
from offline.results.numbers import interval, signed
from policy.algorithm import ALONE, Floats, Integers


class Difference(NamedTuple):
    """In mean expected regret, with its 95% interval. Below 0, the first policy is the better."""

    estimate: float
    low: float
    high: float

    @property
    def is_gain(self) -> bool:
        return self.high < 0

    @property
    def is_loss(self) -> bool:
        return self.low > 0

    def __str__(self) -> str:
        known = interval(self.low, self.high) if np.isfinite(self.low) else "too few users for an interval"
        return f"a difference of {signed(self.estimate)}, {known}"


def difference(runs: Sequence[Run], others: Sequence[Run]) -> Difference:
    """Compare two policies that met the same users, in one world or in each fold's.

    Within a world, users drawn from one participant are alike, and so are those who learn together. Over several folds
    the fitted truth and the tuned values vary too, so the interval is at least that of the folds' own spread.
    """
    means, variances, freedom = [], [], 0
    for run, other in zip(runs, others, strict=True):
        gaps, users = run.muer - other.muer, run.users
        variance, clusters = _clustered(gaps, users.sources if np.ptp(users.sources) else np.arange(len(gaps)))
        pooled = any(one.policy.settings.pooling != ALONE for one in (run, other))
        if pooled and users.cohort and len(gaps) > users.cohort:
            of_cohorts, cohorts = _clustered(gaps, np.arange(len(gaps)) // users.cohort)
            variance, clusters = variance + of_cohorts, min(clusters, cohorts)
        means.append(float(gaps.mean()))
        variances.append(variance)
        freedom += clusters - 1
    folds, estimate = len(means), float(np.mean(means))
    margin = stdtrit(freedom, 0.975) * np.sqrt(np.sum(variances)) / folds
    if folds > 1:
        margin = np.fmax(margin, stdtrit(folds - 1, 0.975) * np.std(means, ddof=1) / np.sqrt(folds))
    return Difference(estimate, estimate - float(margin), estimate + float(margin))


def _clustered(values: Floats, cluster: Integers) -> tuple[float, int]:
    """The variance of the mean where only different clusters are independent, and their number."""
    sums, count = np.bincount(cluster, values - values.mean()), int(np.count_nonzero(np.bincount(cluster)))
    return float(sums @ sums) / len(values) ** 2 * count / max(count - 1, 1), count
