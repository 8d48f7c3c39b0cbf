"""Compress (Shetty, Dwivedi and Mackey, "Distribution Compression in Near-linear Time"), for any number of points.

The paper's recursion, taken a level at a time: halve blocks of 4^(g+1) points, join the halves four by four, halve
those, and so on. Each level costs the same and adds the same error.
"""

import math
from collections.abc import Callable

import numpy as np

from offline.thinning.halving import halve
from offline.thinning.kernels import TILE, Kernel
from offline.thinning.points import Floats, Rows
from offline.thinning.threads import in_threads

FIRST_BLOCK = 1024  # the oversampling parameter g is 4


def compress(
    points: Floats, levels: int, kernel: Kernel, random: np.random.Generator, advance: Callable[[float], None]
) -> tuple[Rows, Floats]:
    """Halve `levels` times. Returns rows, and how many of the points each stands for.

    The first len(points) // 2**levels rows stand for 2**levels each. The rest were the odd one out at some level,
    and keep the weight they had there, so that no point's share is lost.
    """

    def halve_block(job: tuple[Rows, np.random.Generator]) -> Rows:
        block, random = job
        advance(len(block) / len(rows) / levels)
        return block[halve(points[block], kernel, random)]

    rows = np.arange(len(points))
    odd_rows, odd_weights = [], []
    for level in range(levels):
        if len(rows) % 2:
            odd = random.integers(len(rows))
            odd_rows.append(rows[odd])
            odd_weights.append(2**level)
            rows = np.delete(rows, odd)
        # A block need not be larger than it takes for the last level to be a single one.
        width = min(FIRST_BLOCK << level, max(len(rows) / 4 ** (levels - 1 - level), TILE))
        blocks = [pairs.ravel() for pairs in np.array_split(rows.reshape(-1, 2), math.ceil(len(rows) / width))]
        rows = np.concatenate(list(in_threads(halve_block, list(zip(blocks, random.spawn(len(blocks)), strict=True)))))
    return np.r_[rows, np.array(odd_rows, np.intp)], np.r_[np.full(len(rows), 2.0**levels), odd_weights]
