"""What the randomization itself says: participants' average effects, and whether the cells' effects are real.

Both rest on the doubly robust score of a cell: its estimated effect, plus its own outcome's miss weighted by one over
the chance of its action. The score's mean is the true effect however wrong the estimates are, and however many
neighbours they share, and its errors at different times are uncorrelated because each action is a fresh draw.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from offline.counterfactual.logged import Logged
from offline.counterfactual.panel import Floats, Indices, Mask
from offline.counterfactual.tuning import Holdout
from offline.inference.least_squares import solve

# Products of two features count as context while there are few enough of them.
CELLS_PER_TERM, MOST_PRODUCTS = 20, 200
KNOTS = 7  # at which the effect of each feature may bend


@dataclass(frozen=True)
class Gain:
    """How much closer the cells' effects come to the truth than a simpler effect does, in mean squared error."""

    estimate: float
    se: float
    low: float
    high: float


@dataclass(frozen=True)
class Gains:
    """Over one effect for all at all times, and over one that all share but that depends on context and time."""

    constant: Gain
    shared: Gain


def participant_effects(logged: Logged, control: Floats, treated: Floats) -> pd.DataFrame:
    """Each participant's mean effect over their randomized points, from estimates that leave their own cell out."""
    weights, randomized = _signed_weights(logged)
    scored = weights != 0
    correction = np.where(scored, weights * (logged.outcome - np.where(logged.treated, treated, control)), 0)
    rows, sent = scored.sum(axis=1), (weights > 0).sum(axis=1)
    freedom = np.minimum(sent, rows - sent) - 1.0
    freedom[freedom < 1] = np.nan  # no comparison, so no answer
    count = np.where(np.isnan(freedom), np.nan, rows)
    # Where other options were possible, a cell stands also for those like it that got one of them.
    counts = scored if logged.either is None else np.divide(1, logged.either, out=np.zeros(scored.shape), where=scored)
    total = np.where(np.isnan(freedom), np.nan, counts.sum(axis=1))
    shift = (counts * correction).sum(axis=1) / total
    estimate = np.sum(treated - control, axis=1, where=randomized) / np.maximum(randomized.sum(axis=1), 1) + shift
    se = np.sqrt(np.sum((counts * (correction - shift[:, None])) ** 2, axis=1) * count / (count - 1)) / total
    margin = stdtrit(freedom, 0.975) * se
    columns = {"estimate": estimate, "se": se, "low": estimate - margin, "high": estimate + margin, "rows": rows}
    return pd.DataFrame({"participant": logged.participants, **columns})


def held_out_gains(logged: Logged, holdout: Holdout, control: Floats, treated: Floats) -> Gains:
    """Judge estimates of the held-out cells by those cells' scores, with errors clustered by participant."""
    weights, outcome, sent = (
        matrix[holdout.rows][holdout.cells] for matrix in (_signed_weights(logged)[0], logged.outcome, logged.treated)
    )
    scored = weights != 0
    rows, times = (places[scored] for places in np.nonzero(holdout.cells))
    _, participant = np.unique(rows, return_inverse=True)
    if not participant.any():
        return Gains(*[Gain(np.nan, np.nan, np.nan, np.nan)] * 2)
    effect = (treated - control)[scored]
    score = effect + (weights * (outcome - np.where(sent, treated, control)))[scored]

    def gain_over(simpler: Floats | float) -> Gain:
        gains = (score - simpler) ** 2 - (score - effect) ** 2
        totals = np.bincount(participant, gains - gains.mean())
        se = float(np.sqrt(totals.var(ddof=1) * len(totals)) / len(gains))
        gain, margin = float(gains.mean()), float(stdtrit(len(totals) - 1, 0.975)) * se
        return Gain(gain, se, gain - margin, gain + margin)

    context = np.zeros((len(rows), 0)) if logged.context is None else logged.context[holdout.rows[rows], times, 1:]
    shared, folds = np.empty(len(effect)), holdout.folds[holdout.rows[rows], times]
    for fold in np.unique(folds):  # each alone, since the other folds' estimates have seen its outcomes
        own = folds == fold
        shared[own] = _shared_part(effect[own], context[own].astype(float), times[own])
    return Gains(gain_over(score.mean()), gain_over(shared))


def _shared_part(effect: Floats, context: Floats, times: Indices) -> Floats:
    """As much of the estimated effects as the time and a spline in the context explain, alike for everybody.

    What is left is uncorrelated with any true effect of that form, so it gains only if participants really differ.
    """
    first, second = np.triu_indices(context.shape[1])
    if len(first) > min(len(effect) / CELLS_PER_TERM, MOST_PRODUCTS):
        first = second = np.arange(context.shape[1])
    knots = np.quantile(context, np.linspace(0, 1, KNOTS + 2)[1:-1], axis=0)
    bends = np.maximum(context[:, None] - knots, 0).reshape(len(effect), -1)
    columns = pd.DataFrame(np.column_stack([context, context[:, first] * context[:, second], bends, effect]))
    within = (columns - columns.groupby(times).transform("mean")).to_numpy()
    personal = within[:, -1] - within[:, :-1] @ solve(within.T @ within, ridge=1e-6)
    # Rounding must not pass for a personal part.
    return np.asarray(effect - personal if personal.std() > 1e-9 * np.abs(effect).max() else effect)


def _signed_weights(logged: Logged) -> tuple[Floats, Mask]:
    """1/π where treated and −1/(1 − π) where not, or 0 without an outcome; and the points that were randomized."""
    probability = logged.probability
    if probability is None:
        sent = (logged.treated & logged.available).sum(axis=1, keepdims=True)
        probability = sent / np.maximum(logged.available.sum(axis=1, keepdims=True), 1)
    randomized = logged.available & (probability > 0) & (probability < 1)
    chance = np.where(logged.treated, probability, probability - 1)
    return np.divide(1, chance, out=np.zeros(chance.shape), where=randomized & ~np.isnan(logged.outcome)), randomized
