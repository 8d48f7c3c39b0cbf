"""The low-rank estimator: a level for each participant and time, plus the product of their factors.

It is alternating least squares in its variational Bayes form. Each side's Gaussian prior is learned along the way,
so there is no penalty to tune, a participant with few outcomes is drawn to the rest, and each cell has a variance.
"""

from typing import NamedTuple

import numpy as np

from offline.counterfactual.panel import Estimator, Fit, Floats, Mask, Setting

RANKS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25)
MAX_SWEEPS = 60
TOLERANCE = 0.01  # stop when a sweep lowers the noise variance by less than this share of the estimates' variance
FLOOR = 1e-10  # of variances, with outcomes scaled to variance 1


class _Side(NamedTuple):
    """Each participant's (or each time's) vector [1, level, factors…]: its mean and its second moments."""

    mean: Floats
    moments: Floats

    def as_design(self) -> tuple[Floats, Floats]:
        """Both as [level, 1, factors…], which the other side's vector multiplies; the moments flattened."""
        order = np.r_[1, 0, 2 : self.mean.shape[1]]
        return self.mean[:, order], self.moments[:, order[:, None], order].reshape(len(self.mean), -1)


class LowRank(Estimator):
    parameters = ("rank",)
    patience = 2

    def grid(self) -> list[list[float]]:
        return [[rank for rank in RANKS if rank <= min(self.panel.values.shape) // 2]]

    def fit(self, setting: Setting, wanted: Mask | None = None) -> Fit:
        panel, rows = self.panel, self.rows
        seen = panel.values[panel.observed]
        centre, scale = seen.mean(), seen.std() or 1.0
        mask = panel.observed.astype(float)
        users, times, noise = _factorize((panel.values - centre) * mask / scale, mask, int(setting[0]))
        design, design_moments = times.as_design()
        estimate = users.mean[rows] @ design.T
        variance = users.moments[rows].reshape(len(rows), -1) @ design_moments.T - estimate**2
        neighbours = mask[rows].sum(axis=1, keepdims=True) + mask.sum(axis=0) - 2 * mask[rows]
        variance = np.maximum(variance / noise, 0)
        return Fit(centre + scale * estimate, neighbours.astype(np.int32), variance, uses_own_cell=True)


def _factorize(values: Floats, mask: Floats, rank: int) -> tuple[_Side, _Side, float]:
    """Both sides, and the noise variance."""
    count, squares = mask.sum(), np.vdot(values, values)
    users, times = _start(values, mask, rank)
    noise, flexibility = 0.5, min((rank + 1) * sum(mask.shape) / count, 1)
    for _ in range(MAX_SWEEPS):
        users, _ = _regress(values, mask, times, users, noise)
        times, explained = _regress(values.T, mask.T, users, times, noise)
        previous, noise = noise, max((squares - explained) / count, FLOOR)
        if abs(previous - noise) < TOLERANCE * flexibility * noise / 10:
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
    design, design_moments = other.as_design()
    gram = (mask @ design_moments).reshape(own.moments.shape)
    target = values @ design
    inverse = np.linalg.inv(gram[:, 1:, 1:] + penalty)
    mean = np.einsum("nij,nj->ni", inverse, target[:, 1:] - gram[:, 1:, 0] + penalty @ prior_mean)
    side = _exactly(mean[:, 0], mean[:, 1:])
    side.moments[:, 1:, 1:] += noise * inverse
    return side, float(2 * np.vdot(target, side.mean) - np.vdot(gram, side.moments))
