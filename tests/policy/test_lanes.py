"""Every word of the lanes language gives, in each lane, what NumPy gives."""

import math

import numba
import numpy as np
import pytest

from policy.lanes import WIDTH, batches, gather, lanes, where


def words(a, b, where=where, math=math, min=min, max=max):
    c = 1.0 * a
    c += b
    c -= 2
    c *= a
    c /= b
    arithmetic = (a + b, a - b, a * b, a / b, -a, 2 - a, a / 4.0, c)
    comparisons = (a < b, a <= b, a > b, a >= b, a == b, a != b, a <= 1, 1.0 != a)  # noqa: SIM300
    choices = (where(a < b, a, 7.0), where(a != a, 1.0, b), min(a, b), max(a, b), max(a, 0.0), abs(a))
    return arithmetic + comparisons + choices + (math.sqrt(b), math.floor(a), math.exp(a), math.log(b))


def test_every_word():
    def in_lanes(a, b, out):
        x, y, column = lanes(a)[0], lanes(b)[0], lanes(out)
        for index, value in enumerate(compiled_words(x, y, where, math, min, max)):
            column[index] = value

    compiled_words = numba.njit(words)
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 3, WIDTH), rng.uniform(0.1, 5, WIDTH)
    a[:4] = b[0], 1, np.nan, -0.5
    expected = np.array(words(a, b, np.where, np, np.fmin, np.fmax), dtype=float)
    found = np.empty_like(expected)
    numba.njit(in_lanes)(a, b, found)
    np.testing.assert_allclose(found, expected, rtol=1e-14)


def test_gathering_and_storing():
    @numba.njit
    def fill(table, indexes, out):
        lanes(out)[0] = gather(table, 3, lanes(indexes)[0])
        lanes(out)[1] = 5

    table, indexes = np.arange(200.0).reshape(20, 10) ** 2, np.random.default_rng(0).permutation(WIDTH) * 2.0
    [out] = batches(1, 3)
    fill(table, indexes, out)
    np.testing.assert_array_equal(out, [(indexes + 3) ** 2, np.full(WIDTH, 5), np.zeros(WIDTH)])
    assert out.ctypes.data % 64 == 0


def test_the_sum_over_lanes():
    values = np.random.default_rng(0).normal(size=WIDTH)
    assert numba.njit(lambda array: sum(lanes(array)[0]))(values) == pytest.approx(math.fsum(values), abs=1e-13)


def test_any_lane():
    @numba.njit
    def holds(values):
        return any(lanes(values)[0] > 0.0)

    assert all(map(holds, np.eye(WIDTH)))
    assert not holds(np.zeros(WIDTH))
    assert not holds(np.full(WIDTH, np.nan))
