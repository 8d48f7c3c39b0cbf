"""Kernel halving (Dwivedi and Mackey, "Kernel Thinning").

Give each point a sign so that ψ = Σ signᵢ k(xᵢ, ·) stays small. Either half then stands for the whole.
"""

import math

import numpy as np
from numpy.typing import NDArray

from offline.thinning.kernels import Kernel, tiles
from offline.thinning.points import Floats
from policy.compiling import compiled

FAILURE_PROBABILITY = 0.5  # the paper's δ
SWEEPS = 2


def halve(points: Floats, kernel: Kernel, random: np.random.Generator) -> NDArray[np.bool_]:
    """Mark half of an even number of points. Each is marked with probability ½, so errors cancel across calls."""
    placed = kernel.place(points)
    signs = np.zeros(len(points), np.float32)
    log_factor = 2 * math.log(2 * len(points) / FAILURE_PROBABILITY)
    variance = 0.0
    for tile in tiles(len(points)):
        psi = kernel.sums(placed[tile], placed[: tile.start], signs).astype(kernel.precision)
        gram = kernel.matrix(placed[tile], placed[tile])
        variance = walk(gram, psi, signs[tile], random.random(len(psi) // 2), variance, log_factor)
        exchange(gram, psi, signs[tile], SWEEPS)
    return signs > 0 if random.random() < 0.5 else signs < 0


@compiled
def walk(gram: Floats, psi: Floats, signs: Floats, uniforms: Floats, variance: float, log_factor: float) -> float:
    """The self-balancing walk: give each pair opposite signs, leaning to those that shrink ψ.

    `psi` holds ψ at these points and is kept up to date. Takes and returns σ², ψ's sub-Gaussian variance.
    """
    for pair in range(len(uniforms)):
        x, y = 2 * pair, 2 * pair + 1
        b2 = max(2.0 - 2.0 * gram[x, y], 1e-12)  # ‖k(x, ·) − k(y, ·)‖²
        threshold = max(math.sqrt(b2 * variance * log_factor), b2)
        variance += b2 * max(1 + (b2 - 2 * threshold) * variance / threshold**2, 0.0)
        signs[x] = 1 if uniforms[pair] < (1 - (psi[x] - psi[y]) / threshold) / 2 else -1
        signs[y] = -signs[x]
        _add_difference(psi, signs[x], gram[x], gram[y])
    return variance


@compiled
def exchange(gram: Floats, psi: Floats, signs: Floats, sweeps: int) -> None:
    """Let each point of one half trade places with the point of the other that shrinks ‖ψ‖ most, if any does."""
    barred = np.empty_like(psi)
    for y in range(len(psi)):
        barred[y] = np.inf if signs[y] > 0 else 0
    for _ in range(sweeps):
        for x in range(len(psi)):
            if signs[x] < 0:
                continue
            # The trade adds 4 (2 − 2 k(x, y) + ψ(y) − ψ(x)) to ‖ψ‖².
            best, least = x, psi[x] - np.float32(2)
            for y in range(len(psi)):
                cost = psi[y] - np.float32(2) * gram[x, y] + barred[y]
                if cost < least:
                    best, least = y, cost
            if best != x:
                signs[x], signs[best] = -1, 1
                barred[x], barred[best] = 0, np.inf
                _add_difference(psi, np.float32(2), gram[best], gram[x])


@compiled
def _add_difference(psi: Floats, factor: np.float32, plus: Floats, minus: Floats) -> None:
    for i in range(len(psi)):
        psi[i] += factor * (plus[i] - minus[i])
