"""How much participants' own coefficients differ from the cohort's."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import chdtri

from offline.inference.least_squares import Floats, LeastSquares, cluster_products
from offline.reward.model import Regression
from policy import Study

FEWEST_PARTICIPANTS = 3
# Own coefficients are shrunk to the cohort's by this share of the average participant's data, so that somebody with
# few rows counts for little.
SHRINKAGE = 0.25


@dataclass(frozen=True)
class Heterogeneity:
    """Variances between participants, on the scale of the transformed outcome. All are NaN with too few participants.

    `variances` has one for each of the regression's terms. A short pilot often puts one at 0 when it merely cannot
    tell, so `plausible` has them raised, where need be, to half their standard errors. `sd`, between `low` and `high`,
    is that of a send's whole effect. `sd_per_term`, given to every term of the effect, would make it vary as much.
    """

    variances: Floats
    plausible: Floats
    sd: float
    low: float
    high: float
    sd_per_term: float


def between_participants(trial: pd.DataFrame, study: Study) -> Heterogeneity:
    """The heterogeneity in one component's rows, of a table checked against the study."""
    regression = Regression(trial, study)
    return heterogeneity(regression, regression.fitted)


def heterogeneity(regression: Regression, fitted: LeastSquares) -> Heterogeneity:
    """Estimate the variances by the method of moments.

    A participant's own deviation is estimated as a sum over their rows. In its square, the products of different rows
    have the deviation's square for their mean, and the noise is all in each row's product with itself. So those are
    left out, and nothing need be assumed about the noise. Actions are centred, so that neither a participant's level
    nor its drift over time can pass for an effect of their own.
    """
    kept, people = fitted.kept, fitted.clusters
    variances, plausible = np.full((2, fitted.width), np.nan)
    if people < FEWEST_PARTICIPANTS:
        return Heterogeneity(variances, plausible, *[np.nan] * 4)

    def weighted(part: slice) -> Floats:
        return np.asarray(regression.design(part, centred=True)[:, kept] * np.sqrt(regression.weights[part, None]))

    gram = np.sum([x.T @ x for x in (weighted(part) for _, part in fitted.batches())], axis=0)
    ridge = SHRINKAGE / people * (gram + 1e-9 * np.diag(np.diag(gram)))
    # Row j of `expected` has what each term's variance adds to the mean of the squares for term j.
    squares, expected = np.empty((people, len(kept))), np.zeros((len(kept), len(kept)))
    with_noise = np.zeros(len(kept))
    for batch, part in fitted.batches():
        x, rows = weighted(part), regression.rows(part)
        residuals = rows[:, -1] - rows[:, :-1] @ fitted.coefficients
        edges = fitted.starts[batch.start : batch.stop + 1] - part.start
        own = cluster_products(x, x, edges)
        inverses = np.linalg.inv(own + ridge)
        pulls = np.concatenate([x[a:b] @ inverse for inverse, (a, b) in zip(inverses, pairwise(edges), strict=True)])
        moves = pulls * residuals[:, None]
        squares[batch] = np.add.reduceat(moves, edges[:-1]) ** 2 * people / (people - 1)
        with_noise += squares[batch].sum(axis=0)
        squares[batch] -= np.add.reduceat(moves**2, edges[:-1])
        expected += ((inverses @ own) ** 2).sum(axis=0) - (pulls**2).T @ x**2

    # Dividing by these puts every term in the same units, whatever the scale of its feature.
    scales = np.diag(gram) / fitted.count
    expected, squares = expected * scales[:, None] / scales, squares * scales
    if np.diag(expected).min() <= 1e-9 * people:  # as when nobody has two rows
        return Heterogeneity(variances, plausible, *[np.nan] * 4)
    solution = _non_negative(expected, squares.sum(axis=0))
    errors = squares.std(axis=0, ddof=1) * np.sqrt(people) / np.diag(expected)
    variances[kept], plausible[kept] = solution / scales, np.maximum(solution, errors / 2) / scales

    # A term's variance counts towards the effect's by its feature's mean square, and an option by its share of sends.
    chances = np.repeat(regression.reference, len(regression.study.prior.effect))
    shares = np.r_[np.zeros(len(regression.study.prior.baseline)), 1 / (1 - chances) / regression.reference.sum()][kept]
    counts = np.linalg.pinv(expected, rcond=1e-6).T @ shares
    total, freedom = (squares @ counts).sum(), people - 1
    # The squares vary as a chi-square does, or more where the data show it, and so the interval is skewed.
    size = max(
        np.linalg.norm(with_noise * scales * counts), (squares @ counts).std(ddof=1) * np.sqrt(people * freedom / 2)
    )
    limits = total + size * (freedom / chdtri(freedom, np.array([0.025, 0.975])) - 1)
    sd, low, high = np.sqrt(np.clip([total, *limits], 0, None))
    return Heterogeneity(variances, plausible, sd, low, high, sd / np.sqrt(shares @ scales) if shares.any() else np.nan)


def _non_negative(matrix: Floats, target: Floats) -> Floats:
    """Solve the equations. A variance that comes out below 0 is set to 0, and its equation is dropped."""
    solution, free = np.zeros(len(target)), np.ones(len(target), bool)
    while free.any():
        solution[free] = np.linalg.pinv(matrix[np.ix_(free, free)], rcond=1e-6) @ target[free]
        if solution.min() >= 0:
            break
        worst = solution.argmin()
        solution[worst], free[worst] = 0, False
    return solution
