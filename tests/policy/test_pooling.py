import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag

from policy import Observations, Sampler, revise_study
from policy.pooling import estimate_population, pooled_posteriors
from tests import plain


@pytest.fixture(scope="module")
def sampler(study):
    return Sampler(revise_study(study, policy={"pooling": True}))


def cohort(sampler, rng, sizes, spread=0.0):
    """Observations of people whose effect intercepts differ with SD `spread`, and each one's regressors and reward."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    size = len(owner)
    columns = [(0, 42), (1, 6), (0, 3), (0, 400), (0, 15000), (0, 1200), (-5, 30)]
    sources = np.column_stack([rng.integers(*limits, size=size) for limits in columns])
    action = rng.integers(2, size=size)
    f = sampler.features.compute(sources)[:, sampler.settings.terms]
    f[:, :4] *= action[:, None] - 0.5
    own = spread * rng.normal(size=len(sizes))[owner] * f[:, 0]
    reward = f @ sampler.prior[sampler.means] + own + rng.normal(size=size) * 7.35**0.5
    return Observations(owner, np.zeros(size), sources, action, np.full(size, 0.5), np.exp(reward) - 0.5), f, reward


def unpack(sampler, posterior):
    lower = np.zeros((12, 12))
    lower[np.tril_indices(12)] = np.delete(posterior[: len(sampler.prior)], sampler.means)
    return posterior[sampler.means], lower + np.tril(lower, -1).T


@given(seed=st.integers(0, 1000), sizes=st.lists(st.integers(0, 12), min_size=1, max_size=35))
def test_posteriors_equal_a_brute_force_joint_gaussian(sampler, seed, sizes):
    rng = np.random.default_rng(seed)
    observations, f, reward = cohort(sampler, rng, sizes)
    variances = rng.uniform(0.001, 0.5, 12)
    statistics = sampler.statistics(len(sizes), observations)
    posteriors = pooled_posteriors(sampler, estimate_population(sampler, statistics, variances), statistics)

    design = block_diag(*(f[observations.owner == who] for who in range(len(sizes))))
    prior = np.tile(sampler.prior[sampler.means], len(sizes)), np.diag(sampler.prior[sampler.variances])
    mean, cov = plain.joint_posterior(*prior, np.diag(variances), design, reward, 7.35)
    for who, posterior in enumerate(posteriors):
        own = slice(12 * who, 12 * who + 12)
        found = unpack(sampler, posterior)
        np.testing.assert_allclose(found[0], mean[own], rtol=0, atol=1e-8)
        np.testing.assert_allclose(found[1], cov[own, own], rtol=0, atol=1e-8)


@given(seed=st.integers(0, 1000))
def test_a_term_that_has_been_zero_for_everybody_gets_the_spread_of_its_group(sampler, seed):
    rng, unused = np.random.default_rng(seed), [2, 6]  # one of the effect's four terms, and one of the baseline's
    f = rng.normal(scale=0.5, size=(91, 5, 12))
    f[..., unused] = 0
    products = np.concatenate([rng.normal(size=(91, 5, 1)), f], axis=2).mT @ f
    statistics = np.column_stack([*(products[:, : term + 2, term] for term in range(12)), np.full(91, 5)])
    variances = estimate_population(sampler, statistics)[-12:]
    np.testing.assert_allclose(variances[unused], [np.median(variances[:4]), np.median(variances[4:])], rtol=0.5)


@pytest.mark.parametrize("spread", [0.0, 0.5, 1.0])
def test_a_large_cohort_recovers_the_spread_between_people(sampler, spread):
    observations, *_ = cohort(sampler, np.random.default_rng(1), [200] * 1500, spread)
    variances = estimate_population(sampler, sampler.statistics(1500, observations))[-12:]
    assert variances[0] == pytest.approx(spread**2, rel=0.15, abs=0.02)
    assert variances[1:].max() < 0.04


@pytest.mark.parametrize("sizes", [[], [0], [1], [200], [3, 0, 1], [200, 200]])
def test_a_tiny_cohort_gives_a_proper_posterior_near_the_truth(sampler, sizes):
    observations, *_ = cohort(sampler, np.random.default_rng(2), np.array(sizes, dtype=int))
    population = estimate_population(sampler, sampler.statistics(len(sizes), observations))
    mean, cov = unpack(sampler, pooled_posteriors(sampler, population, np.zeros(len(sampler.prior) + 1))[0])
    assert np.linalg.eigvalsh(cov).min() > 0
    assert np.diag(cov).max() < 0.3
    assert np.abs(mean - sampler.prior[sampler.means]).max() < 0.5


@pytest.mark.parametrize("wild_context", [False, True])
@pytest.mark.parametrize(
    ("people", "points", "own_points"), [(10, 100, 100), (37, 15, 15), (37, 200, 200), (91, 15, 200)]
)
def test_one_absurd_phone_cannot_swing_the_cohort(sampler, people, points, own_points, wild_context):
    rng = np.random.default_rng(3)
    honest = sampler.statistics(people, cohort(sampler, rng, [points] * people)[0])
    absurd = cohort(sampler, rng, [own_points])[0]
    absurd = absurd._replace(outcome=20_000 * absurd.action)
    if wild_context:
        absurd.sources[:, 4:] = 200_000, 20_000, -90
    everyone = np.vstack([honest, sampler.statistics(1, absurd)])

    before, after = estimate_population(sampler, honest), estimate_population(sampler, everyone)
    (mean, sd), (moved, _) = sampler.effect(before), sampler.effect(after)
    assert np.abs((moved - mean) / sd).max() < 0.5
    assert (after[-12:] / before[-12:]).max() < 2
    unguarded, _ = sampler.effect(estimate_population(sampler, everyone, before[-12:]))
    assert np.abs((unguarded - mean) / sd).max() > 2 * np.abs((moved - mean) / sd).max()


def test_a_newcomer_starts_from_what_the_cohort_has_taught(sampler):
    observations, *_ = cohort(sampler, np.random.default_rng(4), [200] * 60)
    helped = observations._replace(outcome=(observations.outcome + 0.5) * np.exp(observations.action - 0.5) - 0.5)
    population = estimate_population(sampler, sampler.statistics(60, helped))
    mean, sd = sampler.effect(pooled_posteriors(sampler, population, np.zeros(len(sampler.prior) + 1)))
    assert mean[0, 0] == pytest.approx(0.1876 + 1, abs=0.15)
    assert sd[0, 0] < 0.2
