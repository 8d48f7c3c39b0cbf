import numpy as np
import pandas as pd
import pytest

from offline import effect
from tests.offline.inference.effect.plain import log_ratios, textbook
from tests.offline.inference.trials import randomized

OPTIONS = ["tip", "dare", "joke"]
TRIAL = randomized(40, 60, chances=(0.4, 0.8), options=OPTIONS)
TRIAL["option"] = TRIAL["action"].map(dict(enumerate(OPTIONS, 1)))
TRIAL["outcome"] += np.array([0, 0, 0, 0.6])[TRIAL["action"]]


def test_each_option_against_nothing_and_against_each_other():
    result = effect(TRIAL, controls="x", moderators="day", contrasts=["joke:day - tip:day"], lags=[1])
    expected, found = textbook(TRIAL, [TRIAL["x"]], [TRIAL["day"]], options=OPTIONS), result.to_dict()
    terms = [list(term.values()) for name in OPTIONS for term in found["options"][name]["terms"].values()]
    np.testing.assert_allclose(terms, expected, rtol=1e-7)
    np.testing.assert_allclose(result.effect["estimate"], np.array([1, 2, 3]) / 6 @ expected[:, 0].reshape(3, 2))
    assert found["contrasts"]["joke:day - tip:day"]["estimate"] == pytest.approx(expected[5, 0] - expected[1, 0])
    assert "joke gave more than dare and joke gave more than tip." in result.conclusion
    assert list(found["lags"]["1"]["options"]) == OPTIONS
    assert len(result.tables()["Each option by day"]) == 15


def test_a_pair_is_one_options_effect_when_the_other_stands_for_nothing():
    pair = effect(TRIAL).differences.averages.pairs.set_index(["option", "against"]).loc["joke", "tip"]
    swapped = TRIAL.assign(action=TRIAL["action"].replace({0: 1, 1: 0}), probability_tip=1 - TRIAL["probability"])
    np.testing.assert_allclose(pair[:2].astype(float), textbook(swapped, [], [], options=OPTIONS)[2, :2], rtol=1e-7)


def test_each_options_ratio():
    trial = TRIAL.assign(outcome=(TRIAL["outcome"] + TRIAL["x"] > 1) * 1)
    found = effect(trial, controls="x").ratios.averages.by_option
    np.testing.assert_allclose(found["estimate"], log_ratios(trial, trial["x"], OPTIONS), atol=1e-8)


def test_an_arm_that_is_never_sent_anything_takes_no_part():
    active = randomized().assign(arm=lambda t: np.where(t.index < 600, "adaptive", "uniform"))
    idle = active.assign(participant="c" + active["participant"], arm="control", probability=0, action=0)
    result = effect(pd.concat([active, idle]), moderators="arm", lags=[1])
    alone = effect(active, moderators="arm", lags=[1])
    assert list(result.effect.index) == ["intercept", "arm[uniform]"]
    assert result.conclusion == alone.conclusion
    assert result.left_out["not_randomized"] == 1200
    assert "the arm control" in str(result)
