"""Each estimator on one matrix with gaps, at a setting that the caller gives."""

import numpy as np
from numpy.typing import ArrayLike

from offline.counterfactual.logged import MAX_OUTCOME, matrix, refuse
from offline.counterfactual.lowrank import LowRank
from offline.counterfactual.neighbours import DoublyRobustNeighbours, TimeNeighbours, UserNeighbours
from offline.counterfactual.panel import Fit, Panel, Setting
from stepcue.errors import StepcueError


def user_nn(outcome: ArrayLike, observed: ArrayLike, threshold: float, *, propensity: ArrayLike | None = None) -> Fit:
    """Estimate each cell by the mean, at that time, of the other participants within `threshold`.

    Parameters
    ----------
    outcome, observed
        Participant × time matrices. `outcome` is ignored wherever `observed` is false.
    threshold
        The greatest mean squared difference between neighbours, over the other times at which both were observed.
    propensity
        Each cell's chance of being observed. If given, each term of a distance is weighted by 1 / P(both are).

    Returns
    -------
    Fit
        The matrices `estimate` and `neighbours`. A cell with no neighbours gets the mean of all other observed cells.

    Examples
    --------
    >>> outcome = [[1, 2, 0], [1, 3, 4], [9, 9, 9]]
    >>> fit = user_nn(outcome, [[1, 1, 0], [1, 1, 1], [1, 1, 1]], threshold=1)
    >>> float(fit.estimate[0, 2]), int(fit.neighbours[0, 2])
    (4.0, 1)
    """
    return UserNeighbours(_panel(outcome, observed, propensity)).fit(_setting(threshold))


def time_nn(outcome: ArrayLike, observed: ArrayLike, threshold: float, *, propensity: ArrayLike | None = None) -> Fit:
    """`user_nn` with the roles of participants and times swapped."""
    return TimeNeighbours(_panel(outcome, observed, propensity)).fit(_setting(threshold))


def dr_nn(
    outcome: ArrayLike,
    observed: ArrayLike,
    user_threshold: float,
    time_threshold: float,
    *,
    propensity: ArrayLike | None = None,
) -> Fit:
    """Estimate cell (i, t) by the mean of Y[j, t] + Y[i, s] − Y[j, s] over its neighbours j and s; see `user_nn`.

    `neighbours` counts the pairs (j, s) for which all three cells were observed.

    Examples
    --------
    >>> float(dr_nn([[1, 2, 0], [3, 4, 9]], [[1, 1, 0], [1, 1, 1]], 100, 100).estimate[0, 2])
    7.0
    """
    return DoublyRobustNeighbours(_panel(outcome, observed, propensity)).fit(_setting(user_threshold, time_threshold))


def low_rank(outcome: ArrayLike, observed: ArrayLike, rank: int) -> Fit:
    """Estimate each cell by a participant's level, a time's level and `rank` latent factors; see `user_nn`."""
    panel = _panel(outcome, observed, None)
    if rank not in range(min(panel.values.shape) + 1):
        raise StepcueError(f"rank is {rank}; expected a whole number from 0 to {min(panel.values.shape)}")
    return LowRank(panel).fit((rank,))


def _panel(outcome: ArrayLike, observed: ArrayLike, propensity: ArrayLike | None) -> Panel:
    values = matrix("outcome", outcome)
    marks = matrix("observed", observed, values.shape)
    seen = marks == 1
    refuse("observed", marks, ~seen & (marks != 0), "0 or 1")
    refuse("outcome", values, seen & ~(np.abs(values) <= MAX_OUTCOME), "a finite number, since it is observed")
    if np.count_nonzero(seen) < 2:
        raise StepcueError("fewer than two cells are observed")
    if propensity is None:
        return Panel.of(values, seen)
    chance = matrix("propensity", propensity, values.shape)
    refuse("propensity", chance, seen & ~((chance > 0) & (chance <= 1)), "above 0 and at most 1, since it is observed")
    return Panel.of(values, seen, chance)


def _setting(*thresholds: float) -> Setting:
    for threshold in thresholds:
        if not threshold >= 0:
            raise StepcueError(f"threshold is {threshold}; expected 0 or more")
    return (*map(float, thresholds), 1)
