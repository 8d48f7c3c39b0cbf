"""The swap refinement of kernel thinning (KT-SWAP), repeated and annealed.

One greedy sweep stops where no single swap helps. Early sweeps here also take swaps that do a little harm, which
later ones more than make up for.
"""

from collections.abc import Callable, Sequence

import numpy as np

from offline.thinning.kernels import Kernel, tiles
from offline.thinning.points import Floats, Rows

# For each sweep, the harm that a swap may do, in units of MMD² / size.
COOLING = (16.0, 10.0, 6.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.0, 0.0)


def refine(
    pool: Floats,
    weights: Floats,
    start: Rows,
    size: int,
    cooling: Sequence[float],
    kernel: Kernel,
    advance: Callable[[float], None],
) -> Rows:
    """Choose `size` distinct rows of `pool` whose MMD from the weighted pool is small.

    Fills `start` up to `size` greedily. Each sweep then replaces each choice in turn by the best free row.
    """
    placed = kernel.place(pool)
    shares = weights / weights.sum()
    target = kernel.own_sums(placed, shares, lambda share: advance(share / 2))
    chosen = np.pad(start, (0, size - len(start)))
    taken = np.zeros(len(pool))
    taken[start] = np.inf
    # Adding a row changes size² MMD² by twice its excess, plus a constant.
    excess = kernel.sums(placed, placed[start], np.ones(len(start))) - size * target

    def take(place: int, row: int) -> None:
        chosen[place], taken[row] = row, np.inf
        np.add(excess, kernel.matrix(placed[row : row + 1], placed)[0], out=excess)

    for place in range(len(start), size):
        take(place, int((excess + (size - place - 1) * target + taken).argmin()))

    for heat in cooling:
        squared_mmd = abs(excess[chosen].mean() - shares @ excess) / size
        slack = heat * squared_mmd * size / 2
        for places in tiles(size, 32):
            for place, values in enumerate(kernel.matrix(placed[chosen[places]], placed), places.start):
                old, without = chosen[place], excess - values
                new = int((without + taken).argmin())
                if without[new] < without[old] + slack:
                    excess[:], taken[old] = without, 0
                    take(place, new)
            advance((places.stop - places.start) / size / len(cooling) / 2)
    return chosen
