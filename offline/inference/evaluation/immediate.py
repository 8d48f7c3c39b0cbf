"""A policy's mean outcome, were each of its sends to change only the outcome that follows it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from offline.inference.least_squares import Floats, LeastSquares, cluster_starts
from offline.inference.randomization import Randomization
from offline.inference.trimming import ratio_without_each
from offline.tables.description import describe
from offline.tables.features import feature_table
from offline.tables.trial import participant_starts
from policy import Study
from stepcue.errors import StepcueError
from stepcue.output import counted

ESTIMATORS = {"doubly_robust": "Doubly robust", "weighted": "Self-normalized weighting"}
MIN_PARTICIPANTS = 3
MIN_EFFECTIVE_ROWS = 20
SAME_PROBABILITY = 1e-6  # as a table saved to six decimals would show it


class Value(NamedTuple):
    """For each estimator, a policy's mean outcome, and then that mean with each participant left out in turn."""

    means: dict[str, Floats]
    shares: Floats  # how often it takes each action, from sending nothing on
    effective_rows: float


class Log:
    """The available points with an outcome, and a model of each participant's outcomes fitted on everybody else."""

    def __init__(self, points: pd.DataFrame, rewards: Floats, study: Study | None, uneven: bool) -> None:
        self.used = ~np.isnan(rewards)
        self.starts = cluster_starts(participant_starts(points), self.used)
        self.participants, self.rows = len(self.starts) - 1, int(self.starts[-1])
        if self.participants < MIN_PARTICIPANTS:
            raise StepcueError(
                f"there are outcomes of {counted(self.participants, 'participant')}; clustered intervals need at least "
                f"{MIN_PARTICIPANTS}"
            )
        self.everywhere = Randomization.of(points, describe(points).options)
        self.drawn, self.reward = self.everywhere.take(self.used), rewards[self.used]
        self._baseline, self._effects = self._cross_fit(points, study)
        sent = self.drawn.centred(np.zeros(1))
        self._residual = self.reward - self._baseline - np.einsum("ik,ik->i", sent, self._effects)
        self._chance = self.drawn.chance_of_action()
        if uneven:  # a recorded outcome then stands also for the unrecorded ones of its action
            weights, action = 1 / self.everywhere.chance_of_action(), self.everywhere.action
            recorded = np.bincount(action, weights * self.used) / np.bincount(action, weights).clip(1e-300)
            self._chance *= (recorded / self.used.mean())[self.drawn.action]

    @property
    def effects(self) -> Floats:
        """The model's effect of each option at every point; 0 at those without an outcome, which count in no mean."""
        effects = np.zeros(self.everywhere.chances.shape)
        effects[self.used] = self._effects
        return effects

    def value(self, name: str, chances: Floats) -> Value:
        """Estimate a policy from its chance of each option at every point."""
        logged, target = self.drawn.chances, chances[self.used]
        never_drawn = ((logged == 0) & (target > 0)).any(axis=1) | (logged.sum(axis=1) == 1) & (target.sum(axis=1) < 1)
        if impossible := int(never_drawn.sum()):
            raise StepcueError(
                f"the log has no overlap with the policy {name!r}: at {impossible:,} available decision points the "
                "logged probability is 0 or 1, and that policy might have done what the log never could"
            )
        weight = self.drawn.chance_of_action(target).clip(0) / self._chance
        weights = self.by_participant(weight)
        effective = weights.sum() ** 2 / (weight @ weight) if weights.any() else 0.0
        if effective < MIN_EFFECTIVE_ROWS or np.count_nonzero(weights) < MIN_PARTICIPANTS:
            raise StepcueError(
                f"the log has too little overlap with the policy {name!r}: it is worth {effective:.0f} decision points "
                f"from {np.count_nonzero(weights)} participants; "
                f"expected at least {MIN_EFFECTIVE_ROWS} from {MIN_PARTICIPANTS}"
            )
        robust = self._baseline + np.einsum("ik,ik->i", target, self._effects) + weight * self._residual
        means = {
            "doubly_robust": self.mean(robust),
            "weighted": ratio_without_each(self.by_participant(weight * self.reward), weights),
        }
        shares = target.mean(axis=0)
        return Value(means, np.append(1 - shares.sum(), shares), effective)

    def require_every_action(self, options: Sequence[str]) -> None:
        """The model would quietly take an action without outcomes to have no effect."""
        for action, name in enumerate(["nothing", *(options or ["something"])]):
            if (count := np.count_nonzero(self.by_participant(1.0 * (self.drawn.action == action)))) < MIN_PARTICIPANTS:
                raise StepcueError(
                    f"where {name} was sent, there are outcomes of {counted(int(count), 'participant')}; "
                    f"expected at least {MIN_PARTICIPANTS}"
                )

    def as_logged(self, chances: Floats) -> Floats:
        """A policy's chances, with the logged ones wherever only rounding parts them."""
        logged = self.everywhere.chances
        return np.where(np.abs(chances - logged) < SAME_PROBABILITY, logged, chances)

    def mean(self, values: Floats) -> Floats:
        """The mean over the points with an outcome, and then that without each participant."""
        return ratio_without_each(self.by_participant(values), np.diff(self.starts))

    def by_participant(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts[:-1])

    def _cross_fit(self, points: pd.DataFrame, study: Study | None) -> tuple[Floats, Floats]:
        names = ["intercept", *(study.features if study else ())]
        baseline_terms = [names.index(term) for term in (study.prior.baseline if study and study.learns else names)]
        effect_terms = [names.index(term) for term in (study.prior.effect if study else names)]
        table = feature_table(points, study).to_numpy() if study else np.ones((len(points), 1))
        positions, split = np.flatnonzero(self.used), len(baseline_terms)

        def rows(part: slice) -> Floats:
            features, sent = table[positions[part]], self.drawn.take(part).centred(np.zeros(1))
            effects = (sent[:, :, None] * features[:, None, effect_terms]).reshape(len(sent), -1)
            return np.column_stack([features[:, baseline_terms], effects, self.reward[part]])

        fit = LeastSquares(rows, self.starts)
        without = fit.coefficients - fit.influences()[0]
        baseline, effects = np.empty(self.rows), np.empty(self.drawn.chances.shape)
        for people, part in fit.batches():
            features, own = table[positions[part]], np.repeat(without[people], np.diff(self.starts)[people], axis=0)
            baseline[part] = np.einsum("ij,ij->i", features[:, baseline_terms], own[:, :split])
            by_option = own[:, split:].reshape(len(own), -1, len(effect_terms))
            effects[part] = np.einsum("ij,ikj->ik", features[:, effect_terms], by_option)
        return baseline, effects
