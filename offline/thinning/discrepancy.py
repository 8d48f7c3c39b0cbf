"""The maximum mean discrepancy (MMD) between points and a sample that is to stand for them.

MMD² = mean k(sample, sample) − 2 mean k(sample, points) + mean k(points, points), in double precision. Only the
last term costs n², and only it is ever estimated.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, solve_triangular

from offline.thinning.kernels import Kernel, Placed, tiles
from offline.thinning.points import Floats, as_points
from offline.thinning.threads import in_threads, single_threaded_blas
from stepcue.errors import StepcueError
from stepcue.progress import progress

ALWAYS_EXACT = 32_768  # points
LANDMARKS = range(1024, 2048)
RIDGE = 1e-7


def mmd(
    points: ArrayLike,
    sample: ArrayLike,
    *,
    kernel: str = "gaussian",
    bandwidth: float | None = None,
    exact: bool = False,
) -> float:
    """How far a sample is from the points: the largest gap between their means of any function of kernel norm 1.

    Parameters
    ----------
    points : array or DataFrame of shape (n, d), or (n,)
    sample : integers of shape (m,), or an array or DataFrame of shape (m, d)
        Row positions in `points`, as `thin` returns them, or the sample's own points.
    kernel, bandwidth
        As for `thin`. The default bandwidth depends on `points` alone.
    exact : bool
        Sum over all n² pairs however many they are. Otherwise, past 32,768 points and 32 m, the MMD is estimated
        in time proportional to n m.

    Examples
    --------
    >>> round(mmd([0.0, 1.0], [0], bandwidth=1), 6)
    0.443548
    >>> round(math.sqrt((1 - math.exp(-1 / 2)) / 2), 6)
    0.443548
    """
    checked = as_points(points)
    sampled = _sampled(checked, sample)
    if hasattr(points, "columns") and hasattr(sample, "columns") and list(points.columns) != list(sample.columns):
        raise StepcueError(f"sample has columns {list(sample.columns)}; expected {list(points.columns)}, as in points")
    return discrepancies(checked, [sampled], Kernel.for_points(checked, kernel, bandwidth), exact)[0]


def _sampled(points: Floats, sample: ArrayLike) -> Floats:
    values = as_points(sample, "sample")
    rows = np.asarray(sample)
    if rows.ndim == 1 and rows.dtype.kind == "b":
        raise StepcueError("sample is a mask; expected row positions, as from numpy.flatnonzero")
    if rows.ndim == 1 and rows.dtype.kind in "iu":
        if (outside := rows[(rows < 0) | (rows >= len(points))]).size:
            raise StepcueError(f"sample names row {outside[0]}; expected rows from 0 to {len(points) - 1}")
        return points.take(rows, axis=0)
    if values.shape[1] != points.shape[1]:
        raise StepcueError(f"sample has {values.shape[1]} columns; expected {points.shape[1]}, or whole row positions")
    return values


def is_estimated(count: int, size: int) -> bool:
    """Whether, by default, the MMD between `count` points and a sample of `size` is an estimate."""
    return count > max(ALWAYS_EXACT, 32 * size)


def discrepancies(points: Floats, samples: Sequence[Floats], kernel: Kernel, exact: bool) -> list[float]:
    """The MMD of each sample from the points. They share the costly term."""
    kernel = replace(kernel, precision=np.float64)
    size = max(map(len, samples))
    estimated = not exact and is_estimated(len(points), size)
    random = np.random.default_rng(0)
    spare = max(LANDMARKS.start - sum(map(len, samples)), 0) if estimated else 0
    probes = kernel.place(np.concatenate([*samples, random.choice(points, spare)]))
    with single_threaded_blas():
        means = _mean_embedding(points, probes, kernel)
        if estimated:
            subset = random.choice(points, max(ALWAYS_EXACT // 2, 16 * size), replace=False)
            landmarks = slice(LANDMARKS.stop)
            whole = _estimate_mean_kernel(len(points), subset, probes[landmarks], means[landmarks], kernel)
        else:
            whole = _mean_kernel(points, kernel)
        crosses = np.split(means, np.cumsum([len(sample) for sample in samples]))
        squares = [_mean_kernel(sample, kernel) - 2 * crosses[i].mean() + whole for i, sample in enumerate(samples)]
    return [math.sqrt(max(float(square), 0)) for square in squares]


def _mean_embedding(points: Floats, probes: Placed, kernel: Kernel) -> Floats:
    """The mean over the points of k(probe, point), for each probe."""

    def block_sums(rows: slice) -> Floats:
        block = kernel.place(points[rows])
        advance(len(block))
        return kernel.sums(probes, block, np.ones(len(block)))

    with progress("Measuring the MMD", total=len(points)) as advance:
        return sum(in_threads(block_sums, tiles(len(points), 2048)), np.zeros(len(probes))) / len(points)


def _mean_kernel(points: Floats, kernel: Kernel) -> float:
    with progress("Measuring the MMD", total=1) as advance:
        sums = kernel.own_sums(kernel.place(points), np.ones(len(points)), advance)
    return float(sums.mean() / len(points))


def _estimate_mean_kernel(count: int, subset: Floats, landmarks: Placed, means: Floats, kernel: Kernel) -> float:
    """Estimate the mean of k over all pairs of `count` points, without bias, from a random subset of them.

    The subset's own mean would be far noisier than a good sample's MMD². So split k(x, y) into φ(x) · φ(y), its
    projection on the landmarks (Nyström), and a small rest. The mean of φ over all the points follows exactly from
    `means`, their mean embedding at the landmarks. Only the rest is taken from the subset.
    """
    root = cholesky(kernel.matrix(landmarks, landmarks) + RIDGE * np.eye(len(landmarks)), lower=True)

    def feature_sums(rows: slice) -> tuple[Floats, float]:
        values = kernel.matrix(kernel.place(subset[rows]), landmarks)
        features = solve_triangular(root, values.T, lower=True, overwrite_b=True, check_finite=False)
        return features.sum(axis=1), np.square(features).sum()

    drawn = len(subset)
    with progress("Measuring the MMD"):
        totals, squares = zip(*in_threads(feature_sums, tiles(drawn, 1024)), strict=True)
    rest_alone = 1 - sum(squares) / drawn  # of a point with itself
    rest_overall = _mean_kernel(subset, kernel) - np.square(sum(totals) / drawn).sum()
    rest_apart = (drawn * rest_overall - rest_alone) / (drawn - 1)  # of two different points
    projected = np.square(solve_triangular(root, means, lower=True)).sum()
    return float(projected + (rest_alone + (count - 1) * rest_apart) / count)
