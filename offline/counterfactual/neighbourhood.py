"""One participant's neighbourhood, thinned to a few trajectories that stand for it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from offline.counterfactual.distances import nearest
from offline.counterfactual.logged import Logged
from offline.counterfactual.panel import Floats
from stepcue.errors import StepcueError
lazy from offline.thinning import thin

MAX_TRAJECTORIES = 30
MIN_NEIGHBOURS = 16


@dataclass(frozen=True)
class Neighbourhood:
    """Under one action: trajectories, with a row for each participant and a column for each day.

    A trajectory holds the participant's outcome where they had the action and its estimate elsewhere, averaged over
    each day. `distance` and `neighbours` run from the nearest; `representatives` are ids among them.
    """

    own: pd.Series
    neighbours: pd.DataFrame
    distance: pd.Series
    representatives: list[object]


def thinned_neighbourhood(
    logged: Logged, action: int, estimate: Floats, row: int, size: int, seed: int
) -> Neighbourhood:
    """Thin the `size`² participants nearest to `row`, since kernel thinning keeps the quality of n points in √n."""
    panel = logged.panel(action)
    candidates = nearest(panel, np.array([row]), max(size**2, MIN_NEIGHBOURS))
    shared = candidates.overlap[0] > 0
    rows = np.r_[row, candidates.other[0, shared]]
    filled = pd.DataFrame(np.where(panel.observed[rows], panel.values[rows], estimate[rows]), logged.participants[rows])
    daily = filled.T.groupby(logged.times.iloc[:, 0]).mean().T
    others = daily.iloc[1:]
    chosen = np.sort(thin(others.to_numpy(), size, seed=seed)) if len(others) > size else np.arange(len(others))
    distance = pd.Series(np.maximum(candidates.distance[0, shared], 0), others.index)
    return Neighbourhood(daily.iloc[0], others, distance, others.index[chosen].tolist())


def check_focus(logged: Logged, participant: object, trajectories: int) -> int:
    """The participant's row."""
    if not 0 <= trajectories <= MAX_TRAJECTORIES:
        raise StepcueError(f"trajectories is {trajectories}; expected 0 to {MAX_TRAJECTORIES}")
    ids = logged.participants.astype(str)
    if (wanted := str(participant).strip()) not in ids:
        examples = ", ".join(ids[:5]) + ", …" * (len(ids) > 5)
        raise StepcueError(f"the trial has no participant {wanted}; its ids are {examples}")
    return int(ids.get_loc(wanted))
