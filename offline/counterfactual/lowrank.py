"""The low-rank estimator: a level for each participant and time, plus the product of their factors.

It is alternating least squares in its variational Bayes form. Each side's Gaussian prior is learned along the way,
so there is no penalty to tune, a participant with few outcomes is drawn to the rest, and each cell has a variance.
"""

from typing import NamedTuple

import numpy as np

from offline.counterfactual.panel import Estimator, Fit, Floats, Indices, Mask, Setting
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
        return self.moments.reshape(-1, size * size).take((self._order[:, None] * size + self._order).ravel(), axis=1)

    @property
    def _order(self) -> Indices:
        return np.array([1, 0, *range(2, self.mean.shape[1])])


class LowRank(Estimator):
    parameters = ("rank",)
    stops_early = True

    def grid(self) -> list[list[float]]:
        return [[rank for rank in RANKS if rank <= min(self.panel.values.shape) // 2]]

    def fit(self, setting: Setting, wanted: Mask | None = None) -> Fit:
        panel, rows = self.panel, self.rows
        seen = panel.values[panel.observed]
        centre, scale = seen.mean(), seen.std() or 1.0
        mask = panel.observed.astype(float)
        users, times, noise = _factorize((panel.values - centre) * mask / scale, mask, int(setting[0]))
        estimate = users.mean[rows] @ times.design.T
        variance = users.moments[rows].reshape(len(rows), -1) @ times.design_moments.T - estimate**2
        neighbours = mask[rows].sum(axis=1, keepdims=True) + mask.sum(axis=0) - 2 * mask[rows]
        variance = np.maximum(variance / noise, 0)
        return Fit(centre + scale * estimate, neighbours.astype(np.int32), variance, uses_own_cell=True)


def _factorize(values: Floats, mask: Floats, rank: int) -> tuple[_Side, _Side, float]:
    """Both sides, and the noise variance."""
    count, squares = mask.sum(), np.vdot(values, values)
    users, times = _start(values, mask, rank)
    noise, flexibility = 0.5, min((rank + 1) * sum(mask.shape) / count, 1)
    estimate = np.zeros(mask.shape)
    for _ in range(MAX_SWEEPS):
        users, _ = _regress(values, mask, times, users, noise)
        times, explained = _regress(values.T, mask.T, users, times, noise)
        noise = max((squares - explained) / count, FLOOR)
        change, estimate = estimate, users.mean @ times.design.T
        change -= estimate
        if np.vdot(change, change) / change.size < TOLERANCE * flexibility * noise:
            break
    return users, times, noise


def _start(values: Floats, mask: Floats, rank: int) -> tuple[_Side, _Side]:
    """Plain means for the levels, and for the factors the leading singular vectors of what they leave."""
    user_level = values.sum(axis=1) / (mask.sum(axis=1) + 1)
    rest = values - mask * user_level[:, None]
    time_level = rest.sum(axis=0) / (mask.sum(axis=0) + 1)
    rest -= mask * time_level
    # Subspace iteration. Its start is a constant of the method rather than a choice for a seed to make.
    right = np.random.default_rng(0).standard_normal((mask.shape[1], rank + 4))
    for _ in range(4):
        left = np.linalg.qr(rest @ right).Q
        right = rest.T @ left
    right, singular, turn = np.linalg.svd(right, full_matrices=False)
    size = np.sqrt(singular[:rank] / mask.mean())
    return _exactly(user_level, left @ turn[:rank].T * size), _exactly(time_level, right[:, :rank] * size)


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
