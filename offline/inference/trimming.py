"""Bounds on each action's mean outcome, where outcomes are recorded more often under some actions (Lee 2009)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offline.inference.least_squares import Floats
from offline.inference.randomization import Randomization


class TrimmedMeans(NamedTuple):
    """Each has a column for each action. Row 0 is from everybody, and row i is without the i-th participant."""

    recorded: Floats
    lowest: Floats
    highest: Floats


def trimmed_means(drawn: Randomization, rewards: Floats, starts: NDArray[np.intp]) -> TrimmedMeans:
    """The mean of the recorded `rewards`, and its limits at the points that would have one under every action.

    An action's surplus of recorded outcomes is taken to be its highest ones, and then its lowest. The points must be
    randomized ones, and `starts` has each participant's first.
    """
    weights, known = 1 / drawn.chance_of_action(), ~np.isnan(rewards)
    values, actions = np.nan_to_num(rewards), range(drawn.chances.shape[1] + 1)

    def mean(action: int, of: NDArray[Any]) -> Floats:
        own = weights * (drawn.action == action)
        return ratio_without_each(np.add.reduceat(own * of, starts[:-1]), np.add.reduceat(own, starts[:-1]))

    rates = [mean(action, known) for action in actions]
    rarest = min(rates, key=lambda rate: rate[0])

    def upper_mean(action: int, signed: Floats) -> Floats:
        # The mean above a quantile, in a form that a small error in the quantile does not change.
        own, trimmed = known & (drawn.action == action), 1 - rarest[0] / rates[action][0]
        cut = np.quantile(signed[own], trimmed, weights=weights[own], method="inverted_cdf")
        return np.asarray(cut + mean(action, known * np.maximum(signed - cut, 0)) / rarest)

    return TrimmedMeans(
        np.column_stack([mean(action, values) / rates[action] for action in actions]),
        np.column_stack([-upper_mean(action, -values) for action in actions]),
        np.column_stack([upper_mean(action, values) for action in actions]),
    )


def ratio_without_each(numerators: NDArray[Any], denominators: NDArray[Any]) -> Floats:
    """The ratio of participants' sums, and then that ratio with each participant left out in turn."""
    return np.asarray((numerators.sum() - np.append(0, numerators)) / (denominators.sum() - np.append(0, denominators)))


def jackknife(estimates: Floats) -> tuple[float, float]:
    """An estimate and its standard error, from the estimate and then those without each participant."""
    return float(estimates[0]), float(np.sqrt(estimates[1:].var() * (len(estimates) - 2)))
