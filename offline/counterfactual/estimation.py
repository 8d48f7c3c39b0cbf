"""The analysis from end to end: tune every method, choose one, and estimate every cell with it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from common.errors import StepcueError
from common.progress import progress
from offline.counterfactual.averages import Gain, individual_gain, participant_effects
from offline.counterfactual.intervals import calibrate
from offline.counterfactual.logged import Logged
from offline.counterfactual.panel import Floats, Integers
from offline.counterfactual.tuning import BASELINES, ESTIMATORS, METHODS, Holdout, Tuned, prepared, tune

CHOICES = ("auto", *ESTIMATORS)


@dataclass(frozen=True)
class Arm:
    """One action's participant × time matrices, its outcomes' noise SD, and how every method did on it."""

    estimate: Floats
    se: Floats
    neighbours: Integers
    noise_sd: float
    held_out_cells: int
    tuned: dict[str, Tuned]


@dataclass(frozen=True)
class Estimates:
    method: str
    arms: list[Arm]
    participants: pd.DataFrame
    gain: Gain


def estimate(logged: Logged, choice: str, seed: int) -> Estimates:
    names, eligible = _candidates(choice, logged.context is not None)
    holdout = Holdout.draw(logged, seed)
    # A thread for each action, each with one BLAS thread: the products are too small to share out.
    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        with progress("Tuning on held-out cells", 2 * len(names)) as advance:
            tuned = list(pool.map(lambda a: tune(logged.panel(a), logged.context, holdout, names, advance), (0, 1)))
        cells = [int(np.count_nonzero(logged.observed(a)[holdout.rows] & holdout.cells)) for a in (0, 1)]
        method = min(eligible, key=lambda name: sum(cells[a] * tuned[a][name].error for a in (0, 1)))
        with progress("Estimating every cell"):
            arms, left_out = zip(
                *pool.map(lambda a: _fill(logged, a, holdout, tuned[a], method, cells[a]), (0, 1)), strict=True
            )
    gain = individual_gain(logged, holdout, *(one[method].held_out.estimate for one in tuned))
    return Estimates(method, list(arms), participant_effects(logged, *left_out), gain)


def _candidates(choice: str, has_context: bool) -> tuple[list[str], list[str]]:
    """The methods to tune, and those to choose from. Any method's intervals need the low-rank one's noise."""
    if choice not in CHOICES:
        raise StepcueError(f"method is {choice!r}; expected one of {', '.join(CHOICES)}")
    possible = [name for name, method in METHODS.items() if has_context or not method.after_context]
    if choice == "auto":
        return possible, possible
    prefix = "context+" * has_context
    return [name for name in possible if name in (*BASELINES, prefix + choice, prefix + "lowrank")], [prefix + choice]


def _fill(
    logged: Logged, action: int, holdout: Holdout, tuned: dict[str, Tuned], name: str, held_out_cells: int
) -> tuple[Arm, Floats]:
    """One action's answer from all the data, and the same with each cell's own outcome left out."""
    panel, method = logged.panel(action), METHODS[name]
    calibration = calibrate(panel, holdout, tuned, name)
    rest, offset = prepared(panel, logged.context if method.after_context else None, holdout.folds)
    fit = method.estimator(rest).fit(tuned[name].setting).plus(offset)
    variance = calibration.variance(fit)
    if method.after_context and logged.described is not None:
        variance[~logged.described] += offset[logged.available].var()  # what the unknown context might have added
    arm = Arm(fit.estimate, np.sqrt(variance), fit.neighbours, calibration.noise**0.5, held_out_cells, tuned)
    return arm, fit.left_out(panel)
