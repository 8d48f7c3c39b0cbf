import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from offline.counterfactual import distances, dr_nn, low_rank, lowrank, neighbours, time_nn, user_nn
from offline.counterfactual.baselines import FOLDS, GrandMean, ParticipantMean, regression
from offline.counterfactual.panel import Panel
from stepcue.errors import StepcueError
from tests.offline.counterfactual import loops

NEIGHBOURS = [(user_nn, 1), (time_nn, 1), (dr_nn, 2)]
EVERY = [(user_nn, (2,)), (time_nn, (2,)), (dr_nn, (3, 3)), (low_rank, (2,))]
CLASSES = [neighbours.UserNeighbours, neighbours.TimeNeighbours, neighbours.DoublyRobustNeighbours]


def panel(seed, shape=(9, 11), density=0.65):
    random = np.random.default_rng(seed)
    observed = random.random(shape) < density
    observed[0, :2] = True
    return random.normal(size=shape), observed, random.uniform(0.1, 0.9, shape)


@pytest.mark.parametrize(("estimator", "count"), NEIGHBOURS)
@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(1, 8), st.integers(2, 8)),
    density=st.sampled_from([0.3, 0.6, 0.8, 1]),
    thresholds=st.tuples(*[st.sampled_from([0, 1, 2, 4, np.inf])] * 2),
    kind=st.sampled_from(["plain", "weighted", "tied"]),
)
def test_neighbours_equal_a_loop(estimator, count, seed, shape, density, thresholds, kind):
    outcome, observed, propensity = panel(seed, shape, density)
    if kind == "tied":  # whole numbers put many distances exactly on the threshold
        outcome = np.rint(outcome).astype(int)
    weights = propensity if kind == "weighted" else np.ones(shape)
    fit = estimator(outcome, observed, *thresholds[:count], propensity=propensity if kind == "weighted" else None)
    estimate, found = getattr(loops, estimator.__name__)(outcome, observed, weights, *thresholds[:count])
    assert_array_equal(fit.neighbours, found)
    assert_allclose(fit.estimate, estimate, rtol=0, atol=1e-10)


@pytest.mark.parametrize("rank", [0, 1, 3])
def test_low_rank_equals_a_loop(rank, monkeypatch):
    monkeypatch.setattr(lowrank, "MAX_SWEEPS", 4)
    monkeypatch.setattr(lowrank, "TOLERANCE", 0)
    outcome, observed, _ = panel(rank)
    random = np.random.default_rng(1)
    users, times = (random.normal(size=(size, rank + 1)) for size in outcome.shape)
    start = lowrank._Factors(*(lowrank._exactly(side[:, 0], side[:, 1:]) for side in (users, times)), 0.2)
    monkeypatch.setattr(lowrank, "_start", lambda *_: start)
    centre, scale = outcome[observed].mean(), outcome[observed].std()
    mean, variance, noise = loops.low_rank((outcome - centre) / scale, observed, users, times, 0.2, sweeps=4)
    fit = low_rank(outcome, observed, rank)
    assert_allclose(fit.estimate, centre + scale * mean, rtol=0, atol=1e-10)
    assert_allclose(fit.variance, variance / noise, rtol=0, atol=1e-10)


def test_low_rank_finds_weak_factors_beside_large_levels():
    random = np.random.default_rng(0)
    users, times = random.uniform(-0.5, 0.5, (2, 80, 3))
    truth = 20 * users[:, :1] + 10 * times[:, 0] + users[:, 1:] @ times[:, 1:].T
    observed = random.random(truth.shape) < 0.3
    fit = low_rank(truth + random.normal(0, 0.01, truth.shape), observed, 2)
    assert np.sqrt(np.mean((fit.estimate - truth) ** 2)) < 0.01


def test_baselines_equal_a_loop():
    outcome, observed, _ = panel(0, density=0.25)
    one = Panel.of(outcome, observed)
    others, _ = loops.fill(outcome, observed, lambda i, t: [])
    own, count = loops.fill(
        outcome, observed, lambda i, t: [outcome[i, s] for s in np.flatnonzero(observed[i]) if s != t]
    )
    assert (count == 0).any()
    assert_allclose(GrandMean(one).fit(()).estimate, others, rtol=0, atol=1e-10)
    assert_allclose(ParticipantMean(one).fit(()).estimate, own, rtol=0, atol=1e-10)


