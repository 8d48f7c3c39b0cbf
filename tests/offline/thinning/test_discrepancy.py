import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from offline import mmd, thin
from offline.thinning import discrepancy
from stepcue.errors import StepcueError
from tests.offline.thinning.plain import KERNELS, normal, plain_mmd

SHAPES = {
    "normal": normal(900, 5),
    "far from the origin": normal(900, 5) + 1e9,
    "far from each other": normal(900, 5) + 1e8 * (np.arange(900) % 3)[:, None],
    "heavy tails": normal(900, 5) / normal(900, 1, seed=1) ** 3,
    "a repeated sentinel": np.r_[np.full((30, 5), 1e30), normal(870, 5)],
}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("shape", SHAPES)
def test_equals_the_definition(kernel, shape):
    points, rows = SHAPES[shape], np.arange(0, 900, 23)
    expected = plain_mmd(points, points[rows], 1.5, kernel)
    assert mmd(points, rows, kernel=kernel, bandwidth=1.5) == pytest.approx(expected, rel=1e-8)


def test_takes_other_points_and_the_median_bandwidth():
    points, others = normal(700, 3), normal(600, 3, seed=1) + 0.2
    assert mmd(points, others) == pytest.approx(plain_mmd(points, others, np.median(pdist(points))))


def test_the_median_ignores_duplicates():
    points = np.r_[np.zeros(90), np.full(10, 3.0)][:, None]
    assert mmd(points, [0]) == pytest.approx(plain_mmd(points, points[:1], 3))


def test_one_odd_point_among_many_equal_ones_sets_the_bandwidth():
    points = np.r_[np.zeros(4999), 1e-9]
    assert mmd(points, [0]) == pytest.approx(np.sqrt(2 - 2 * np.exp(-0.5)) / 5000, rel=1e-5)


@pytest.mark.parametrize(("dimensions", "kernel"), [(2, "gaussian"), (6, "matern"), (38, "gaussian")])
def test_the_estimate_is_close_to_the_exact_value(monkeypatch, dimensions, kernel):
    monkeypatch.setattr(discrepancy, "ALWAYS_EXACT", 4096)
    monkeypatch.setattr(discrepancy, "LANDMARKS", range(128, 256))
    points = normal(10_000, dimensions)
    rows = thin(points, kernel=kernel)
    estimate, exact = mmd(points, rows, kernel=kernel), mmd(points, rows, kernel=kernel, exact=True)
    assert estimate != exact
    assert estimate == pytest.approx(exact, rel=0.03)


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ([0, 10], "sample names row 10; expected rows from 0 to 9"),
        ([-1], "sample names row -1"),
        ([], "at least one row"),
        ([True] * 10, "sample is a mask"),
        (np.zeros((2, 3)), "sample has 3 columns; expected 2"),
        ([[0, np.nan]], "sample, row 0"),
        (pd.DataFrame({"b": [0.0], "a": [1.0]}), "sample has columns"),
    ],
)
def test_refuses_a_bad_sample(sample, message):
    with pytest.raises(StepcueError, match=message):
        mmd(pd.DataFrame(normal(10, 2), columns=["a", "b"]), sample)
