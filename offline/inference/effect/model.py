"""The two estimators of an excursion effect: a difference (Boruvka et al. 2018) and a ratio (Qian et al. 2021)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.inference.effect.missing import recording_weights
from offline.inference.effect.terms import Terms, crossed
from offline.inference.intervals import joint_p, t_table
from offline.inference.least_squares import Floats, LeastSquares, cluster_products, cluster_starts, influences
from offline.inference.randomization import Randomization
from stepcue.errors import StepcueError

MAX_STEPS = 80
MAX_EXPONENT = 100


@dataclass(frozen=True)
class Estimate:
    """`coefficients` (options, terms), and how far each participant `moves` them: (participants, options, terms).

    The terms are centred, so each option's first coefficient is its average effect.
    """

    coefficients: Floats
    moves: Floats
    degrees_of_freedom: int
    rows: int
    participants: int

    def covariance(self, weights: Floats) -> Floats:
        """Of sums of the coefficients, with `weights` (sums, options, terms)."""
        moves = np.tensordot(self.moves, weights, ((1, 2), (1, 2)))
        return np.asarray(moves.T @ moves)

    def table(self, weights: Floats) -> pd.DataFrame:
        """`estimate`, `se`, `low`, `high` and `p` of each such sum."""
        se = np.linalg.norm(np.tensordot(self.moves, weights, ((1, 2), (1, 2))), axis=0)
        return t_table(np.tensordot(weights, self.coefficients), se, self.degrees_of_freedom).drop(columns="t")

    def joint_p(self, weights: Floats) -> float:
        """The p of their all being 0."""
        sums = np.tensordot(weights, self.coefficients)
        return float(joint_p(sums, self.covariance(weights), self.degrees_of_freedom))


@dataclass(frozen=True)
class Model:
    """The randomized decision points whose moderators are known. An outcome has a value, or NaN, for each of them.

    `owners` numbers each point's participant, in order. `reference` is (points, options).
    """

    drawn: Randomization
    owners: NDArray[np.intp]
    moderators: Terms
    controls: Terms
    reference: Floats
    weight_missing: bool = False

    @cached_property
    def weights(self) -> Floats:
        return self.drawn.weights(self.reference)

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        return np.searchsorted(self.owners, np.arange(self.owners[-1] + 2))

    def predictors(self, rows: NDArray[np.intp]) -> Floats:
        """A column of ones, the moderators and the controls."""
        return np.hstack([self.moderators.centred(rows), self.controls.centred(rows)[:, 1:]])

    def difference(self, outcome: Floats, moderated: bool = True) -> Estimate:
        """Weighted and centred least squares. Unless `moderated`, the moderators are only controls."""
        equations = _Equations(self, outcome, moderated)
        return equations.estimate(equations.fit.coefficients, *equations.fit.influences())

    def ratio(self, outcome: Floats, moderated: bool = True) -> Estimate:
        """The estimator of the marginal excursion effect. Its coefficients are logs of ratios."""
        equations = _Equations(self, outcome, moderated)
        with np.errstate(all="ignore"):
            return equations.estimate(*_solve_ratio(equations))


class _Equations:
    """The rows with an outcome, and their least-squares fit, which also shows what can be estimated at all."""

    def __init__(self, model: Model, outcome: Floats, moderated: bool) -> None:
        recorded = ~np.isnan(outcome)
        self.model, self.rows, self.outcome = model, np.flatnonzero(recorded), outcome[recorded]
        self.weights = model.weights[recorded]
        if model.weight_missing:
            self.weights = self.weights * recording_weights(model.predictors, model.drawn.action, recorded)
        self.names = model.moderators.names if moderated else ["intercept"]
        self.base = len(model.moderators.names) + len(model.controls.names) - 1
        starts = cluster_starts(model.starts, recorded)
        self.people, width = model.owners[self.rows[starts[:-1]]], model.reference.shape[1] * len(self.names)
        _require_participants(len(self.people), width + len(self.names))  # before the work, which grows with the width
        self.fit = LeastSquares(self._weighted, starts)
        _require_participants(self.fit.clusters, self.fit.rank)
        self._refuse(
            lambda column: column not in self.fit.kept,
            "the moderator {} is constant, or is a combination of the other terms; leave it out",
        )

    def columns(self, part: slice) -> tuple[Floats, Floats, Floats]:
        """The predictors z, the moderators s among them, and each option's A − p̃."""
        rows = self.rows[part]
        predictors = self.model.predictors(rows)
        return (
            predictors,
            predictors[:, : len(self.names)],
            self.model.drawn.take(rows).centred(self.model.reference[rows]),
        )

    def estimate(self, coefficients: Floats, moves: Floats, fragile: NDArray[np.bool_]) -> Estimate:
        self._refuse(
            fragile.__getitem__, "the effect's term {} rests on one participant alone, so it has no standard error"
        )
        everybody = np.zeros((len(self.model.starts) - 1, self.model.reference.shape[1], len(self.names)))
        everybody[self.people] = moves[:, self.base :].reshape(-1, *everybody.shape[1:])
        effects = coefficients[self.base :].reshape(everybody.shape[1:])
        return Estimate(effects, everybody, self.fit.degrees_of_freedom, self.fit.count, self.fit.clusters)

    def _weighted(self, part: slice) -> Floats:
        predictors, moderators, centred = self.columns(part)
        block = np.column_stack([predictors, crossed(centred, moderators), self.outcome[part]])
        block *= np.sqrt(self.weights[part, None])
        return block

    def _refuse(self, wrong: Callable[[int], object], message: str) -> None:
        for column in reversed(range(self.base, self.fit.width)):
            if wrong(column):
                raise StepcueError(message.format(self.names[(column - self.base) % len(self.names)]))


