"""What a trial logged, as checked participant × time matrices."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from offline.counterfactual.baselines import Context
from offline.counterfactual.panel import Floats, Mask, Panel
from offline.tables.description import option_probabilities
from offline.tables.features import feature_table
from offline.tables.timing import MAX_SLOT
from offline.tables.trial import participant_starts
from policy.features import transform_outcome
from policy.study import Study
from stepcue.errors import StepcueError

MAX_CELLS = 50_000_000
MAX_OUTCOME = 1e50  # fourth powers must stay finite
MIN_OUTCOMES = 10
ACTIONS = ("control", "treated")


@dataclass(frozen=True)
class Logged:
    """`outcome` is NaN in every cell that teaches nothing. `described` marks the cells whose context is known.

    Where one option is set against nothing, `either` is the chance of one of those two, and `probability` is the
    option's share of it.
    """

    participants: pd.Index
    times: pd.DataFrame
    available: Mask
    outcome: Floats
    treated: Mask
    probability: Floats | None
    context: Context | None = None
    described: Mask | None = None
    either: Floats | None = None

    def __post_init__(self) -> None:
        if min(self.outcome.shape) < 2:
            size = "{} participant(s) and {} time(s)".format(*self.outcome.shape)
            raise StepcueError(f"there are {size}; counterfactuals need at least two of each")
        for action in (0, 1):
            if (count := np.count_nonzero(self.observed(action))) < MIN_OUTCOMES:
                raise StepcueError(
                    f"only {count} available decision points have an outcome under action {action}; "
                    f"counterfactuals need at least {MIN_OUTCOMES} under each"
                )

    def observed(self, action: int) -> Mask:
        observed: Mask = ~np.isnan(self.outcome) & (self.treated == action)
        return observed

    def panel(self, action: int) -> Panel:
        chance = self.probability if action or self.probability is None else 1 - self.probability
        return Panel.of(self.outcome, self.observed(action), chance)

    @classmethod
    def from_trial(cls, trial: pd.DataFrame, study: Study | None, option: int | None = None) -> Self:
        """Lay out one component's rows on every day and slot that they have for any participant.

        The treated cells are those of one `option`, by its action, or else those at which anything was sent.
        """
        starts = participant_starts(trial)
        columns, points = pd.factorize(trial["day"] * (MAX_SLOT + 1) + trial["slot"], sort=True)
        shape = (len(starts) - 1, len(points))
        check_size(*shape)
        places = np.repeat(np.arange(shape[0]) * shape[1], np.diff(starts)) + columns

        def spread(values: ArrayLike, absent: Any = np.nan) -> Any:
            cells = np.full(shape, absent)
            cells.reshape(-1)[places] = values
            return cells

        available = spread(trial["available"], False)
        outcome = spread(transform_outcome(study, trial["outcome"]) if study else trial["outcome"])
        outcome[~available] = np.nan
        for row in np.flatnonzero(np.abs(outcome.reshape(-1)[places]) > MAX_OUTCOME)[:1]:
            which = "participant {participant}, day {day}, slot {slot}: outcome is {outcome:g}".format(
                **trial.iloc[row]
            )
            raise StepcueError(f"{which}; expected at most {MAX_OUTCOME:g} in size")
        context = described = None
        if study and study.features:
            features = (spread(feature_table(trial, study, [name])[name]) for name in study.features)
            context, described = standardized((*shape, len(study.features)), features), spread(True, False)
        day, slot = divmod(points, MAX_SLOT + 1)
        ids, times = pd.Index(trial["participant"].iloc[starts[:-1]]), pd.DataFrame({"day": day, "slot": slot})
        treated, probability, either = spread(trial["action"] > 0, False), spread(trial["probability"]), None
        if option:
            outcome[treated & spread(trial["action"] != option, False)] = np.nan
            own = spread(option_probabilities(trial)[:, option - 1])
            either = 1 - probability + own
            probability = np.divide(own, either, out=np.zeros(shape), where=either > 0)
        return cls(ids, times, available, outcome, treated, probability, context, described, either)

    @classmethod
    def from_matrices(
        cls, outcome: ArrayLike, action: ArrayLike, probability: ArrayLike | None, context: ArrayLike | None
    ) -> Self:
        values = matrix("outcome", outcome)
        actions = matrix("action", action, values.shape)
        available = ~np.isnan(actions)
        refuse("action", actions, available & (actions != 0) & (actions != 1), "0, 1, or NaN where unavailable")
        values = np.where(available, values, np.nan)
        refuse("outcome", values, np.abs(values) > MAX_OUTCOME, "a finite number, or NaN where missing")
        chances = None
        if probability is not None:
            chances = matrix("probability", probability, values.shape)
            possible = (chances >= 0) & (chances <= 1) & (chances != 1 - actions)
            refuse("probability", chances, available & ~possible, "a number from 0 to 1 that allows the action")
        terms = described = None
        if context is not None:
            features = np.atleast_3d(_numbers("context", context))
            if features.shape[:-1] != values.shape or np.isinf(features).any():
                raise StepcueError(f"context must hold finite numbers or NaN, with shape {values.shape} + (features,)")
            terms, described = (
                standardized(features.shape, np.moveaxis(features, 2, 0)),
                np.asarray(~np.isnan(features).all(axis=2)),
            )
        participants, times = pd.RangeIndex(len(values)), pd.DataFrame({"time": range(values.shape[1])})
        return cls(participants, times, available, values, actions == 1, chances, terms, described)


def standardized(shape: tuple[int, ...], features: Iterable[Floats]) -> Context:
    """A column of ones, then each participant × time feature at mean 0 and SD 1, with 0 where it is missing."""
    context = np.zeros((*shape[:2], 1 + shape[2]), np.float32)
    context[..., 0] = 1
    for term, feature in enumerate(features, 1):
        known = ~np.isnan(feature)
        if (values := feature[known]).size and np.ptp(values):
            context[known, term] = (values - values.mean()) / values.std()
    return context


def matrix(name: str, given: ArrayLike, shape: tuple[int, ...] | None = None) -> Floats:
    """A participant × time matrix of floats. Given `shape`, one number stands for all."""
    values = _numbers(name, given)
    if shape and not values.ndim:
        return np.full(shape, values)
    if values.ndim != 2 or not values.size or values.shape != (shape or values.shape):
        raise StepcueError(f"{name} has shape {values.shape}; expected {shape or 'a participant × time matrix'}")
    check_size(*values.shape)
    return values


def check_size(participants: int, times: int) -> None:
    if participants * times > MAX_CELLS:
        raise StepcueError(f"{participants:,} participants × {times:,} times is over the limit of {MAX_CELLS:,} cells")


def refuse(name: str, values: Floats, wrong: Mask, expected: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise StepcueError(f"{name}[{row}, {column}] is {values[row, column]:g}; expected {expected}")


def _numbers(name: str, given: ArrayLike) -> Floats:
    try:
        if isinstance(given, pd.DataFrame):
            given = given.to_numpy(float, na_value=np.nan)
        return np.asarray(np.ma.asarray(given, float).filled(np.nan))
    except (TypeError, ValueError) as error:
        raise StepcueError(f"{name} must hold numbers only: {error}") from error
