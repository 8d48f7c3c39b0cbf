"""Pooling as Python calls it: a night's population from the whole cohort, and each posterior from that."""

import numpy as np
from numpy.typing import ArrayLike

from policy.algorithm import Floats
from policy.lanes import WIDTH
from policy.population import estimate, personalize
from policy.sampler import Sampler


def estimate_population(sampler: Sampler, statistics: ArrayLike, variances: ArrayLike | None = None) -> Floats:
    """Estimate the population from every participant's row of `Sampler.statistics`.

    The result is the posterior of the population's coefficients, then the between-participant variances, effect
    terms first. Those are estimated too, and participants far out of line are down-weighted, unless `variances`
    gives them.
    """
    cohort, members = _in_lanes(sampler, statistics)
    fixed = np.empty(0) if variances is None else np.full(len(sampler.means), variances, dtype=float)
    return estimate(sampler.settings, cohort, members, fixed)


def pooled_posteriors(sampler: Sampler, population: ArrayLike, statistics: ArrayLike) -> Floats:
    """Each participant's posterior, from the population and their own statistics alone. A newcomer's are zeros."""
    size, terms = len(sampler.prior), len(sampler.means)
    cohort, members = _in_lanes(sampler, statistics)
    posteriors = np.empty((len(cohort), size, WIDTH))
    personalize(sampler.settings, np.array(population, dtype=float).reshape(size + terms), cohort, terms, posteriors)
    return np.ascontiguousarray(posteriors.transpose(0, 2, 1).reshape(-1, size)[:members])


def _in_lanes(sampler: Sampler, statistics: ArrayLike) -> tuple[Floats, int]:
    rows = np.asarray(statistics, dtype=float).reshape(-1, len(sampler.prior) + 1)
    cohort = np.zeros((-(-len(rows) // WIDTH), rows.shape[1], WIDTH))
    batch, lane = np.divmod(np.arange(len(rows)), WIDTH)
    cohort[batch, :, lane] = rows
    return cohort, len(rows)
