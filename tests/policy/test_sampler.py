import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from policy import Observations, Sampler, parse_study, revise_study
from policy.normal import normal_cdf
from tests import plain

ONE_TERM_EACH = """
name = "tiny"
slots_per_day = 1
outcome = { range = [-10, 10] }
prior.baseline.intercept = { mean = 0, variance = 1 }
prior.effect.intercept = { mean = 0, variance = 1 }
policy = { noise_variance = 2, clip = [0.01, 0.99], action_centering = false }
"""


def run(study, rows):
    """One participant's probabilities, deciding by day and learning by night as the service does."""
    sampler, slots = Sampler(study), study.slots_per_day
    rows = rows.assign(time=rows.day * slots + rows.slot - 1)
    posterior, found = sampler.prior, []
    for day in range(rows.day.max() + 1):
        seen = []
        for point in rows[rows.day == day].to_dict("records"):
            sources = sampler.encode(day, point["slot"], {k: v for k, v in point.items() if not pd.isna(v)})
            dosage = rows.action[rows.time.between(point["time"] - sampler.settings.window, point["time"] - 1)].sum()
            found.append(sampler.probability(posterior, point["slot"] - 1, sources, dosage) * point["available"])
            if point["available"] and not pd.isna(point["outcome"]):
                seen.append((0, point["time"], sources, point["action"], found[-1], point["outcome"]))
        observations = Observations(*(list(zip(*seen, strict=True)) or [[]] * 6))
        [posterior] = sampler.learn([posterior], [day * slots], [(day + 1) * slots], observations)
    return np.array(found)


def test_reference_trace_is_reproduced(data, study):
    trace = pd.read_csv(data / "policy_trace.csv")
    dosage = {"window": 10, "target": 4, "strength": 0.1}
    study = revise_study(study, policy={"gamma": 0.97, "noise_variance": 2, "dosage": dosage})
    np.testing.assert_allclose(run(study, trace), trace.probability, rtol=0, atol=1e-9)
    np.testing.assert_allclose(plain.probabilities(study, trace), trace.probability, rtol=0, atol=1e-9)


def test_one_observation_by_hand():
    # F = [1, 1], so the gain is 1/4 for both terms: the effect has mean 4/4 and variance 1 − 1/4.
    sampler = Sampler(parse_study(ONE_TERM_EACH))
    posteriors = sampler.learn([sampler.prior], [0], [1], Observations([0], [0], [[0, 1]], [1], [0.5], [4]))
    mean, sd = sampler.effect(posteriors)
    assert (mean.item(), sd.item() ** 2) == pytest.approx((1, 0.75))
    assert sampler.probability(posteriors[0], 0, [1, 1], 0) == pytest.approx(norm.cdf(1 / np.sqrt(0.75)), abs=1e-12)


@given(
    seed=st.integers(0, 1000),
    gamma=st.sampled_from([0.0, 0.5, 0.97, 1.0]),
    centering=st.booleans(),
    slots=st.integers(1, 6),
    window=st.integers(1, 12),
)
def test_matches_plain_numpy(study, seed, gamma, centering, slots, window):
    dosage = {"window": window, "target": window // 3, "strength": 0.2}
    policy = {
        "gamma": gamma,
        "action_centering": centering,
        "dosage": dosage,
        "noise_variance": 1,
        "clip": (0.01, 0.99),
    }
    study = revise_study(study, slots_per_day=slots, policy=policy)
    rows = plain.random_rows(np.random.default_rng(seed), days=4, slots=slots)
    np.testing.assert_allclose(run(study, rows), plain.probabilities(study, rows), rtol=0, atol=1e-10)


def test_a_batch_learns_as_each_participant_would_alone(study):
    sampler = Sampler(revise_study(study, policy={"gamma": 0.9}))
    sources = [sampler.encode(0, slot, {"temperature": 7 * slot}) for slot in (1, 2, 3)]
    points = list(zip([0, 1, 2], sources, [1, 0, 1], [0.5, 0.4, 0.3], [10, 200, 3000], strict=True))
    together = sampler.learn([sampler.prior] * 3, [0] * 3, [5] * 3, Observations([2, 0, 2], *zip(*points, strict=True)))
    alone = sampler.learn([sampler.prior], [0], [5], Observations([0, 0], *zip(*points[::2], strict=True)))
    np.testing.assert_array_equal(together[2], alone[0])
    np.testing.assert_allclose(together[1], sampler.prior)


@pytest.mark.parametrize(("owner", "time"), [([0, 0], [3, 1]), ([0, 0], [1, 5]), ([0, 1], [1, 2])])
def test_observations_out_of_place_are_refused(study, owner, time):
    sampler = Sampler(study)
    observations = Observations(owner, time, [sampler.encode(0, 1, {})] * 2, [1, 1], [0.5, 0.5], [1, 1])
    with pytest.raises(ValueError, match="observation"):
        sampler.learn([sampler.prior], [0], [5], observations)


def test_effect_features_of_zero_give_an_even_chance(study):
    study = revise_study(study, prior={"effect": {"temperature": {"mean": 1, "variance": 1}}})
    sampler = Sampler(study)
    assert sampler.probability(sampler.prior, 0, sampler.encode(0, 1, {}), 0) == pytest.approx(0.5)


def test_normal_cdf_matches_scipy():
    z = np.r_[np.linspace(-12, 12, 4801), -np.inf, np.inf]
    np.testing.assert_allclose([normal_cdf(value) for value in z], norm.cdf(z), rtol=0, atol=1e-12)
