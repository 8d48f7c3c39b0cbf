"""The low-rank estimator: a level for each participant and time, plus the product of their factors.

It is alternating least squares in its variational Bayes form. Each side's Gaussian prior is learned along the way,
so there is no penalty to tune, a participant with few outcomes is drawn to the rest, and each cell has a variance.
"""

from typing import NamedTuple

import numpy as np

from offline.counterfactual.panel import Estimator, Fit, Floats, Indices, Mask, Panel, Setting
from policy.compiling import compiled

RANKS = (0, 1, 2, 3, 4, 5, 7, 10, 14, 20, 28)
MAX_SWEEPS = 60
TOLERANCE = 1e-4  # stop when a sweep's mean squared change to the estimates is below this share of their variance
FLOOR = 1e-10  # of variances, with outcomes scaled to variance 1


class _Side(NamedTuple):
    """Each participant's (or each time's) vector [1, level, factors…]: its mean and its second moments."""

    mean: Floats
    moments: Floats

    @property
    def design(self) -> Floats:
        """The means as [level, 1, factors…], which the other side's vector multiplies."""
        return self.mean[:, self._order]

    @property
    def design_moments(self) -> Floats:
        """The second moments in that order, flattened."""
        size = self.mean.shape[1]
        places: Indices = np.add.outer(self._order * size, self._order).ravel()
        return self.moments.reshape(-1, size * size)[:, places]

    @property
    def _order(self) -> Indices:
        return np.array([1, 0, *range(2, self.mean.shape[1])])


class _Factors(NamedTuple):
    users: _Side
    times: _Side
    noise: float

    @property
    def estimate(self) -> Floats:
        return self.users.mean @ self.times.design.T


class LowRank(Estimator):
    parameters = ("rank",)
    nested = True

    def __init__(self, panel: Panel, rows: Indices | None = None) -> None:
        super().__init__(panel, rows)
        seen = panel.values[panel.observed]
        self._centre, self._scale = seen.mean(), seen.std() or 1.0
        self._mask = panel.observed.astype(float)
        self._values = (panel.values - self._centre) * self._mask / self._scale
        self._fitted: dict[int, _Factors] = {}

    def grid(self) -> list[list[float]]:
        return [[rank for rank in RANKS if rank <= min(self._mask.shape) // 2]]

    def fit(self, setting: Setting, wanted: Mask | None = None) -> Fit:
        users, times, noise = self._factors(int(setting[0]))
        rows, mask = self.rows, self._mask
        estimate = users.mean[rows] @ times.design.T
        variance = users.moments[rows].reshape(len(rows), -1) @ times.design_moments.T - estimate**2
        neighbours = mask[rows].sum(axis=1, keepdims=True) + mask.sum(axis=0) - 2 * mask[rows]
        variance = np.maximum(variance / noise, 0)
        return Fit(self._centre + self._scale * estimate, neighbours.astype(np.int32), variance, uses_own_cell=True)

    def _factors(self, rank: int) -> _Factors:
        """Each rank starts from the one below it. Started cold, a weak factor beside a strong one is lost as noise."""
        if rank not in self._fitted:
            lower = self._factors(max(one for one in RANKS if one < rank)) if rank else None
            self._fitted[rank] = _refine(self._values, self._mask, _start(self._values, self._mask, rank, lower))
        return self._fitted[rank]


def _start(values: Floats, mask: Floats, rank: int, lower: _Factors | None) -> _Factors:
    """Fill the gaps from the `lower` fit. The levels are that matrix's means, and the factors its singular vectors."""
    rest = values / mask.mean()
    if lower:
        rest += lower.estimate * (1 - mask / mask.mean())
    rest -= (user_level := rest.mean(axis=1))[:, None]
    rest -= (time_level := rest.mean(axis=0))
    # Subspace iteration. Its start is a constant of the method rather than a choice for a seed to make.
    right = np.random.default_rng(0).standard_normal((mask.shape[1], rank + 4))
    for _ in range(4):
        left = np.linalg.qr(rest @ right).Q
        right = rest.T @ left
    right, singular, turn = np.linalg.svd(right, full_matrices=False)
    size = np.sqrt(singular[:rank])
    users, times = _exactly(user_level, left @ turn[:rank].T * size), _exactly(time_level, right[:, :rank] * size)
    return _Factors(users, times, (lower.noise if lower else 1) / 2)


def _refine(values: Floats, mask: Floats, factors: _Factors) -> _Factors:
    count, squares = mask.sum(), np.vdot(values, values)
    flexibility = min((factors.users.mean.shape[1] - 1) * sum(mask.shape) / count, 1)
    estimate = factors.estimate
    for _ in range(MAX_SWEEPS):
        users, _ = _regress(values, mask, factors.times, factors.users, factors.noise)
        times, explained = _regress(values.T, mask.T, users, factors.times, factors.noise)
        factors = _Factors(users, times, max((squares - explained) / count, FLOOR))
        change, estimate = estimate, factors.estimate
        change -= estimate
        if np.vdot(change, change) / change.size < TOLERANCE * flexibility * factors.noise:
            break
    return factors


def _exactly(level: Floats, factors: Floats) -> _Side:
    mean = np.column_stack([np.ones_like(level), level, factors])
    return _Side(mean, mean[:, :, None] * mean[:, None, :])


def _regress(values: Floats, mask: Floats, other: _Side, own: _Side, noise: float) -> tuple[_Side, float]:
    """Each row's posterior given the columns', and by how much it lowers the expected sum of squares."""
    prior_mean = own.mean[:, 1:].mean(axis=0)
    spread = own.moments[:, 1:, 1:].mean(axis=0) - np.outer(prior_mean, prior_mean)
    penalty = noise * np.linalg.inv(spread + FLOOR * np.eye(len(spread)))
    gram = (mask @ other.design_moments).reshape(own.moments.shape)
    target = values @ other.design
    inverse = np.ascontiguousarray((gram[:, 1:, 1:] + penalty).T)
    _invert(inverse)
    inverse = inverse.T
    mean = np.einsum("nij,nj->ni", inverse, target[:, 1:] - gram[:, 1:, 0] + penalty @ prior_mean)
    side = _exactly(mean[:, 0], mean[:, 1:])
    side.moments[:, 1:, 1:] += noise * inverse
    return side, float(2 * np.vdot(target, side.mean) - np.vdot(gram, side.moments))


@compiled
def _invert(matrices: Floats) -> None:
    """Gauss–Jordan on positive definite matrices stacked along the last axis: several times LAPACK's speed on these."""
    size, _, count = matrices.shape
    for pivot in range(size):
        for n in range(count):
            matrices[pivot, pivot, n] = 1 / matrices[pivot, pivot, n]
        for column in range(size):
            if column != pivot:
                for n in range(count):
                    matrices[pivot, column, n] *= matrices[pivot, pivot, n]
        for row in range(size):
            if row != pivot:
                for column in range(size):
                    if column != pivot:
                        for n in range(count):
                            matrices[row, column, n] -= matrices[row, pivot, n] * matrices[pivot, column, n]
                for n in range(count):
                    matrices[row, pivot, n] *= -matrices[pivot, pivot, n]
