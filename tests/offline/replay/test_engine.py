import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy import stats

from offline.replay.kernel.draws import deviation, poisson, user_key
from offline.replay.runs import Run
from offline.replay.scenario import Scenario
from offline.tables.trial import as_trial
from policy import Component, Observations, revise_study
from policy.pooling import estimate_population, pooled_posteriors
from tests import plain
from tests.offline.replay.made_up import draw_of


def random_trial(study, seed, people=4, days=9):
    rng = np.random.default_rng(seed)
    rows = [plain.random_rows(rng, days - who, study.slots_per_day).assign(participant=who) for who in range(people)]
    return as_trial(pd.concat(rows), study)


def lived(trial, users, trace, user):
    """One user's decisions as rows of a trial table."""
    source = trial["participant"].unique()[users.sources[user]]
    own = {name: values[trace.users == user] for name, values in trace.channels.items()}
    rows = trial[(trial["participant"] == source) & (trial["available"] == 1)]
    return rows.assign(**own, outcome=np.exp(own["reward"]) - 0.5, time=trace.time[trace.users == user])


@given(
    seed=st.integers(0, 1000),
    gamma=st.sampled_from([0.0, 0.9, 1.0]),
    centering=st.booleans(),
    window=st.sampled_from([1, 7, 100]),
    update_every=st.integers(1, 3),
    slots=st.integers(3, 5),
)
def test_every_lane_follows_plain_numpy(study, seed, gamma, centering, window, update_every, slots):
    dosage = {"window": window, "target": min(window // 3, 4), "strength": 0.2}
    policy = {"gamma": gamma, "action_centering": centering, "dosage": dosage, "noise_variance": 1}
    study = revise_study(study, slots_per_day=slots, policy=policy)
    trial = random_trial(study, seed)
    users = Scenario(users=35, update_every=update_every, heterogeneity=0.3, seed=seed).draw(trial, study)
    trace, run = users.trace(Component(study)), Run.of(users, Component(study))
    for user in (seed % 32, 34):
        rows = lived(trial, users, trace, user)
        np.testing.assert_allclose(rows.probability, plain.probabilities(study, rows, update_every), rtol=0, atol=1e-10)
        draws = [draw_of(users.seed, user, time) for time in rows.time]
        np.testing.assert_array_equal(rows.action, draws < rows.probability)
        best = np.where(rows.effect > 0, 0.8, 0.1)
        assert run.muer[user] == pytest.approx(np.mean((best - rows.probability) * rows.effect))
        assert run.muar[user] == pytest.approx(np.mean((best - rows.action) * rows.effect))
        assert run.totals["held_back"][user] == (rows.dosage > dosage["target"]).sum()
        assert run.totals["clipped"][user] == (~rows.unclipped.between(0.1, 0.8)).sum()


def test_rewards_are_the_fit_plus_the_real_residuals(study):
    trial = random_trial(study, 0)
    users = Scenario(users=1).draw(trial, study)
    rows = lived(trial, users, users.trace(Component(study)), 0)

    def design(table):
        f1, f2 = map(np.array, zip(*(plain.terms(study, point) for point in table.to_dict("records")), strict=True))
        return np.c_[f1, table[["action"]].to_numpy() * f2]

    seen, real = trial[(trial.available == 1) & trial.outcome.notna()], trial.loc[rows.index]
    theta = np.linalg.lstsq(design(seen), np.log(seen.outcome + 0.5))[0]
    residual = np.log(real.outcome + 0.5) - design(real) @ theta
    assert residual.isna().any()
    np.testing.assert_allclose(rows.reward, design(rows) @ theta + residual)


def test_a_pooled_cohort_is_decided_as_the_nightly_job_would(study):
    study = revise_study(study, policy={"pooling": True, "dosage": {"window": 6, "target": 1, "strength": 0.1}})
    sampler, trial = Component(study), random_trial(study, 1)
    users = Scenario(users=70, cohort=35).draw(trial, study)
    trace = users.trace(sampler)
    rows = pd.concat(lived(trial, users, trace, user).assign(owner=user - 35) for user in range(35, 70))
    contexts = [{k: v for k, v in point.items() if not pd.isna(v)} for point in rows.to_dict("records")]
    sources = np.array([sampler.encode(point["day"], point["slot"], point) for point in contexts])
    for day in range(9):
        past, today = ((rows.day < day) & rows.outcome.notna()).to_numpy(), (rows.day == day).to_numpy()
        seen = rows[past]
        observations = Observations(seen.owner, seen.time, sources[past], seen.action, seen.probability, seen.outcome)
        statistics = sampler.statistics(35, observations)
        posteriors = pooled_posteriors(sampler, estimate_population(sampler, statistics), statistics)
        if day == 0:
            posteriors[:] = sampler.prior
        now = rows[today]
        dosage = [
            rows.action[(rows.owner == o) & rows.time.between(t - 6, t - 1)].sum()
            for o, t in now[["owner", "time"]].values
        ]
        expected = sampler.chances(posteriors[now.owner], np.zeros(len(now)), sources[today], dosage)[:, 0]
        np.testing.assert_allclose(now.probability, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("pooling", [False, True])
def test_results_do_not_depend_on_how_users_are_grouped(study, pooling, monkeypatch):
    study = revise_study(study, policy={"pooling": pooling})
    users = Scenario(users=150, cohort=10, heterogeneity=0.1).draw(random_trial(study, 2), study)
    whole, some = users.totals(Component(study)), users.totals(Component(study), range(20, 40))
    monkeypatch.setattr("offline.replay.users.GROUP", 40)
    np.testing.assert_equal(users.totals(Component(study)), whole)
    np.testing.assert_equal(some, {name: values[20:40] for name, values in whole.items()})


@pytest.mark.parametrize("pooling", [False, True])
def test_one_far_day_costs_only_its_own_participant_memory(study, pooling):
    study = revise_study(study, policy={"pooling": pooling})
    trial = random_trial(study, 3, people=40, days=42).query("available == 1")
    trial.loc[trial.index[-1], "day"] = 3000
    users = Scenario(users=40).draw(trial, study)
    assert np.isfinite(Run.of(users, Component(study)).muer).all()
    assert len(users.world.layout(on_grid=pooling, logged=False).cells) < 2 * len(trial) + 15_005 * pooling


def test_draws_are_uniform_and_deviations_normal():
    users = [(seed, user) for seed in range(20) for user in range(150)]
    draws = np.array([[draw_of(*user, time) for time in range(100)] for user in users])
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.01
    for one, next_one in ((draws[1:], draws[:-1]), (draws[:, 1:], draws[:, :-1])):
        assert abs(np.corrcoef(one.ravel(), next_one.ravel())[0, 1]) < 0.006
    normal = njit(lambda seed, user, term: deviation(user_key(seed, user), term))
    assert stats.kstest([normal(*user, term) for user in users for term in range(8)], "norm").pvalue > 0.01


@njit
def count_of(time, mean):
    return poisson(user_key(0, 1), time, mean)


@pytest.mark.parametrize("mean", [0, 0.3, 7, 400])
def test_counts_are_poisson(mean):
    counts = np.array([count_of(time, float(mean)) for time in range(5000)])
    values = np.arange(3 * mean + 10)
    assert np.abs((counts[:, None] <= values).mean(axis=0) - stats.poisson.cdf(values, mean)).max() < 0.025
