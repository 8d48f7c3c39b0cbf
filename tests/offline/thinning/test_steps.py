"""Halving, Compress and the swap, each against its definition."""

import numpy as np
import pytest

from offline.thinning.compression import compress
from offline.thinning.halving import exchange, halve, walk
from offline.thinning.kernels import Kernel
from offline.thinning.swapping import refine
from tests.offline.thinning.plain import gram, normal, plain_mmd, random_mmd


def gaussian(points):
    return Kernel.for_points(points, "gaussian", 1.0)


def ignore(share):
    pass


def test_the_walk_is_the_papers_algorithm():
    points, uniforms, log_factor = normal(200, 2), np.random.default_rng(1).random(100), 9.0
    k = gram(points, points, 1)
    first, second, variance = [], [], 0.0
    for pair, uniform in enumerate(uniforms):
        x, y = 2 * pair, 2 * pair + 1
        b2 = k[x, x] + k[y, y] - 2 * k[x, y]
        a = max(np.sqrt(b2 * variance * log_factor), b2)
        variance += b2 * max(1 + (b2 - 2 * a) * variance / a**2, 0)
        alpha = (k[x] - k[y])[second].sum() - (k[x] - k[y])[first].sum()
        x, y = (y, x) if uniform < (1 - alpha / a) / 2 else (x, y)
        first.append(x)
        second.append(y)

    psi, signs = np.zeros((2, 200), np.float32)
    assert walk(k.astype(np.float32), psi, signs, uniforms, 0.0, log_factor) == pytest.approx(variance, rel=1e-5)
    assert np.flatnonzero(signs > 0).tolist() == second
    assert psi == pytest.approx(k @ signs, abs=1e-4)


def test_exchanging_ends_where_no_trade_helps():
    points = normal(40, 3)
    k, signs = gram(points, points, 1), np.tile(np.float32([1, -1]), 20)
    exchange(k.astype(np.float32), (k @ signs).astype(np.float32), signs, 50)
    assert signs.sum() == 0
    for x in np.flatnonzero(signs > 0):
        for y in np.flatnonzero(signs < 0):
            traded = signs.copy()
            traded[[x, y]] *= -1
            assert traded @ k @ traded > signs @ k @ signs - 1e-4


def test_a_half_is_far_better_than_a_random_one():
    points = normal(1500, 2)
    half = halve(points, gaussian(points), np.random.default_rng(0))
    assert half.sum() == 750
    assert plain_mmd(points, points[half], 1) < random_mmd(points, 750, 1) / 10


def test_halving_favours_no_point():
    points, random = np.r_[normal(9, 2), [[8, 8]]], np.random.default_rng(0)
    kernel = gaussian(points)
    assert np.mean([halve(points, kernel, random) for _ in range(1000)], axis=0) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("count", [1, 7, 1023, 3001])
def test_compressing_loses_no_weight(count):
    points = normal(count, 2)
    levels = min(3, count.bit_length() - 1)
    rows, weights = compress(points, levels, gaussian(points), np.random.default_rng(0), ignore)
    assert len(set(rows)) == len(rows)
    assert weights.sum() == count
    assert (weights[: count >> levels] == 2**levels).all()


def test_refining_ends_where_no_swap_helps():
    pool, weights = normal(60, 2), np.random.default_rng(0).integers(1, 4, 60)
    chosen = refine(pool, weights, np.array([0, 1]), 5, [4, 1, *[0] * 10], gaussian(pool), ignore)
    whole = np.repeat(pool, weights, axis=0)
    reached = plain_mmd(whole, pool[chosen], 1)
    for place in range(5):
        for row in set(range(60)) - set(chosen):
            assert plain_mmd(whole, pool[[*np.delete(chosen, place), row]], 1) > reached - 1e-6
