"""Weighted least squares, with errors clustered by participant, in memory that does not grow with the rows."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

BATCH_NUMBERS = 1 << 20
# Clusters' sums of products are kept, to save a second pass over the rows, if they are no more numbers than this.
KEPT_NUMBERS = 1 << 23
# A column counts as told apart from those before it if they leave this share of its sum of squares.
DISTINCT = 1e-11


class LeastSquares:
    """Fits the last column of `rows(slice)` to the others. Rows come already multiplied by the root of their weight.

    `starts` has each cluster's first row, and last the number of rows. Columns that are combinations of earlier ones
    are not in `kept`, and get coefficient 0. `products` is [X, y]ᵀ[X, y].
    """

    def __init__(self, rows: Callable[[slice], Floats], starts: NDArray[np.intp]) -> None:
        self._rows, self.starts = rows, starts
        self.clusters, self.count = len(starts) - 1, int(starts[-1])
        self._columns = np.arange(rows(slice(0, 1)).shape[1])
        self._batches = batches(starts, len(self._columns))
        self._own: list[tuple[slice, Floats]] | None = None
        if self.clusters * len(self._columns) ** 2 <= KEPT_NUMBERS:
            self._own = list(self._multiplied())
        self._solve(np.sum([own.sum(axis=0) for _, own in self._own or self._multiplied()], axis=0))

    @classmethod
    def of(
        cls, design: ArrayLike, target: ArrayLike, starts: ArrayLike | None = None, weights: ArrayLike | None = None
    ) -> Self:
        """Fit arrays that are already in memory. Without `starts`, all rows are one cluster."""
        x, y = np.asarray(design), np.asarray(target, float)
        roots = np.sqrt(np.broadcast_to(1.0 if weights is None else weights, len(y)))
        edges = np.asarray([0, len(y)] if starts is None else starts, np.intp)
        return cls(lambda part: np.column_stack([x[part], y[part]]) * roots[part, None], edges)

    def subset(self, terms: Sequence[int]) -> Self:
        """The fit of the columns at these positions alone. It does not go through the rows again."""
        other, chosen = copy(self), [*terms, -1]
        vars(other).pop("covariance", None)
        other._columns = self._columns[chosen]
        other._solve(self.products[np.ix_(chosen, chosen)])
        return other

    @property
    def residual_squares(self) -> float:
        return max(float(self.products[-1, -1] - self.products[-1, :-1] @ self.coefficients), 0.0)

    @property
    def noise_variance(self) -> float:
        return self.residual_squares / (self.count - self.rank)

    @property
    def standard_errors(self) -> Floats:
        """As if the rows were independent and equally noisy. NaN for a column that is not kept."""
        errors = np.full(self.width, np.nan)
        errors[self.kept] = np.sqrt(np.diag(np.linalg.inv(self._gram)) * self.noise_variance)
        return errors

    @property
    def degrees_of_freedom(self) -> int:
        """Of tests that use `covariance`."""
        return self.clusters - self.rank

    @cached_property
    def covariance(self) -> Floats:
        """The coefficients' covariance, clustered, with the correction of Mancl and DeRouen (2001)."""
        moves = self.influences()[0]
        return moves.T @ moves

    def influences(self) -> tuple[Floats, NDArray[np.bool_]]:
        """How far each cluster moves each coefficient, and which coefficients rest on one cluster alone.

        The coefficients fitted without a cluster are `coefficients` less its row.
        """
        moves, fragile = np.zeros((self.clusters, self.width)), np.zeros(self.width, bool)
        for people, own in self.own_products():
            slopes = own[:, self.kept][:, :, self.kept]
            scores = own[:, self.kept, -1] - slopes @ self.coefficients[self.kept]
            moves[people, self.kept], alone = influences(self._gram, slopes, scores)
            fragile[self.kept] |= alone
        return moves, fragile

    def own_products(self) -> Iterator[tuple[slice, Floats]]:
        """A few clusters at a time, and each one's part of `products`."""
        for people, own in self._own or self._multiplied():
            yield people, own[:, self._columns[:, None], self._columns]

    def batches(self) -> Iterator[tuple[slice, slice]]:
        """A few clusters at a time, and their rows."""
        return iter(self._batches)

    def _solve(self, products: Floats) -> None:
        self.products, self.width = products, len(products) - 1
        self.kept = independent_columns(products[:-1, :-1])
        self.rank = len(self.kept)
        self._gram = products[np.ix_(self.kept, self.kept)]
        self.coefficients = solve(products)

    def _multiplied(self) -> Iterator[tuple[slice, Floats]]:
        for people, part in self._batches:
            edges = self.starts[people.start : people.stop + 1]
            if len(edges) == 2:  # a cluster may be too long to hold at once
                cuts = [*range(part.start, part.stop, BATCH_NUMBERS // 16), part.stop]
                blocks = (self._rows(slice(first, last)) for first, last in pairwise(cuts))
                yield people, np.sum([block.T @ block for block in blocks], axis=0)[None]
            else:
                block = self._rows(part)
                yield people, cluster_products(block, block, edges - edges[0])


def solve(products: Floats, ridge: ArrayLike = 0.0) -> Floats:
    """The coefficients for [X, y]ᵀ[X, y], with `ridge` added to the diagonal of XᵀX. Dependent columns get 0."""
    gram = products[:-1, :-1] + np.diag(np.broadcast_to(ridge, len(products) - 1))
    kept, coefficients = independent_columns(gram), np.zeros(len(gram))
    coefficients[kept] = np.linalg.solve(gram[np.ix_(kept, kept)], products[kept, -1])
    return coefficients


def independent_columns(gram: Floats) -> list[int]:
    """The columns of X that are no combination of earlier ones, given XᵀX."""
    left, kept = gram.copy(), []
    for column in range(len(gram)):
        if left[column, column] > DISTINCT * gram[column, column]:
            kept.append(column)
            left -= np.outer(left[column], left[column] / left[column, column])
    return kept


def influences(total: Floats, slopes: Floats, scores: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """How far each cluster moves the root of an estimating equation, and which coefficients rest on one alone.

    `scores` (…, clusters, terms) are the clusters' parts of the equation, `slopes` their parts of its negated
    derivative, and `total` (…, terms, terms) the whole of that. By Woodbury's identity, the moves' outer products add
    up to the covariance of Mancl and DeRouen, with no hat matrix formed.
    """
    ridge = 1e-12 * total * np.eye(total.shape[-1])
    inverses = np.linalg.inv((total + ridge)[..., None, :, :] - slopes)
    usual = np.abs(np.einsum("...jj->...j", np.linalg.inv(total + ridge)))
    fragile = np.abs(np.einsum("...jj->...j", inverses)).max(axis=-2) > 1e7 * usual
    return np.einsum("...jk,...k->...j", inverses, scores), fragile


def cluster_products(left: Floats, right: Floats, edges: NDArray[np.intp]) -> Floats:
    """leftᵀ right over each cluster's rows."""
    return np.array([left[first:last].T @ right[first:last] for first, last in pairwise(edges.tolist())])


def batches(starts: NDArray[np.intp], width: int) -> list[tuple[slice, slice]]:
    """Runs of clusters, and their rows, that are small enough to hold with `width` columns."""
    cost = (starts + np.arange(len(starts)) * width) * width
    edges = np.unique([*np.searchsorted(cost, np.arange(0, cost[-1], BATCH_NUMBERS)), len(starts) - 1])
    return [(slice(first, last), slice(starts[first], starts[last])) for first, last in pairwise(edges)]


def cluster_starts(starts: NDArray[np.intp], used: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Participants' first rows among the `used` rows alone. Those left with no row are dropped."""
    counts = np.add.reduceat(used, starts[:-1], dtype=np.intp)
    return np.concatenate([[0], np.cumsum(counts[counts > 0])])
