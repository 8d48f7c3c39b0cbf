"""Tuning and scoring every method on the same held-out cells."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from offline.counterfactual.baselines import FOLDS, Context, Folds, GrandMean, ParticipantMean, regression
from offline.counterfactual.logged import Logged
from offline.counterfactual.lowrank import LowRank
from offline.counterfactual.neighbours import DoublyRobustNeighbours, TimeNeighbours, UserNeighbours
from offline.counterfactual.panel import Estimator, Fit, Floats, Indices, Mask, Panel, Setting

ENOUGH_CELLS = 5000  # held out under the rarer action
ENOUGH_PARTICIPANTS = 200
PATIENCE = 2  # steps along a parameter that may fail to help
PARSIMONY = 2e-3  # the share of mean squared error given up for a smaller model
TIE = 5e-4  # a setting must lower the mean squared error by this share to count as better


class Method(NamedTuple):
    estimator: type[Estimator]
    after_context: bool = False


ESTIMATORS: dict[str, type[Estimator]] = {
    "user": UserNeighbours,
    "time": TimeNeighbours,
    "dr": DoublyRobustNeighbours,
    "lowrank": LowRank,
}
BASELINES = {
    "grand_mean": Method(GrandMean),
    "participant_mean": Method(ParticipantMean),
    "context": Method(GrandMean, after_context=True),
}
METHODS = {  # simplest first, since a tie goes to the earlier
    **BASELINES,
    **{name: Method(estimator) for name, estimator in ESTIMATORS.items()},
    **{f"context+{name}": Method(estimator, after_context=True) for name, estimator in ESTIMATORS.items()},
}
_WORDS = {
    "grand_mean": "the mean of all outcomes",
    "participant_mean": "each participant's mean",
    "context": "a regression on the context",
    "user": "the nearest participants",
    "time": "the nearest times",
    "dr": "doubly robust nearest neighbours",
    "lowrank": "latent factors",
}


def in_words(method: str) -> str:
    """What a report calls a method."""
    return " followed by ".join(_WORDS[part] for part in method.split("+"))


@dataclass(frozen=True)
class Holdout:
    """Every cell's fold, and which to hold out: the first `rounds` folds in turn, for the participants `rows`."""

    folds: Folds
    rows: Indices
    rounds: int
    cells: Mask  # of `rows`: those with an outcome that are held out in some round

    @classmethod
    def draw(cls, logged: Logged, seed: int) -> Self:
        """A small trial is cross-validated in full; a large one needs only a fold of some participants."""
        random, size = np.random.default_rng(seed), len(logged.outcome)
        observed = [logged.observed(action) for action in (0, 1)]
        folds = random.integers(FOLDS, size=logged.outcome.shape, dtype=np.int8)
        for cells in observed:  # even shares, so that no fold lacks an action
            folds[cells] = random.permutation(np.count_nonzero(cells)) % FOLDS
        needed = ENOUGH_CELLS * FOLDS / min(map(np.count_nonzero, observed))
        rows = np.sort(random.permutation(size)[: max(ceil(needed * size), ENOUGH_PARTICIPANTS)])
        rounds = min(ceil(needed), FOLDS)
        return cls(folds, rows, rounds, ((observed[0] | observed[1]) & (folds < rounds))[rows])


@dataclass(frozen=True)
class Tuned:
    """A method's best setting under one action, and the mean squared held-out error of each setting tried on `cells`.

    `held_out` has an entry for each held-out cell of either action, predicted from a panel without its fold.
    """

    setting: Setting
    errors: dict[Setting, float]
    held_out: Fit
    cells: int

    @property
    def error(self) -> float:
        return self.errors[self.setting]


def prepared(panel: Panel, context: Context | None, folds: Folds) -> tuple[Panel, Floats]:
    """What a regression on `context`, if any, leaves of the panel; and its prediction, to add back."""
    if context is None:
        return panel, np.broadcast_to(0.0, folds.shape)
    prediction = regression(panel, context, folds)
    return panel.less(prediction), prediction


def tune(
    panel: Panel, context: Context | None, holdout: Holdout, names: list[str], advance: Callable[[float], None]
) -> dict[str, Tuned]:
    """Tune the methods `names` on one action's panel."""
    tuned = {}
    for after_context in (False, True):
        if chosen := [name for name in names if METHODS[name].after_context == after_context]:
            rounds = [_Round(panel, context if after_context else None, holdout, k) for k in range(holdout.rounds)]
            for name in chosen:
                tuned[name] = _tune(METHODS[name].estimator, rounds)
                advance(1)
    return {name: tuned[name] for name in names}


class _Round:
    """A panel without one fold, and the outcomes to predict."""

    def __init__(self, panel: Panel, context: Context | None, holdout: Holdout, fold: int) -> None:
        self.rows = rows = holdout.rows
        self.hidden = holdout.cells & (holdout.folds[rows] == fold)
        self.places = np.flatnonzero(self.hidden[holdout.cells])
        everywhere = np.zeros(holdout.folds.shape, bool)
        everywhere[rows] = self.hidden
        self.training, offset = prepared(panel.without(everywhere), context, holdout.folds)
        self.offset = offset[rows]
        self.scored = self.hidden & panel.observed[rows]
        self.truth = (panel.values[rows] - self.offset)[self.scored]


def _tune(kind: type[Estimator], rounds: list[_Round]) -> Tuned:
    estimators = [(kind(one.training, one.rows), one) for one in rounds]

    def error(setting: Setting) -> float:
        misses = [estimator.fit(setting, one.scored).estimate[one.scored] - one.truth for estimator, one in estimators]
        return float(np.mean(np.concatenate(misses) ** 2))

    setting, errors = _search(error, estimators[0][0].grid(), kind.nested)
    size = sum(len(one.places) for one in rounds)
    held_out = Fit(np.empty(size), np.empty(size, np.int32), np.empty(size))
    for estimator, one in estimators:
        fit = estimator.fit(setting, one.hidden).plus(one.offset)
        for name in ("estimate", "neighbours", "variance"):
            getattr(held_out, name)[one.places] = getattr(fit, name)[one.hidden]
    return Tuned(setting, errors, held_out, sum(len(one.truth) for one in rounds))


def _search(
    error: Callable[[Setting], float], grid: list[list[float]], nested: bool
) -> tuple[Setting, dict[Setting, float]]:
    """Scan the grid's diagonal, then move along one parameter at a time until no move helps.

    Of `nested` models, try larger ones while they help, and take the smallest that does about as well as any.
    """
    errors: dict[Setting, float] = {}

    def walk(path: list[Setting], patience: int | None) -> Setting:
        best = 0
        for step, setting in enumerate(path):
            if setting not in errors:
                errors[setting] = error(setting)
            if errors[setting] < errors[path[best]] * (1 - TIE):
                best = step
            elif step - best == patience:
                break
        return path[best]

    steps = range(max(map(len, grid), default=1))
    diagonal = [tuple(values[min(step, len(values) - 1)] for values in grid) for step in steps]
    if nested:
        lowest = errors[walk(diagonal, PATIENCE)]
        return min(setting for setting in errors if errors[setting] <= lowest * (1 + PARSIMONY)), errors
    best, previous = walk(diagonal[1::2] or diagonal, None), None
    while best != previous:
        previous = best
        for (axis, values), direction in product(enumerate(grid), (-1, 1)):
            line = values[values.index(best[axis]) :: direction]
            best = walk([(*best[:axis], value, *best[axis + 1 :]) for value in line], PATIENCE)
    return best, errors
