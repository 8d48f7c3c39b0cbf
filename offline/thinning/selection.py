"""Compress++: compress to a pool some sixteen times the size wanted, then thin the pool."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from offline.thinning.compression import compress
from offline.thinning.kernels import Kernel
from offline.thinning.points import Floats, Rows, as_points
from offline.thinning.swapping import COOLING, refine
from offline.thinning.threads import single_threaded_blas
from stepcue.errors import StepcueError
from stepcue.progress import progress

OVERSAMPLING = 16  # 2^g
SMALLEST_POOL = 2048
LARGEST_PART = 2048  # refining takes time quadratic in the size, so a size past this and √n is chosen in parts
SWAPS = 20_000  # a large size gets only the last sweeps, about this many swaps in all, but at least two sweeps


def thin(
    points: ArrayLike,
    size: int | None = None,
    *,
    kernel: str = "gaussian",
    bandwidth: float | None = None,
    seed: int = 0,
) -> Rows:
    """Choose a few points that stand for many.

    Parameters
    ----------
    points : array or DataFrame of shape (n, d), or (n,)
        Finite numbers, a point in each row. Distances are Euclidean, so give the columns comparable units.
    size : int, optional
        How many to choose, from 1 to n. By default √n, rounded down.
    kernel : {"gaussian", "matern", "imq"}
        With r = ‖x − y‖ / bandwidth: exp(−r² / 2); Matérn 3/2, (1 + √3 r) exp(−√3 r); or the inverse multiquadric,
        1 / √(1 + r²).
    bandwidth : float, optional
        By default the median distance between unequal points, among at most 1,000 of them.
    seed : int
        Fixes every random choice, whatever the number of threads.

    Returns
    -------
    ndarray of shape (size,)
        Distinct row positions, in increasing order. The chosen points have equal weights.

    Examples
    --------
    >>> from offline import mmd, thin
    >>> points = np.random.default_rng(0).normal(size=(2500, 2))
    >>> rows = thin(points)
    >>> len(rows)
    50
    >>> mmd(points, rows) < mmd(points, np.arange(0, 2500, 50)) / 10
    True
    """
    checked = as_points(points)
    return choose(checked, size, Kernel.for_points(checked, kernel, bandwidth), seed)


def choose(points: Floats, size: int | None, kernel: Kernel, seed: int) -> Rows:
    """`thin`, for points that are already checked."""
    count = len(points)
    size = math.isqrt(count) if size is None else size
    if isinstance(size, bool) or not isinstance(size, Integral) or not 1 <= size <= count:
        raise StepcueError(f"size is {size}; expected a whole number from 1 to {count:,}, the number of points")
    if not isinstance(seed, Integral) or seed < 0:
        raise StepcueError(f"seed is {seed!r}; expected a whole number, 0 or more")
    size, random = int(size), np.random.default_rng(seed)
    parts = math.ceil(size / max(LARGEST_PART, math.isqrt(count)))
    cooling = COOLING[-max(SWAPS // size, 2) :]
    chosen = []
    with single_threaded_blas(), progress("Thinning", total=2 * parts) as advance:
        for part in range(parts):  # dealt out like cards, so that each is like the whole even if the rows are sorted
            rows = _compress_and_thin(
                points[part::parts], len(range(part, size, parts)), cooling, kernel, random, advance
            )
            chosen.append(part + parts * rows)
    return np.sort(np.concatenate(chosen))


def _compress_and_thin(
    points: Floats,
    size: int,
    cooling: Sequence[float],
    kernel: Kernel,
    random: np.random.Generator,
    advance: Callable[[float], None],
) -> Rows:
    if size == len(points):
        return np.arange(size)
    wanted = max(OVERSAMPLING * min(size, math.isqrt(len(points))), 4 * size, SMALLEST_POOL)
    rows, weights = compress(points, max(round(math.log2(len(points) / wanted)), 0), kernel, random, advance)
    pool = points[rows]
    levels = (len(pool) // (size + 1)).bit_length()  # the fewest that leave at most `size`
    halved, _ = compress(pool, levels, kernel, random, lambda share: None)
    return rows[refine(pool, weights, halved[: len(pool) >> levels], size, cooling, kernel, advance)]


def standard_rows(count: int, size: int) -> Rows:
    """Standard thinning: every (count / size)th row, ending with the last."""
    return np.arange(1, size + 1) * count // size - 1
