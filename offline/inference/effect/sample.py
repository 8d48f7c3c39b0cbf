"""Which rows are analysed, with what terms, and against which reference probability."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.inference.design.missing import NOTHING, SENT
from offline.inference.effect.formulas import Term, parse
from offline.inference.effect.model import Model
from offline.inference.effect.terms import Terms
from offline.inference.effect.variables import Settings, Variable, find_variable
from offline.inference.least_squares import Floats, LeastSquares
from offline.inference.randomization import Randomization
from offline.tables.description import describe
from offline.tables.trial import participant_starts
from policy import Study
from stepcue.errors import StepcueError

BY_MODERATORS = "moderators"


@dataclass(frozen=True)
class Summary:
    """What a result keeps of its sample.

    `reference` is the mean reference probability, and `reference_from` is None, a column or "moderators". Nothing was
    randomized in `idle_arms`. `labels` are the file's own, by column.
    """

    controls: list[str]
    formulas: tuple[list[str], list[str]]  # the moderators and the controls, as they were given
    left_out: dict[str, int]
    reference: float
    reference_from: str | None
    weight_missing: bool
    binary: bool
    idle_arms: list[str]
    labels: dict[str, str]


class Sample:
    """The `eligible` rows of a trial are those that were randomized and have their moderators. `model` holds them."""

    def __init__(
        self,
        trial: pd.DataFrame,
        study: Study | None,
        moderators: list[str],
        controls: list[str],
        reference: float | str | None,
        weight_missing: bool,
    ) -> None:
        self._trial, self._study, self._formulas, self._options = (
            trial,
            study,
            (moderators, controls),
            describe(trial).options,
        )
        self.points = Randomization.of(trial, self._options)
        headers = [*trial.columns, *describe(trial).headers.values()]
        moderating, controlling = (
            [term for text in texts for term in parse(text, headers)] for texts in self._formulas
        )
        # The sampler takes a missing feature as 0, its mean. That serves for a control, but would blur a moderator.
        variables = {name: find_variable(trial, study, name, np.nan) for name in _names(moderating)}
        known = np.all([np.ones(len(trial), bool), *(~np.isnan(each.values) for each in variables.values())], axis=0)
        variables |= {
            name: find_variable(trial, study, name, 0) for name in _names(controlling) if name not in variables
        }
        self.eligible = self.points.randomized & known
        self._left_out = self._count_left_out(known)

        drawn, self.outcome = self.points.take(self.eligible), trial["outcome"].to_numpy()[self.eligible]
        self._used = ~np.isnan(self.outcome)
        self._binary = bool(((self.outcome == 0) | (self.outcome == 1) | ~self._used).all())
        self._require_every_action(drawn.action[self._used])
        variables = {name: variable.take(self.eligible) for name, variable in variables.items()}
        terms = Terms(moderating, variables, self._used)
        for name in terms.variables:
            if not any(name in involved for involved in terms.involves):
                raise StepcueError(f"the moderator {name} is constant where sends were randomized; leave it out")
        usual = drawn.chances[self._used].mean(axis=0)
        self.shares = usual / usual.sum()
        self._reference_from = reference if isinstance(reference, str) else None
        self._reference = self._reference_for(reference, drawn.chances.sum(axis=1), terms)
        counts = np.add.reduceat(self.eligible, participant_starts(trial)[:-1], dtype=np.intp)
        self.model = Model(
            drawn,
            owners=np.repeat(np.arange(np.count_nonzero(counts)), counts[counts > 0]),
            moderators=terms,
            controls=Terms(controlling, variables, self._used, beside=terms.keys),
            reference=np.broadcast_to(self._reference[:, None] * self.shares, drawn.chances.shape),
            weight_missing=weight_missing,
        )

    @property
    def counts_events(self) -> bool:
        """Whether the study says that the outcome is binary or a count, or it is all 0 and 1."""
        declared = self._study is not None and self._study.outcome.kind != "continuous"
        return declared or self._binary

    def rates(self) -> pd.Series:
        """The mean outcome under each action, weighted to like decision points. Refuses what has no ratio."""
        action, outcome = self.model.drawn.action[self._used], self.outcome[self._used]
        if outcome.min() < 0:
            raise StepcueError(
                f"a ratio needs outcomes of 0 or more, and one is {outcome.min():g}; use --scale difference"
            )
        if not outcome.any():
            raise StepcueError(
                f"there are no events: the outcome is 0 at all {len(outcome):,} analysed decision points"
            )
        for where, rows in self._strata():
            for lacking in np.flatnonzero(np.bincount(action[rows], outcome[rows], 1 + len(self.shares)) == 0):
                raise StepcueError(
                    f"there are no events {self._after(lacking)}{where}, so a ratio would be 0 or infinite; "
                    "use --scale difference"
                )
        weights = self.model.weights[self._used]
        rates = np.bincount(action, weights * outcome) / np.bincount(action, weights)
        each = dict(zip(self._options, rates[1:], strict=True)) if len(self._options) > 1 else {}
        return pd.Series([rates[0], rates[1:] @ self.shares, *each.values()], [NOTHING, SENT, *each])

    def settings(self) -> dict[str, tuple[Settings, Settings | None]]:
        terms = self.model.moderators
        return {name: each.settings(every=name in terms.as_levels) for name, each in terms.variables.items()}

    def summary(self) -> Summary:
        arms = describe(self._trial).arms
        idle = (
            {*self._trial["arm"].unique()} - {*self._trial["arm"][self.points.randomized].unique()} if arms else set()
        )
        return Summary(
            controls=[*self.model.moderators.names[1:], *self.model.controls.names[1:]],
            formulas=self._formulas,
            left_out=self._left_out,
            reference=float(self._reference.mean()),
            reference_from=self._reference_from,
            weight_missing=self.model.weight_missing,
            binary=self._binary,
            idle_arms=[arm for arm in arms if arm in idle],
            labels=describe(self._trial).labels,
        )

    def _count_left_out(self, moderators_known: NDArray[np.bool_]) -> dict[str, int]:
        recorded = self._trial["outcome"].notna().to_numpy()
        tests = {
            "unavailable": self.points.available,
            "not_randomized": self.points.randomized,
            "no_outcome_after_suggestion": recorded | (self.points.action == 0),
            "no_outcome_without_suggestion": recorded,
            "no_moderator": moderators_known,
        }
        used, left_out = np.ones(len(recorded), bool), {}
        for reason, passed in tests.items():
            left_out[reason] = int((used & ~passed).sum())
            used &= passed
        return left_out

    def _require_every_action(self, action: NDArray[np.int64]) -> None:
        counts = np.bincount(action, minlength=1 + self.points.chances.shape[1])
        if not counts[0] or not counts[1:].any():
            reasons = ", ".join(f"{why.replace('_', ' ')} {rows:,}" for why, rows in self._left_out.items() if rows)
            problem = (
                f"{counts[1:].sum():,} of the {len(action):,} randomized decision points with an outcome had a "
                "suggestion; an effect needs some with one and some without"
            )
            if not len(action):
                problem = "no randomized decision point has an outcome that can be used"
            raise StepcueError(f"{problem}{f'. Left out: {reasons}' * bool(reasons)}")
        for lacking in np.flatnonzero(counts == 0):
            raise StepcueError(f"there is no outcome {self._after(lacking)}, so its effect cannot be estimated")

    def _after(self, action: Any) -> str:
        return f"after {(self._options or ['a send'])[action - 1]}" if action else "with nothing sent"

    def _strata(self) -> Iterator[tuple[str, slice | NDArray[np.bool_]]]:
        yield "", slice(None)
        for name, variable in self.model.moderators.variables.items():
            for code, level in enumerate(variable.levels if variable.is_category else ()):
                yield f" where {name} is {level}", variable.values[self._used] == code

    def _reference_for(self, given: float | str | None, probability: Floats, moderators: Terms) -> Floats:
        """The reference probability of sending anything: one for all eligible rows, or one for each."""
        if given is None:
            return np.array([probability[self._used].mean()])
        if given == BY_MODERATORS:
            design = moderators.centred(np.arange(len(probability)))
            fitted = design @ LeastSquares.of(design, probability).coefficients
            return np.asarray(fitted.clip(probability.min(), probability.max()))
        values = self._column(given).values[self.eligible] if isinstance(given, str) else np.array([given], float)
        for wrong in values[~((values > 0) & (values < 1))][:1]:
            raise StepcueError(f"the reference probability is {wrong:g}; expected a number between 0 and 1")
        return values

    def _column(self, name: str) -> Variable:
        if (variable := find_variable(self._trial, self._study, name, np.nan)).is_category:
            raise StepcueError(f"the reference probability {name} is text; expected numbers between 0 and 1")
        return variable


def _names(terms: Sequence[Term]) -> list[str]:
    return list(dict.fromkeys(name for term in terms for expression in term for name in expression.variables))
