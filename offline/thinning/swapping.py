"""The swap refinement of kernel thinning (KT-SWAP), repeated for as long as it pays."""

from collections.abc import Callable

import numpy as np

from offline.thinning.kernels import Kernel, tiles
from offline.thinning.points import Floats, Rows

MAX_SWEEPS = 8
WORTHWHILE = 0.03  # the share of the squared MMD that a sweep must remove to earn another


def refine(
    pool: Floats, weights: Floats, start: Rows, size: int, kernel: Kernel, advance: Callable[[float], None]
) -> Rows:
    """Choose `size` distinct rows of `pool` whose MMD from the weighted pool is small.

    Fills `start` up to `size` greedily, then replaces each choice in turn by the best free row.
    """
    placed = kernel.place(pool)
    shares = weights / weights.sum()
    target = kernel.own_sums(placed, shares, lambda share: advance(share / 2))
    chosen = np.pad(start, (0, size - len(start)))
    taken = np.zeros(len(pool))
    taken[start] = np.inf
    # Adding a row changes size² MMD² by twice its excess, plus a constant.
    excess = kernel.sums(placed, placed[start], np.ones(len(start))) - size * target

    def take(row: int) -> None:
        taken[row] = np.inf
        np.add(excess, kernel.matrix(placed[row : row + 1], placed)[0], out=excess)

    for place in range(len(start), size):
        chosen[place] = row = int(np.argmin(excess - (place + 1 - size) * target + taken))
        take(row)

    for _ in range(MAX_SWEEPS):
        gain = 0.0
        for places in tiles(size, 32):
            for place, values in enumerate(kernel.matrix(placed[chosen[places]], placed), places.start):
                old, without = chosen[place], excess - values
                new = int(np.argmin(without + taken))
                if without[new] < without[old]:
                    gain += 2 * (without[old] - without[new]) / size**2
                    excess[:], taken[old], chosen[place] = without, 0, new
                    take(new)
            advance((places.stop - places.start) / size / MAX_SWEEPS / 2)
        if gain <= WORTHWHILE * abs(excess[chosen].mean() - shares @ excess) / size:
            break
    return chosen