def _require_participants(people: int, coefficients: int) -> None:
    if people <= coefficients:
        raise StepcueError(
            f"{coefficients} coefficients need at least {coefficients + 1} participants with outcomes, and there "
            f"are {people}, since standard errors are clustered by participant"
        )


def _solve_ratio(equations: _Equations) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Newton's method on Σ W (Y exp(−A sᵀβ) − exp(zᵀα)) [z, (A − p̃) s] = 0, and the participants' influences."""
    fit, base = equations.fit, equations.base
    kept, coefficients = fit.kept, np.zeros(fit.width)
    coefficients[0] = np.log(np.average(equations.outcome, weights=equations.weights))

    def parts(part: slice) -> tuple[Floats, Floats, Floats, Floats]:
        """W [z, (A − p̃) s], and what it multiplies: in the equations, their derivative, and the residuals' own."""
        predictors, moderators, centred = equations.columns(part)
        sent = crossed((centred > 0).astype(float), moderators)
        expected = np.exp((predictors @ coefficients[:base]).clip(max=MAX_EXPONENT))[:, None]
        undone = (equations.outcome[part] * np.exp(-(sent @ coefficients[base:]).clip(min=-MAX_EXPONENT)))[:, None]
        left = np.hstack([predictors, crossed(centred, moderators)]) * equations.weights[part, None]
        return left, np.hstack([predictors * expected, sent * undone, undone - expected]), sent, expected

    spread = fit.products[:-1, :-1] / fit.products[0, 0]
    for _ in range(MAX_STEPS):
        sums = np.sum([left.T @ right for left, right, *_ in (parts(part) for _, part in fit.batches())], axis=0)
        slope, step = sums[np.ix_(kept, kept)], np.zeros(fit.width)
        try:
            step[kept] = np.linalg.solve(slope, sums[kept, -1])
        except np.linalg.LinAlgError:
            break
        # A control's level with no events sends its own coefficient off for ever, which does the effect no harm.
        settled = np.abs(sums[kept, -1]) < 1e-10 * np.sqrt(np.diag(spread)[kept]) * sums[0, 0]
        if settled.all() and step[base:] @ spread[base:, base:] @ step[base:] < 1e-18:
            moves, fragile = np.zeros((fit.clusters, fit.width)), np.zeros(fit.width, bool)
            for people, part in fit.batches():
                left, right, sent, expected = parts(part)
                right[:, base:-1] = sent * expected
                own = cluster_products(left, right, fit.starts[people.start : people.stop + 1] - part.start)[:, kept]
                moves[people, kept], alone = influences(slope, own[:, :, kept], own[:, :, -1])
                fragile[kept] |= alone
            return coefficients, moves, fragile
        coefficients += step / max(1, np.sqrt(step @ spread @ step))
    raise StepcueError(
        "the ratio cannot be estimated: there are too few events for these controls and moderators. "
        "Use fewer of them, or --scale difference"
    )
