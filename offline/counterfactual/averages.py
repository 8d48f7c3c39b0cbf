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
from offline.counterfactual.panel import Floats, Mask
from offline.counterfactual.tuning import Holdout


@dataclass(frozen=True)
class Gain:
    """How much closer the cells' effects come to the truth than one effect for all, in mean squared error."""

    estimate: float
    se: float
    low: float
    high: float


def participant_effects(logged: Logged, control: Floats, treated: Floats) -> pd.DataFrame:
    """Each participant's mean effect over their randomized points, from estimates that leave their own cell out."""
    weights, randomized = _signed_weights(logged)
    scored = weights != 0
    correction = np.where(scored, weights * (logged.outcome - np.where(logged.treated, treated, control)), 0)
    rows, sent = scored.sum(axis=1), (weights > 0).sum(axis=1)
    freedom = np.minimum(sent, rows - sent) - 1.0
    freedom[freedom < 1] = np.nan  # no comparison, so no answer
    count = np.where(np.isnan(freedom), np.nan, rows)
    shift = correction.sum(axis=1) / count
    estimate = np.sum(treated - control, axis=1, where=randomized) / np.maximum(randomized.sum(axis=1), 1) + shift
    se = np.sqrt(np.sum((correction - shift[:, None]) ** 2, axis=1, where=scored) / (count * (count - 1)))
    margin = stdtrit(freedom, 0.975) * se
    columns = {"estimate": estimate, "se": se, "low": estimate - margin, "high": estimate + margin, "rows": rows}
    return pd.DataFrame({"participant": logged.participants, **columns})


def individual_gain(logged: Logged, holdout: Holdout, control: Floats, treated: Floats) -> Gain:
    """Judge estimates of the held-out cells by those cells' scores, with errors clustered by participant."""
    weights, outcome, sent = (
        matrix[holdout.rows][holdout.cells] for matrix in (_signed_weights(logged)[0], logged.outcome, logged.treated)
    )
    scored = weights != 0
    _, participant = np.unique(np.nonzero(holdout.cells)[0][scored], return_inverse=True)
    if not participant.any():
        return Gain(np.nan, np.nan, np.nan, np.nan)
    effect = (treated - control)[scored]
    score = effect + (weights * (outcome - np.where(sent, treated, control)))[scored]
    gains = (score - score.mean()) ** 2 - (score - effect) ** 2
    totals = np.bincount(participant, gains - gains.mean())
    se = float(np.sqrt(totals.var(ddof=1) * len(totals)) / len(gains))
    gain, margin = float(gains.mean()), float(stdtrit(len(totals) - 1, 0.975)) * se
    return Gain(gain, se, gain - margin, gain + margin)


def _signed_weights(logged: Logged) -> tuple[Floats, Mask]:
    """1/π where treated and −1/(1 − π) where not, or 0 without an outcome; and the points that were randomized."""
    probability = logged.probability
    if probability is None:
        sent = (logged.treated & logged.available).sum(axis=1, keepdims=True)
        probability = sent / np.maximum(logged.available.sum(axis=1, keepdims=True), 1)
    randomized = logged.available & (probability > 0) & (probability < 1)
    chance = np.where(logged.treated, probability, probability - 1)
    return np.divide(1, chance, out=np.zeros(chance.shape), where=randomized & ~np.isnan(logged.outcome)), randomized
