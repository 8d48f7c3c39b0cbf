"""What can be done about missing outcomes: bounds that hold whichever are missing, and weights."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, stdtrit

from offline.inference.least_squares import Floats, LeastSquares
from offline.inference.randomization import Randomization
from offline.inference.trimming import jackknife, trimmed_means

MAX_STEPS = 25
LEAST_CHANCE = 0.01  # so that no one outcome stands for more than a hundred
BATCH_ROWS = 1 << 16


def trimming_bounds(drawn: Randomization, outcome: Floats, starts: NDArray[np.intp], mixes: Floats) -> pd.DataFrame:
    """Lee's (2009) `lower` and `upper` bounds on an effect, and 95% limits `low` and `high` around both.

    There is a row for each of `mixes`, which holds the options' shares of a send.
    """
    means, quantile, rows = trimmed_means(drawn, outcome, starts), stdtrit(len(starts) - 2, 0.975), []
    for mix in mixes:
        lower, below = jackknife(means.lowest[:, 1:] @ mix - means.highest[:, 0])
        upper, above = jackknife(means.highest[:, 1:] @ mix - means.lowest[:, 0])
        rows.append((lower, upper, lower - quantile * below, upper + quantile * above))
    return pd.DataFrame(rows, columns=["lower", "upper", "low", "high"])


def recording_weights(
    predictors: Callable[[NDArray[np.intp]], Floats], action: NDArray[np.int64], recorded: NDArray[np.bool_]
) -> Floats:
    """For each recorded outcome, 1 over its chance of being recorded, by a logistic regression for each action."""
    chances = np.ones(len(action))
    for taken in np.unique(action[~recorded]):
        rows = np.flatnonzero(action == taken)
        chances[rows] = _logistic(predictors, rows, recorded[rows])
    return np.asarray(1 / chances[recorded].clip(LEAST_CHANCE))


def _logistic(
    predictors: Callable[[NDArray[np.intp]], Floats], rows: NDArray[np.intp], events: NDArray[np.bool_]
) -> Floats:
    """Each row's fitted chance, by iteratively reweighted least squares."""
    logits, chances = np.zeros(len(events)), np.full(len(events), 0.5)

    def weighted(part: slice) -> Floats:
        variance = (chances[part] * (1 - chances[part])).clip(1e-9)
        block = np.column_stack([predictors(rows[part]), (events[part] - chances[part]) / variance])
        return np.asarray(block * np.sqrt(variance[:, None]))

    for _ in range(MAX_STEPS):
        step, before = LeastSquares(weighted, np.array([0, len(events)])).coefficients, chances
        for start in range(0, len(events), BATCH_ROWS):
            logits[start : start + BATCH_ROWS] += predictors(rows[start : start + BATCH_ROWS]) @ step
        chances = expit(logits)
        if np.abs(chances - before).max() < 1e-8:
            break
    return chances
