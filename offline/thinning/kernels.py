"""Kernel values, a tile at a time, from matrix products."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist, pdist

from offline.thinning.points import LARGEST, Floats
from offline.thinning.threads import in_threads
from stepcue.errors import StepcueError

TILE = 256  # rows; with twice as many columns, a tile stays in a core's cache
MEDIAN_SAMPLE = 1000


def _gaussian(t: Floats) -> Floats:
    np.clip(t, -60, 0, out=t)  # further down come subnormal numbers, which are slow
    return np.exp(t, out=t)


def _matern(t: Floats) -> Floats:
    t *= -6
    distance = np.sqrt(np.clip(t, 0, 60**2, out=t), out=t)
    decay = np.exp(-distance)
    distance += 1
    return np.multiply(distance, decay, out=t)


def _inverse_multiquadric(t: Floats) -> Floats:
    t *= -2
    t += 1
    return np.reciprocal(np.sqrt(t, out=t), out=t)


# Each turns t = −‖x − y‖² / (2 bandwidth²) into k(x, y), in place. All have k(x, x) = 1.
PROFILES: dict[str, Callable[[Floats], Floats]] = {
    "gaussian": _gaussian,
    "matern": _matern,
    "imq": _inverse_multiquadric,
}


@dataclass(frozen=True, slots=True)
class Placed:
    """Points z, centred and measured in bandwidths, laid out so that left[i] · right[j] = −‖zᵢ − zⱼ‖² / 2."""

    left: Floats
    right: Floats
    exact: Floats
    far: NDArray[np.bool_]  # so far from the centre that the product of two of them cancels badly

    def __len__(self) -> int:
        return len(self.far)

    def __getitem__(self, rows: Any) -> Placed:
        return Placed(self.left[rows], self.right[rows], self.exact[rows], self.far[rows])


@dataclass(frozen=True)
class Kernel:
    name: str
    bandwidth: float
    centre: Floats
    precision: type[np.floating[Any]]

    @classmethod
    def for_points(cls, points: Floats, name: str, bandwidth: float | None) -> Kernel:
        """Check a caller's choices, and fill in the median bandwidth."""
        if name not in PROFILES:
            raise StepcueError(f"kernel is {name!r}; expected one of {', '.join(PROFILES)}")
        if bandwidth is not None and not (isinstance(bandwidth, Real) and 1 / LARGEST <= float(bandwidth) <= LARGEST):
            raise StepcueError(
                f"bandwidth is {bandwidth!r}; expected a positive number, {1 / LARGEST:g} to {LARGEST:g}"
            )
        # The sample ignores the caller's seed, so that every thinning of these points is measured alike.
        rows = np.random.default_rng(0).choice(len(points), min(len(points), MEDIAN_SAMPLE), replace=False)
        sample = points[rows].astype(float)
        if bandwidth is None:
            distances = pdist(sample)
            distances = distances[distances > 0]  # else many duplicates would make the median 0
            bandwidth = float(np.median(distances) if distances.size else np.ptp(points, axis=0).max()) or 1.0
        centre = np.median(sample, axis=0)
        # Under a very wide kernel all values are so near 1 that single precision cannot tell them apart.
        precision = np.float64 if bandwidth > 10 * np.linalg.norm(sample - centre, axis=1).mean() else np.float32
        return cls(name, max(float(bandwidth), 1 / LARGEST), centre, precision)

    def place(self, points: Floats) -> Placed:
        exact = points - self.centre
        exact /= self.bandwidth
        squares = np.einsum("ij,ij->i", exact, exact)
        far = squares > np.finfo(self.precision).eps ** (-1 / 3)
        left = np.ones((len(points), points.shape[1] + 2), self.precision)
        np.clip(exact, -1e15, 1e15, out=left[:, :-2])  # no product may overflow
        right = left.copy()
        left[:, -2] = right[:, -1] = -np.minimum(squares, 1e30) / 2
        return Placed(left, right, exact, far)

    def matrix(self, a: Placed, b: Placed) -> Floats:
        """k(aᵢ, bⱼ) for every i and j."""
        t = a.left @ b.right.T
        if a.far.any() and b.far.any():
            t[np.ix_(a.far, b.far)] = -np.minimum(cdist(a.exact[a.far], b.exact[b.far], "sqeuclidean"), 1e30) / 2
        return PROFILES[self.name](t)

    def sums(self, a: Placed, b: Placed, weights: Floats) -> Floats:
        """Σⱼ weightsⱼ k(aᵢ, bⱼ) for every i."""
        total = np.zeros(len(a))
        for rows in tiles(len(a)):
            for columns in tiles(len(b), 2 * TILE):
                total[rows] += self.matrix(a[rows], b[columns]) @ weights[columns].astype(self.precision)
        return total

    def own_sums(self, a: Placed, weights: Floats, advance: Callable[[float], None]) -> Floats:
        """`sums(a, a, weights)` in half the time, on threads. Calls `advance` with shares that add up to 1."""
        weights = weights.astype(self.precision)

        def below_diagonal(rows: slice) -> Floats:
            part = np.zeros(rows.stop)
            part[rows] = self.matrix(a[rows], a[rows]) @ weights[rows]
            for columns in tiles(rows.start, 2 * TILE):
                tile = self.matrix(a[rows], a[columns])
                part[rows] += tile @ weights[columns]
                part[columns] += weights[rows] @ tile
            advance((rows.stop**2 - rows.start**2) / len(a) ** 2)
            return part

        total = np.zeros(len(a))
        for part in in_threads(below_diagonal, tiles(len(a))):
            total[: len(part)] += part
        return total


def tiles(count: int, width: int = TILE) -> list[slice]:
    return [slice(start, min(start + width, count)) for start in range(0, count, width)]
