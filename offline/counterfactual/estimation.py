"""The analysis from end to end: tune every method, choose one, and estimate every cell with it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from offline.counterfactual.averages import Gains, held_out_gains, participant_effects
from offline.counterfactual.intervals import calibrate
from offline.counterfactual.logged import Logged
from offline.counterfactual.panel import Floats, Integers
from offline.counterfactual.tuning import BASELINES, ESTIMATORS, METHODS, Holdout, Tuned, prepared, tune
from stepcue.errors import StepcueError
from stepcue.progress import progress

CHOICES = ("auto", *ESTIMATORS)


@dataclass(frozen=True)
class UnderAction:
    """One action's participant × time matrices, its outcomes' noise SD, and how every method did on it."""

    estimate: Floats
    se: Floats
    neighbours: Integers
    noise_sd: float
    tuned: dict[str, Tuned]


@dataclass(frozen=True)
class Estimates:
    method: str
    actions: list[UnderAction]
    participants: pd.DataFrame
    gains: Gains


@dataclass(frozen=True)
class Comparison:
    """The methods as tuned under each action, and the names of those that may be chosen."""

    logged: Logged
    holdout: Holdout
    tuned: list[dict[str, Tuned]]
    eligible: list[str]

    @property
    def best(self) -> str:
        """One method for both actions, so that an effect is never the difference between two methods' biases."""
        return min(self.eligible, key=lambda name: sum(one[name].cells * one[name].error for one in self.tuned))

    def estimates(self, method: str) -> Estimates:
        with progress("Estimating every cell"):
            actions, left_out = zip(*_for_each_action(lambda action: self._under(action, method)), strict=True)
        gains = held_out_gains(self.logged, self.holdout, *(one[method].held_out.estimate for one in self.tuned))
        return Estimates(method, list(actions), participant_effects(self.logged, *left_out), gains)

    def _under(self, action: int, name: str) -> tuple[UnderAction, Floats]:
        """One action's answer from all the data, and the same with each cell's own outcome left out."""
        logged, tuned = self.logged, self.tuned[action]
        panel, method = logged.panel(action), METHODS[name]
        calibration = calibrate(panel, self.holdout, tuned, name)
        rest, offset = prepared(panel, logged.context if method.after_context else None, self.holdout.folds)
        fit = method.estimator(rest).fit(tuned[name].setting).plus(offset)
        variance = calibration.variance(fit)
        if method.after_context and logged.described is not None:
            variance[~logged.described] += offset[logged.available].var()  # what the unknown context might have added
        answer = UnderAction(fit.estimate, np.sqrt(variance), fit.neighbours, calibration.noise**0.5, tuned)
        return answer, fit.left_out(panel)


def compare(logged: Logged, choice: str, seed: int) -> Comparison:
    names, eligible = _candidates(choice, logged.context is not None)
    holdout = Holdout.draw(logged, seed)
    with progress("Tuning on held-out cells", 2 * len(names)) as advance:
        tuned = _for_each_action(lambda action: tune(logged.panel(action), logged.context, holdout, names, advance))
    return Comparison(logged, holdout, tuned, eligible)


def _for_each_action[Answer](work: Callable[[int], Answer]) -> list[Answer]:
    """A thread for each action, each with one BLAS thread: most of the products are too small to share out."""
    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, (0, 1)))


def _candidates(choice: str, has_context: bool) -> tuple[list[str], list[str]]:
    """The methods to tune, and those to choose from. Any method's intervals need the low-rank one's noise."""
    if choice not in CHOICES:
        raise StepcueError(f"method is {choice!r}; expected one of {', '.join(CHOICES)}")
    possible = [name for name, method in METHODS.items() if has_context or not method.after_context]
    if choice == "auto":
        return possible, possible
    prefix = "context+" * has_context
    return [name for name in possible if name in (*BASELINES, prefix + choice, prefix + "lowrank")], [prefix + choice]