def test_regression_is_fitted_on_other_folds():
    outcome, observed, _ = panel(0)
    random = np.random.default_rng(1)
    context = np.dstack([np.ones(outcome.shape), random.normal(size=(*outcome.shape, 2))]).astype(np.float32)
    folds = random.integers(FOLDS, size=outcome.shape)
    prediction = regression(Panel.of(outcome, observed), context, folds)
    for cell in np.ndindex(outcome.shape):
        used = observed & (folds != folds[cell])
        ridge = np.eye(3)[1:]
        coefficients = np.linalg.lstsq(np.vstack([context[used], ridge]), np.r_[outcome[used], 0, 0])[0]
        assert prediction[cell] == pytest.approx(context[cell] @ coefficients, abs=1e-10)


@pytest.mark.parametrize(("estimator", "setting"), EVERY[:3])
def test_a_cell_is_never_its_own_neighbour(estimator, setting):
    outcome, observed, propensity = panel(3)
    before = estimator(outcome, observed, *setting, propensity=propensity)
    for cell in zip(*np.nonzero(observed), strict=True):
        changed = outcome.copy()
        changed[cell] += 100
        after = estimator(changed, observed, *setting, propensity=propensity)
        assert after.neighbours[cell] == before.neighbours[cell]
        assert after.estimate[cell] == pytest.approx(before.estimate[cell], abs=1e-10)


@pytest.mark.parametrize(("estimator", "setting"), EVERY)
def test_masked_values_and_the_type_of_the_input_never_matter(estimator, setting):
    outcome, observed, _ = panel(4)
    outcome = np.rint(np.abs(outcome) * 2)
    expected = estimator(outcome, observed, *setting).estimate
    hidden = [np.where(observed, outcome, junk) for junk in (np.nan, np.inf, 1e300)]
    for same in (*hidden, outcome.astype(int), outcome.astype(np.uint8), np.asfortranarray(outcome), outcome.tolist()):
        assert_array_equal(estimator(same, observed.astype(int), *setting).estimate, expected)


@pytest.mark.parametrize(("estimator", "setting"), EVERY[:3])
def test_outcomes_far_from_zero_keep_their_neighbours(estimator, setting):
    outcome, observed, _ = panel(5)
    assert_array_equal(
        estimator(outcome + 1e9, observed, *setting).neighbours, estimator(outcome, observed, *setting).neighbours
    )


def test_a_cap_keeps_the_nearest_across_blocks(monkeypatch):
    monkeypatch.setattr(neighbours, "MAX_NEIGHBOURS", 3)
    monkeypatch.setattr(distances, "BLOCK_PAIRS", 20)
    outcome, _, _ = panel(6)
    observed = np.ones(outcome.shape, bool)
    observed[4, 0] = False
    nearest = np.argsort(((outcome[:, 1:] - outcome[4, 1:]) ** 2).mean(axis=1))[1:4]
    assert user_nn(outcome, observed, np.inf).estimate[4, 0] == pytest.approx(outcome[nearest, 0].mean())
    assert dr_nn(outcome, observed, np.inf, np.inf).neighbours[4, 0] == 9


@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize("adjusted", [0, 1])
def test_the_shortcuts_that_tuning_takes_change_nothing(kind, adjusted):
    outcome, observed, propensity = panel(7)
    rows, thresholds = np.array([1, 4, 5]), (2.0,) * (len(kind.parameters) - 1)
    whole = kind(Panel.of(outcome, observed, propensity if adjusted else None)).fit((*thresholds, 1))
    part = kind(Panel.of(outcome, observed, propensity), rows).fit((*thresholds, adjusted), ~observed[rows])
    assert_allclose(part.estimate[~observed[rows]], whole.estimate[rows][~observed[rows]], rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: user_nn([1, 2], [1, 1], 1), "expected a participant × time matrix"),
        (lambda: user_nn([[1, 2]], [[1]], 1), r"observed has shape \(1, 1\)"),
        (lambda: user_nn([[1, 2]], [[1, 2]], 1), r"observed\[0, 1\] is 2"),
        (lambda: user_nn([[1, np.nan]], [[1, 1]], 1), r"outcome\[0, 1\] is nan"),
        (lambda: user_nn([["a", "b"]], [[1, 1]], 1), "outcome must hold numbers"),
        (lambda: user_nn([[1, 2]], [[1, 0]], 1), "fewer than two"),
        (lambda: time_nn([[1, 2]], [[1, 1]], np.nan), "threshold is nan"),
        (lambda: dr_nn([[1, 2]], [[1, 1]], 1, 1, propensity=0), r"propensity\[0, 0\] is 0"),
        (lambda: low_rank([[1, 2]], [[1, 1]], 2), "rank is 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(StepcueError, match=message):
        call()
