"""Do earlier sends affect later outcomes?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.inference.intervals import joint_p, t_table
from offline.inference.least_squares import Floats, LeastSquares, cluster_starts
from offline.inference.randomization import Randomization
from offline.results.numbers import p_text
from offline.tables.trial import participant_starts

LEVEL = 0.05
DECAY, MEMORY = 0.9, 64  # of the sum of recent sends, in decision points
TERMS = [
    "the last send, on the outcome",
    "recent sends, on the outcome",
    "the last send, on a send's effect",
    "recent sends, on a send's effect",
]


@dataclass(frozen=True)
class DelayedEffects:
    """`table` has `estimate`, `se`, `low`, `high` and `p` for each `term`, and `p` tests them all together."""

    table: pd.DataFrame
    p: float

    @property
    def found(self) -> bool:
        return self.p < LEVEL

    @property
    def sentence(self) -> str:
        if self.table.empty:
            return "The trial is too small to test whether earlier sends affect later outcomes."
        verdict = "measurably affect" if self.found else "show no clear effect on"
        return f"Earlier sends {verdict} later outcomes ({p_text(self.p)})."


def delayed_effects(trial: pd.DataFrame, rewards: Floats, options: Sequence[str] = ()) -> DelayedEffects:
    """Regress `rewards`, one for each row, on the luck of earlier draws: each earlier send less its probability.

    Nothing that came before a draw can be related to its luck. Rows are weighted to one probability, since a bandit
    answers earlier sends with fewer later ones, and that is no delayed effect.
    """
    points = Randomization.of(trial, options)
    starts, used = participant_starts(trial), points.randomized & ~np.isnan(rewards)
    untested = DelayedEffects(t_table([], [], 1).drop(columns="t").reset_index(names="term"), 1.0)
    if not used.any() or np.ptp(rewards[used]) == 0:
        return untested
    luck = np.where(points.available, (points.action > 0) - points.chances.sum(axis=1), 0)
    last, recent = (values[used] for values in _earlier(luck, starts))
    drawn, reward, own = points.take(used), rewards[used] - rewards[used].mean(), cluster_starts(starts, used)
    # Participants' own levels would drown the signal. They are taken net of the sends, or they would follow the luck.
    unsent = reward - (drawn.action > 0) * (luck[used] @ reward) / (luck[used] @ luck[used])
    reward -= np.repeat(np.add.reduceat(unsent, own[:-1]) / np.diff(own), np.diff(own))
    reference = drawn.chances.mean(axis=0)
    # A cap on sends ties earlier luck to the slots that are still available, so the slots' own levels are taken out.
    slot, weights = trial["slot"].to_numpy()[used], drawn.weights(reference)
    reward -= (np.bincount(slot, weights * reward) / np.bincount(slot, weights).clip(1e-300))[slot]

    def rows(part: slice) -> Floats:
        centred = drawn.take(part).centred(reference)
        history, sent = np.column_stack([last[part], recent[part]]), centred.sum(axis=1, keepdims=True)
        block = np.column_stack([np.ones(len(sent)), centred, history, history * sent, reward[part]])
        return np.asarray(block * np.sqrt(weights[part, None]))

    fit = LeastSquares(rows, own)
    first = fit.width - len(TERMS)
    tested = [column for column in fit.kept if column >= first]
    if not tested or fit.degrees_of_freedom < 1:
        return untested
    estimate, covariance = fit.coefficients[tested], fit.covariance[np.ix_(tested, tested)]
    table = t_table(estimate, np.sqrt(np.diag(covariance)), fit.degrees_of_freedom).drop(columns="t")
    table.insert(0, "term", [TERMS[column - first] for column in tested])
    return DelayedEffects(table, float(joint_p(estimate, covariance, fit.degrees_of_freedom)))


def _earlier(values: Floats, starts: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """For each row, the participant's previous value, and the decaying sum of all their earlier ones."""
    place = np.arange(len(values)) - np.repeat(starts[:-1], np.diff(starts))
    last = np.where(place > 0, np.roll(values, 1), 0)
    recent, reach = last.copy(), 1
    while reach < MEMORY:  # each pass doubles how far back the sum reaches
        recent[reach:] += DECAY**reach * recent[:-reach] * (place[reach:] >= reach)
        reach *= 2
    return last, recent
