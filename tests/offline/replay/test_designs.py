"""Every key of a study file in the replay, against plain NumPy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from offline.replay.kernel.recorder import WHOLE_EFFECT
from offline.replay.users import SimulatedUsers
from offline.replay.world import World
from policy import Component, revise_study
from policy.study_file import SHIPPED, shipped_study
from tests import plain_design
from tests.offline.replay.made_up import chance_columns, draw_of, lived, made_up_users
from tests.policy.designs import POLICIES, two_nudges

STUDIES = {name: two_nudges(name) for name in POLICIES} | {name: shipped_study(name) for name in SHIPPED}
STUDIES["heartsteps-v2"] = revise_study(STUDIES["heartsteps-v2"], policy={"warm_up": {"days": 1, "probability": 0.25}})
STUDIES["uniform arm"] = two_nudges().in_arm("uniform")


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_follows_plain_numpy(name):
    study = STUDIES[name]
    users = made_up_users(study, days=max(20 // study.slots_per_day, 2))
    table = lived(users)
    expected, columns = plain_design.trial_chances(study, table), chance_columns(study)
    played = table.loc[expected.index]
    assert played.action.nunique() > 1
    np.testing.assert_allclose(played[columns], expected[columns], rtol=0, atol=1e-9)
    np.testing.assert_array_equal(played.capped, expected.capped & played.available)

    times = played.day * study.slots_per_day + played.slot - 1
    draws = np.array([draw_of(users.seed, user, t) for user, t in zip(played.participant, times, strict=True)])
    passed = (draws[:, None] >= played[columns].cumsum(axis=1).to_numpy()).sum(axis=1)
    np.testing.assert_array_equal(played.action, (passed + 1) % (len(columns) + 1))


def rerun(study, table, **rules):
    """The users of a logged table, with its histories as plain NumPy finds them."""
    found = plain_design.trial_chances(study, table)
    rows = table.loc[found.index].assign(**found[list(study.history)]).query("available == 1 and capped == 0")
    world = World(study, rows, rows.reward, np.zeros(len(rows)), stored_history=True)
    return rows, SimulatedUsers(world, np.arange(rows.participant.nunique()), 99, **rules)


@pytest.mark.parametrize("name", ["pooled", "drifting", "smooth", "budget"])
def test_the_policy_that_ran_follows_its_own_log_exactly(name):
    rows, users = rerun(STUDIES[name], lived(made_up_users(STUDIES[name], days=4)), logged=True, own_dosage=True)
    trace = users.trace(Component(STUDIES[name]))
    np.testing.assert_allclose(trace.chances, rows[chance_columns(STUDIES[name])], rtol=0, atol=1e-9)


def test_another_policy_decides_on_its_own_sends_and_learns_from_the_logged_ones():
    study = STUDIES["oralytics"]
    _, users = rerun(study, lived(made_up_users(study, days=6)), logged=True, own_dosage=True)
    eager = Component(revise_study(study, policy={"clip": (0.98, 0.99)}))
    own, as_logged = users.trace(eager), replace(users, own_dosage=False).trace(eager)
    np.testing.assert_allclose(own.coefficients, as_logged.coefficients, atol=1e-9)
    assert np.abs(own.channels["estimate"] - as_logged.channels["estimate"]).max() > 1


def test_a_fixed_rule_learns_only_for_a_recorder_that_asks():
    study = STUDIES["drink-less"]
    users = made_up_users(study, days=60)
    world = replace(
        users.world, baseline=np.full(len(users.world.rows), 0.1), effects=np.full(len(users.world.rows), 0.8)
    )
    totals = replace(users, world=world).totals(Component(study), probe=WHOLE_EFFECT)
    assert (totals["favoured"] / users.decisions > 0.75).all()
    np.testing.assert_array_equal(totals["sent"], replace(users, world=world).totals(Component(study))["sent"])


def test_moments_are_the_weighted_products_of_the_rows():
    study = STUDIES["drifting"]
    users = made_up_users(study, days=6)
    totals, moments = users.moments(Component(study), ["intercept", "stress", "day"])
    rows = lived(users).query("component == 'walk' and probability > 0").dropna(subset="outcome")
    for user, own in rows.groupby("participant"):
        z = np.c_[np.ones(len(own)), ((own.stress - 4) / 2).fillna(0), own.day, own.reward]
        chances = np.c_[1 - own.probability, own[chance_columns(study)]]
        for action in range(4):
            weights = (own.action == action).to_numpy() / chances[:, action]
            np.testing.assert_allclose(moments[user, action], z.T @ (z * weights[:, None]), atol=1e-9)
        assert (totals["outcomes"][user], totals["outcome"][user]) == pytest.approx((len(own), own.reward.sum()))
        np.testing.assert_allclose(totals["chances"][user], chances[:, 1:].sum(axis=0))


@pytest.mark.parametrize(("moments", "forecast"), [(4, "noisy"), (8, "noisy"), (8, "usual"), (16, "usual")])
def test_a_budget_is_met_when_what_remains_is_right_on_average(moments, forecast):
    study, rng = shipped_study("sense2stop"), np.random.default_rng(0)
    rows = pd.MultiIndex.from_product([range(40), range(30), range(1, 25)], names=["participant", "day", "slot"])
    rows = rows.to_frame(index=False).assign(available=rng.random(len(rows)) < moments / 24)
    left = rows[::-1].groupby(["participant", "day"]).available.cumsum()[::-1] - rows.available
    rows["episodes_left"] = rng.poisson(left) if forecast == "noisy" else (24 - rows.slot) * moments / 24
    users = SimulatedUsers(World(study, rows, np.full(len(rows), 0.2), np.zeros(len(rows))), np.arange(320) % 40)
    assert users.totals(Component(study))["sent"].mean() / 30 == pytest.approx(1.5, rel=0.1)
