"""`effect`'s tests, for many trials at once, from each participant's sums instead of their rows."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from offline.inference.intervals import joint_p
from offline.inference.least_squares import BATCH_NUMBERS, Floats, influences

AVERAGE = "average"


class Tested(NamedTuple):
    """One test's `p` in each trial, and its two degrees of freedom."""

    p: Floats
    terms: int
    degrees_of_freedom: float


def effect_tests(
    moments: Floats, chances: Floats, options: Sequence[str], moderators: Sequence[str], as_ratio: bool
) -> dict[str, Tested]:
    """The tests of the average effect, each moderator, each option and each pair of options.

    `moments` (trials, participants, actions, m, m) sums z zᵀ / P(action), where z is 1, the moderators, the controls
    and the outcome. `chances` (trials, options) are the mean probabilities. A ratio can have only 1 and the outcome.
    """
    trials, people, actions, size, _ = moments.shape
    terms, reference = 1 + len(moderators), np.column_stack([1 - chances.sum(axis=1), chances])
    width = size - 1 + (actions - 1) * terms
    step = max(BATCH_NUMBERS // (people * actions * width**2), 1)
    parts = [
        _estimate(moments[first : first + step], reference[first : first + step], terms, as_ratio)
        for first in range(0, trials, step)
    ]
    estimate, covariance = (np.concatenate(each) for each in zip(*parts, strict=True))

    def tested(weights: Floats) -> Tested:
        sums = np.einsum("...ij,...j->...i", weights, estimate)
        p = joint_p(sums, weights @ covariance @ np.swapaxes(weights, -1, -2), people - width)
        return Tested(p, weights.shape[-2], people - width)

    units = np.eye((actions - 1) * terms).reshape(actions - 1, terms, -1)  # by option and term
    tests = {AVERAGE: tested((chances / chances.sum(axis=1, keepdims=True) @ units[:, 0])[:, None])}
    tests |= {f"moderator {name}": tested(units[:, term]) for term, name in enumerate(moderators, 1)}
    each = dict(zip(options, units[:, :1], strict=True)) if len(options) > 1 else {}
    tests |= {f"option {name}": tested(weights) for name, weights in each.items()}
    return tests | {f"option {b} against {a}": tested(each[b] - each[a]) for a, b in combinations(each, 2)}


def _estimate(moments: Floats, reference: Floats, terms: int, as_ratio: bool) -> tuple[Floats, Floats]:
    """Each trial's coefficients of the effect, and their covariance. Both are 0 where it has too few events."""
    weighted = moments * reference[:, None, :, None, None]
    with np.errstate(all="ignore"):
        coefficients, total, slopes, scores = (_ratio if as_ratio else _difference)(weighted, reference, terms)
    failed = ~np.isfinite(coefficients).all(axis=1) | ~(np.linalg.cond(_balanced(np.nan_to_num(total))) < 1e11)
    coefficients[failed], total[failed], slopes[failed], scores[failed] = 0, np.eye(total.shape[-1]), 0, 0
    effect = slice(moments.shape[-1] - 1, None)
    moves = influences(total, slopes, scores)[0][..., effect]
    return coefficients[:, effect], np.swapaxes(moves, 1, 2) @ moves


def _difference(weighted: Floats, reference: Floats, terms: int) -> tuple[Floats, Floats, Floats, Floats]:
    """The coefficients, and the arguments of `influences`. Given the action, a row of the regression is linear in z."""
    trials, people, actions, size, _ = weighted.shape
    sums = weighted[..., 0, :].sum(axis=(1, 2))
    centring = np.tile(np.eye(size), (trials, 1, 1))
    centring[:, 1:, 0] = -sums[:, 1:] / sums[:, :1]
    centred = np.eye(actions)[:, 1:] - reference[:, None, 1:]  # (trials, actions, options)
    effects = (centred[..., None, None] * centring[:, None, None, :terms]).reshape(trials, actions, -1, size)
    same = np.broadcast_to(centring[:, None], (trials, actions, size, size))
    rows = np.concatenate([same[:, :, :-1], effects, same[:, :, -1:]], axis=2)
    # One product of matrices for each trial turns every participant's sums into their own products of the rows.
    turning = np.einsum("taik,tajl->taklij", rows, rows).reshape(trials, actions * size**2, -1)
    own = (weighted.reshape(trials, people, -1) @ turning).reshape(trials, people, rows.shape[2], -1)
    total, slopes = np.nan_to_num(own.sum(axis=1)), own[:, :, :-1, :-1]
    scale = np.sqrt(np.einsum("tii->ti", total)[:, :-1]).clip(1e-150)
    inverse = np.linalg.pinv(_balanced(total[:, :-1, :-1]), hermitian=True)
    coefficients = np.einsum("tij,tj->ti", inverse, total[:, :-1, -1] / scale) / scale
    return (
        coefficients,
        total[:, :-1, :-1],
        slopes,
        own[:, :, :-1, -1] - np.einsum("tpij,tj->tpi", slopes, coefficients),
    )


def _ratio(weighted: Floats, reference: Floats, terms: int) -> tuple[Floats, Floats, Floats, Floats]:
    """With no controls, the estimator's root is the ratio of the actions' weighted rates."""
    points, events, sent = weighted[..., 0, 0], weighted[..., 0, 1], np.eye(weighted.shape[2])
    rates = events.sum(axis=1) / points.sum(axis=1)
    ratios = rates / rates[:, :1]
    left, right = sent - reference[:, None], sent.copy()
    left[..., 0] = right[:, 0] = 1
    expected = points * rates[:, None, :1]
    slopes = np.einsum("tpa,tai,aj->tpij", expected, left, right, optimize=True)
    # At the root, an action's events over its ratio add up to those expected, so the whole derivative is these' sum.
    return np.log(ratios), slopes.sum(axis=1), slopes, (events / ratios[:, None] - expected) @ left


def _balanced(matrices: Floats) -> Floats:
    """With ones on the diagonal, so that the terms' units do not count as ill conditioning."""
    scale = np.sqrt(np.abs(np.einsum("tii->ti", matrices))).clip(1e-150)
    return np.asarray(matrices / scale[:, :, None] / scale[:, None, :])
