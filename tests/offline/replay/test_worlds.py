"""Worlds that remember, longer trials, options, and outcomes that are whole numbers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from offline import sample_trial, simulate, write_trial
from offline.replay.best import best_rule
from offline.replay.differences import difference
from offline.replay.runs import Run
from offline.replay.scenario import Scenario
from offline.replay.truth import Truth
from offline.replay.users import SimulatedUsers
from offline.replay.variants import fixed_policy
from offline.replay.world import Fatigue, World
from policy import Component, revise_study, write_study
from policy.study_file import SHIPPED, shipped_study
from stepcue.errors import StepcueError
from tests.offline.replay.made_up import draw_of, made_up_users
from tests.policy.designs import two_nudges

PLAIN = shipped_study("plain")


@pytest.fixture(scope="module")
def trial():
    return sample_trial(participants=10, days=21)


def grid(people, days):
    rows = pd.MultiIndex.from_product([range(people), range(days)], names=["participant", "day"]).to_frame(index=False)
    return rows.assign(slot=1, available=1)


def test_burden_and_habituation_follow_the_users_own_sends(study):
    users = made_up_users(study, days=8)
    world = replace(users.world, fatigue=Fatigue(burden=-0.2, habituation=-0.1, decay=0.9, onset=1.5))
    trace = replace(users, world=world).trace(Component(study))
    time, sent, live = trace.time, trace.channels["action"], world.rows.available == 1
    earlier = (trace.users[:, None] == trace.users) & (time < time[:, None])
    x = (earlier * sent * 0.9 ** (time[:, None] - time - 1.0)).sum(axis=1)
    carried, effect = -0.2 * np.maximum(x - 1.5, 0), world.effects[live, 0] - 0.1 * x
    assert x.max() > 3
    np.testing.assert_allclose(trace.channels["reward"], world.baseline[live] + carried + sent * effect)
    np.testing.assert_allclose(trace.channels["gain"], carried + trace.channels["probability"] * effect)


def test_the_best_rule_is_as_good_as_any_threshold_in_a_plain_loop():
    people, days = 200, 60
    effects = np.random.default_rng(0).normal(0.3, 0.3, (people, days))
    world = World(
        PLAIN, grid(people, days), np.zeros(effects.size), effects.ravel(), fatigue=Fatigue(-0.05, -0.02, 0.9)
    )
    users = SimulatedUsers(world, np.arange(people))
    draws = np.array([[draw_of(0, user, day) for day in range(days)] for user in range(people)])

    def gain(threshold, low=0.1, high=0.8):
        x, total = np.zeros(people), np.zeros(people)
        for day in range(days):
            effect = effects[:, day] - 0.02 * x
            chance = np.where(effect > threshold, high, low)
            total += -0.05 * x + chance * effect
            x = 0.9 * x + (draws[:, day] < chance)
        return total / days

    threshold = best_rule(users).threshold
    assert gain(threshold).mean() > max(gain(one).mean() for one in np.linspace(-0.5, 1.5, 81)) - 3e-4
    assert gain(threshold).mean() > gain(0).mean() + 0.03
    np.testing.assert_allclose(Run.of(users, Component(PLAIN)).muer, gain(threshold) - gain(0, 0.5, 0.5), atol=1e-12)


def test_regret_with_options_is_against_the_best_option_with_the_floors_kept(trial, study):
    study = revise_study(study, options=["a", "b", "c"], prior={"effect": {"intercept": {"mean": 0, "variance": 0.1}}})
    result = simulate(trial, study, effects=[0, 0.15, 0.4], truth="nonlinear", users=64).to_dict()
    assert result["beside"]["fixed 0.6"]["muer"]["mean"] == pytest.approx(0.8 * (0.1 * 0.15 + 0.8 * 0.4) - 0.2 * 0.55)
    with pytest.raises(StepcueError, match="2 effects are given; expected one, or one for each of the 3"):
        simulate(trial, study, effects=[0, 1])


def test_days_repeat_the_contexts_and_give_every_user_fresh_residuals(trial, study):
    users = Scenario(users=200, days=50).draw(trial, study)
    own = users.world.rows.query("participant == 'sim1'")
    np.testing.assert_array_equal(own.day * 5 + own.slot - 1, np.arange(250))
    np.testing.assert_array_equal(own.temperature, np.tile(trial.query("participant == 'sim1'").temperature, 3)[:250])
    trace = users.trace(fixed_policy(study, 0, 0))
    one, other = (trace.channels["reward"][trace.users == user] for user in np.flatnonzero(users.sources == 0)[:2])
    noise = Truth.fitted(trial, study, "linear").linear.noise_variance
    assert np.nanvar(one - other) == pytest.approx(2 * noise, rel=0.25)
    assert Scenario(users=1, days=5).draw(trial, study).world.rows.day.max() == 4


@pytest.mark.parametrize(("kind", "spread"), [("binary", 0), ("count", 0), ("count", 0.5)])
def test_whole_number_outcomes_keep_their_mean_and_spread(kind, spread):
    study, rng = (
        revise_study(PLAIN, outcome={"kind": kind, "range": (0, 1 if kind == "binary" else 999)}),
        np.random.default_rng(0),
    )
    trial = grid(100, 200).assign(probability=0.5, action=rng.integers(2, size=20_000))
    mean = (0.2 + 0.1 * trial.action) * (1 if kind == "binary" else 20)
    factors = rng.gamma(1 / spread, spread, len(trial)) if spread else 1
    trial["outcome"] = 1.0 * (rng.binomial(1, mean) if kind == "binary" else rng.poisson(mean * factors))
    played = pd.DataFrame(Scenario(users=200).draw(trial, study).trace(Component(study)).channels)
    assert (played.reward % 1 == 0).all()
    assert played.reward.between(*study.outcome.range).all()
    ours, theirs = played.groupby("action").reward, trial.groupby("action").outcome
    np.testing.assert_allclose(ours.mean(), theirs.mean(), rtol=0.04)
    np.testing.assert_allclose(ours.var(), theirs.var(), rtol=0.1)


def test_an_effect_cannot_take_a_rate_past_1():
    study = shipped_study("drink-less")
    users = SimulatedUsers(World(study, grid(1, 50), np.full(50, 0.9), np.tile([0.5, -2], (50, 1))), np.zeros(1, int))
    assert users.totals(Component(study))["gain"] == pytest.approx(50 * (0.3 * 0.1 - 0.3 * 0.9))


@pytest.mark.parametrize("shape", ["linear", "nonlinear"])
def test_the_truth_is_not_confounded_by_probabilities_that_vary(shape):
    rng, trial = np.random.default_rng(0), grid(200, 50)
    active = rng.choice([-1, 1], 200)[trial.participant]
    trial["probability"] = 0.5 - 0.3 * active
    trial = trial.assign(action=1 * (rng.random(len(trial)) < trial.probability), outcome=50.0 + active)
    assert abs(Truth.fitted(trial, PLAIN, shape).effects(trial).mean()) < 0.1  # unweighted, it is −1.2


def test_the_interval_for_a_difference_holds_that_of_all_participants():
    rng, policies = np.random.default_rng(0), [fixed_policy(PLAIN, p, p) for p in (0.2, 0.7)]
    covered = 0
    for _ in range(300):
        world = World(PLAIN, grid(15, 1), np.zeros(15), rng.normal(0.2, 1, 15))
        users = SimulatedUsers(world, rng.integers(15, size=320))
        found = difference(*([Run.of(users, policy, threads=False)] for policy in policies))
        covered += found.low < 0.5 * 0.2 < found.high
    assert 0.91 < covered / 300 < 0.99


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_study_is_simulated(name):
    study = shipped_study(name)
    result = simulate(sample_trial(study, participants=6, days=12), study, users=12)
    assert 0 < result.to_dict()["suggestions_per_day"] < study.slots_per_day
    assert np.isfinite(result.users.muer).all()
    assert ("fixed randomization" in result.conclusion.lower()) == study.learns


def test_arms_stand_beside_the_study_and_a_cap_holds_in_each():
    study = two_nudges()
    result = simulate(sample_trial(study, participants=9, days=10), study, users=18).to_dict()
    assert list(result["beside"]) == ["fixed 0.6", "arm uniform", "arm control"]
    assert result["beside"]["arm control"]["suggestions_per_day"] == 0
    assert result["beside"]["arm uniform"]["cap_binds"] > 0.1


def test_long_run_without_pooling_is_said_to_need_a_cohort():
    study = two_nudges("drifting")
    assert "needs a cohort" in str(simulate(sample_trial(study, participants=9, days=10), study, users=9))


def test_stress_scales_its_worlds_to_the_outcome_and_says_where_a_study_fails(trial, study, cli, tmp_path):
    eager = revise_study(study, prior={"effect": {"intercept": {"mean": 3, "variance": 0.01}}}, policy={"dosage": None})
    write_study(eager, tmp_path / "eager.toml")
    write_trial(trial.assign(outcome=((trial.outcome + 0.5) ** 0.5 - 0.5)), path := tmp_path / "trial.csv")
    result = cli("simulate", path, "--study", tmp_path / "eager.toml", "--stress", "--users", 64, "--json")
    assert result["worse_than_fixed"] == ["Habituation", "Burden", "Both", "Heavy burden"]
    assert (result["weakest"], "long_run" in result["conclusion"]) == ("Heavy burden", True)
    assert result["worlds"]["Heavy burden"]["burden"] == pytest.approx(-0.04 / 2, rel=0.1)
    assert "leave those out" in cli("simulate", path, "--stress", "--burden", -0.1, fails=True)


def test_what_cannot_fit_in_memory_is_refused_at_once(trial):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (12 * 10**9, limits[1]))
    try:
        with pytest.raises(StepcueError, match=r"50,000,000 users needs about 12\.8 GB"):
            simulate(trial, users=50_000_000)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
