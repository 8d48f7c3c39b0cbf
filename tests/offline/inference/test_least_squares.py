import numpy as np
import pytest
from scipy import stats

from offline.inference import least_squares
from offline.inference.intervals import joint_p
from offline.inference.least_squares import LeastSquares, solve

RANDOM = np.random.default_rng(0)
X, Y, WEIGHTS = RANDOM.normal(size=(300, 4)), RANDOM.normal(size=300), RANDOM.uniform(0.2, 3, 300)
STARTS = np.array([0, 1, 40, 90, 100, 220, 260, 300])


def plain(columns, rows=slice(None)):
    roots = np.sqrt(WEIGHTS[rows])
    return np.linalg.lstsq(X[rows][:, columns] * roots[:, None], Y[rows] * roots)[:2]


@pytest.mark.parametrize("numbers", [160, 1 << 20])
def test_against_refitting_without_each_cluster(monkeypatch, numbers):
    monkeypatch.setattr(least_squares, "BATCH_NUMBERS", numbers)
    monkeypatch.setattr(least_squares, "KEPT_NUMBERS", numbers)
    whole = LeastSquares.of(X, Y, STARTS, WEIGHTS)
    assert whole.covariance.shape == (4, 4)
    for fit, columns in ((whole, [0, 1, 2, 3]), (whole.subset([3, 0, 1]).subset([0, 2]), [3, 1])):
        coefficients, (squares,) = plain(columns)
        np.testing.assert_allclose(fit.coefficients, coefficients)
        variances = np.diag(np.linalg.inv(X[:, columns].T * WEIGHTS @ X[:, columns])) * squares / (300 - len(columns))
        np.testing.assert_allclose(fit.standard_errors**2, variances)
        owner = np.repeat(range(7), np.diff(STARTS))
        moves = np.array([coefficients - plain(columns, owner != one)[0] for one in range(7)])
        np.testing.assert_allclose(fit.covariance, moves.T @ moves)


def test_dependent_columns_and_ridge():
    fit = LeastSquares.of(np.column_stack([X[:, :2], X[:, 0] - X[:, 1], 0 * Y]), Y, weights=WEIGHTS)
    np.testing.assert_allclose(fit.coefficients, [*plain([0, 1])[0], 0, 0])
    assert np.isnan(fit.standard_errors).tolist() == [False, False, True, True]
    ridged = np.linalg.solve(X.T @ X + 5 * np.eye(4), X.T @ Y)
    np.testing.assert_allclose(solve(LeastSquares.of(X, Y).products, 5), ridged)


def test_the_joint_test_is_hotellings():
    sample = X[:12, :3] + 0.4
    mean, covariance = sample.mean(axis=0), np.cov(sample.T) / 12
    f = mean @ np.linalg.solve(covariance, mean) * (12 - 3) / (3 * 11)
    assert joint_p(mean, covariance, 9) == pytest.approx(stats.f(3, 9).sf(f))
    assert joint_p(mean[:1], covariance[:1, :1], 11) == pytest.approx(stats.ttest_1samp(sample[:, 0], 0).pvalue)
    assert joint_p([1, 1], np.ones((2, 2)), 9) == joint_p([1], [[0]], 9) == 1
