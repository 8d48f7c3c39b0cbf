import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from threadpoolctl import threadpool_limits

from offline import mmd, thin
from offline.thinning import selection
from stepcue.errors import StepcueError
from tests.offline.thinning.plain import KERNELS, gram, normal, plain_mmd, random_mmd


@given(
    arrays(float, st.tuples(st.integers(1, 70), st.integers(1, 3)), elements=st.floats(-1e60, 1e60)),
    st.sampled_from(list(KERNELS)),
    st.none() | st.floats(1e-70, 1e70),
    st.data(),
)
def test_any_points_give_distinct_rows(points, kernel, bandwidth, data):
    size = data.draw(st.integers(1, len(points)))
    rows = thin(points, size, kernel=kernel, bandwidth=bandwidth)
    assert len(rows) == size
    assert (np.diff(np.r_[-1, rows, len(points)]) > 0).all()
    assert 0 <= mmd(points, rows, kernel=kernel, bandwidth=bandwidth) <= 2**0.5


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("size", "expected"), [(None, 31), (7, 7), (333, 333), (900, 900)])
def test_any_size_beats_a_random_choice(kernel, size, expected):
    points = normal(1001, 3)
    rows = thin(points, size, kernel=kernel, bandwidth=2)
    assert len(set(rows)) == expected
    assert plain_mmd(points, points[rows], 2, kernel) < random_mmd(points, expected, 2, kernel) / 2


def test_a_single_point_is_the_best_one():
    points = normal(500, 2)
    assert thin(points, 1, bandwidth=1).tolist() == [gram(points, points, 1).mean(axis=0).argmax()]


@pytest.mark.parametrize("size", [101, 457, 1499, 1500])
def test_a_large_size_is_chosen_in_parts(monkeypatch, size):
    monkeypatch.setattr(selection, "LARGEST_PART", 100)
    points = np.sort(normal(1500, 2), axis=0)
    rows = thin(points, size, bandwidth=1)
    assert len(set(rows)) == size
    assert plain_mmd(points, points[rows], 1) <= random_mmd(points, size, 1)


@pytest.mark.parametrize(("dimensions", "modes"), [(2, 1), (4, 1), (2, 4)])
def test_the_mmd_falls_faster_than_by_standard_thinning(dimensions, modes):
    counts, errors = [64, 512, 8192], []
    for count in counts:
        points = normal(count, dimensions) + 5 * np.random.default_rng(1).integers(modes, size=(count, 1))
        errors.append(mmd(points, thin(points)))
    assert np.polyfit(np.log(counts), np.log(errors), 1)[0] < -0.4


@pytest.mark.parametrize("dimensions", [38, 100])
def test_it_helps_in_many_dimensions(dimensions):
    points = normal(4096, dimensions)
    assert mmd(points, thin(points)) < 0.65 * mmd(points, np.arange(63, 4096, 64))


def test_every_row_counts_whatever_their_number():
    points = np.r_[normal(4096, 2), normal(4095, 2, seed=1) + 50]
    assert (thin(points, 90) >= 4096).sum() == 45


@pytest.mark.parametrize(
    "spoil",
    [
        lambda points: points + 1e10,
        lambda points: np.c_[points, np.full(len(points), 1e12)],
        lambda points: np.r_[points, [[1e30, -1e30]]],
        lambda points: points + 1e6 * (np.arange(len(points)) % 2)[:, None],
        lambda points: np.repeat(points[:400], 3, axis=0),
        lambda points: points.astype(np.float32),
    ],
    ids=["far from the origin", "constant column", "outlier", "distant clusters", "duplicates", "float32"],
)
def test_awkward_points_are_thinned_as_well(spoil):
    points = spoil(normal(1200, 2))
    assert plain_mmd(points, points[thin(points, 60, bandwidth=2)], 2) < random_mmd(points, 60, 2) / 8


def test_duplicates_are_kept_in_proportion():
    values = np.repeat([0, 1, 5], [7000, 2000, 1000])
    assert np.bincount(values[thin(values, 10)]).tolist() == [7, 2, 0, 0, 0, 1]
    assert len(set(thin(np.ones((5000, 2))))) == 70


def test_the_seed_alone_decides(monkeypatch):
    points = normal(12_000, 20)
    rows = thin(points, seed=3)
    for threads in 1, 5:
        with monkeypatch.context() as patch, threadpool_limits(threads):
            patch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
            assert (thin(pd.DataFrame(points), seed=3) == rows).all()
    assert (thin(points, seed=4) != rows).any()


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[0, 1], [2, np.nan]], {}, r"row 1 \(from 0\): column 1 is nan"),
        (pd.DataFrame({"a": [1, 2], "b": [np.inf, 0]}), {}, "row 0 .* column b is inf"),
        (pd.DataFrame({"a": [1, 2], "b": pd.array([1, None])}), {}, "missing|column b is nan"),
        (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), {}, "real numbers"),
        (np.ma.masked_equal([1.0, 2.0], 2), {}, "column 0 is nan"),
        (np.ma.masked_equal(np.float32([1, 2]), 2), {}, "column 0 is nan"),
        ([1j, 2], {}, "real numbers"),
        ([[1, 2], [3]], {}, "real numbers"),
        ([1e200, 0], {}, "within"),
        (np.zeros((0, 2)), {}, "at least one row"),
        (np.zeros((3, 0)), {}, "one column"),
        (np.zeros((2, 2, 2)), {}, "shape"),
        ([1, 2], {"size": 0}, "size is 0; expected a whole number from 1 to 2"),
        ([1, 2], {"size": 3}, "size is 3"),
        ([1, 2], {"size": 1.5}, "size is 1.5"),
        ([1, 2], {"kernel": "box"}, "expected one of gaussian, matern, imq"),
        ([1, 2], {"bandwidth": 0}, "bandwidth is 0"),
        ([1, 2], {"bandwidth": np.nan}, "bandwidth is nan"),
        ([1, 2], {"seed": -1}, "seed is -1"),
    ],
)
def test_refuses_bad_input(points, options, message):
    with pytest.raises(StepcueError, match=message):
        thin(points, **options)


def test_a_bandwidth_far_wider_than_the_points_still_tells_them_apart():
    points = normal(1200, 2)
    assert plain_mmd(points, points[thin(points, 60, bandwidth=1e4)], 1e4) < random_mmd(points, 60, 1e4) / 8
