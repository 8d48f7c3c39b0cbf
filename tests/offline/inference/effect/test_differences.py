import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offline import effect
from offline.inference import least_squares
from policy import revise_study, write_study
from stepcue.errors import StepcueError
from tests.offline.inference.effect.plain import textbook
from tests.offline.inference.trials import randomized


def test_the_published_heartsteps_results(cli, data, study, tmp_path):
    write_study(study, tmp_path / "study.toml")
    command = (
        "effect",
        data / "any.csv",
        "--study",
        tmp_path / "study.toml",
        "--control",
        "steps_prev_30min",
        "--json",
    )
    average, by_day = cli(*command), cli(*command, "--moderator", "day")
    estimate, se, _, _, p = average["effect"]["intercept"].values()
    assert (round(estimate, 4), round(se, 4), round(p, 3)) == (0.1312, 0.0674, 0.060)
    first, slope = by_day["effect"]["intercept"], by_day["effect"]["day"]
    assert (round(first["estimate"], 4), round(first["se"], 4)) == (0.5074, 0.1505)
    assert (round(slope["estimate"], 5), round(slope["se"], 4)) == (-0.01848, 0.0061)
    assert [round(r["percent_change"]["intercept"]["estimate"]) for r in (average, by_day)] == [14, 66]


@pytest.mark.parametrize("centre", [None, 0.3])
def test_against_the_textbook_with_varying_probabilities(adaptive, monkeypatch, centre):
    monkeypatch.setattr(least_squares, "BATCH_NUMBERS", 4000)
    trial = adaptive.assign(
        location=adaptive["location"].mask(adaptive.index % 7 == 0, adaptive["location"].str.upper())
    )
    result = effect(trial, controls=["temperature"], moderators="day,location", reference_probability=centre)
    rows = adaptive.dropna(subset="outcome")
    moderators = [rows["day"], rows["location"] == "other", rows["location"] == "work"]
    assert list(result.effect.index) == ["intercept", "day", "location[other]", "location[work]"]
    np.testing.assert_allclose(result.effect, textbook(rows, [rows["temperature"]], moderators, centre), rtol=1e-7)
    assert result.percent_change is None


@settings(max_examples=10)
@given(st.floats(0.01, 1e6), st.floats(-1e9, 1e9), st.integers(0, 100))
def test_units_and_order_do_not_matter(adaptive, scale, shift, seed):
    plain = effect(adaptive, moderators=["day"])
    moved = effect(
        adaptive.assign(x=adaptive["day"] * scale + shift).sample(frac=1, random_state=seed), moderators=["x"]
    )
    np.testing.assert_allclose(moved.effect.loc["x", ["estimate", "se"]] * scale, plain.effect.iloc[1, :2], rtol=1e-4)


def test_rows_that_say_nothing_are_left_out_and_counted(adaptive):
    trial = adaptive.assign(outcome=adaptive["outcome"].fillna(1), mood=np.sin(adaptive.index))
    trial.loc[:2, ["available", "action"]] = 0
    trial.loc[3:4, ["probability", "action"]] = 1
    trial.loc[5, ["outcome", "action"]] = [np.nan, 1]
    trial.loc[6:9, "mood"] = np.nan
    result = effect(trial, moderators=["mood"])
    assert list(result.left_out.values()) == [3, 2, 1, 0, 4]
    np.testing.assert_allclose(result.effect, textbook(trial[10:], [], [trial["mood"][10:]]), rtol=1e-7)
    assert effect(trial, controls=["mood"]).rows == result.rows + 4


def test_redundant_controls_and_one_that_only_one_participant_has(adaptive):
    trial = adaptive.assign(twice=2 * adaptive["day"], odd=(adaptive["participant"] == "3") * 1)
    pd.testing.assert_frame_equal(effect(trial, controls="day,twice").effect, effect(trial, controls="day").effect)
    np.testing.assert_allclose(effect(trial, controls="odd").effect["se"], effect(trial).effect["se"], rtol=0.1)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"controls": ["study_day"]}, "no feature or column study_day; expected one of day, slot.*--study"),
        ({}, {"controls": ["outcome"]}, "not known before the randomization"),
        ({}, {"participants": ["1", "2"]}, "2 coefficients need at least 3 participants"),
        ({"x": 1}, {"moderators": ["x"]}, "moderator x is constant"),
        ({"x": lambda t: t["participant"] == "3"}, {"moderators": ["x"]}, "x rests on one participant"),
        ({"x": lambda t: t["day"].astype(str).replace("3", "3a")}, {"controls": ["x"]}, "x is '3a' in some rows"),
        ({"action": 0}, {}, "needs some with one and some without"),
        ({"outcome": np.nan}, {}, "no randomized decision point has an outcome"),
        ({"probability": lambda t: 1 - t["probability"]}, {}, "do not occur at the logged probabilities"),
        ({}, {"reference_probability": "day"}, "reference probability is 0"),
        ({}, {"lags": [-1]}, "a lag is -1"),
        ({}, {"weight_missing": True}, "needs controls"),
        ({"outcome": 5}, {}, "every outcome is the same"),
    ],
)
def test_what_cannot_be_estimated(adaptive, columns, options, message):
    with pytest.raises(StepcueError, match=message):
        effect(adaptive.assign(**columns), **options)


def test_a_feature_whose_input_is_missing_is_no_moderator(adaptive, study):
    study = revise_study(study, outcome={"range": (-1000, 1000), "transform": "none"})
    by_feature = effect(adaptive, study, moderators=["steps_sd_7d"])
    known = adaptive.dropna(subset=["outcome", "steps_sd_7d"])
    assert by_feature.rows == len(known) < adaptive["outcome"].count()
    pd.testing.assert_frame_equal(by_feature.effect, effect(known, study, moderators=["steps_sd_7d"]).effect)


def test_one_level_that_stands_out_by_chance_makes_no_headline():
    claims = strays = 0
    for seed in range(40):
        trial = randomized(seed=seed).assign(weekday=lambda t: (t["day"] % 7).map(dict(enumerate("abcdefg"))))
        result = effect(trial, moderators="weekday,x")
        claims += "effect differed" in result.conclusion
        strays += (result.effect["p"][1:] < 0.05).any()
    assert claims <= 3 < strays
    trial["outcome"] += 2 * trial["action"] * (trial["weekday"] == "c")
    assert "differed by weekday (p < 0.001)" in effect(trial, moderators="weekday,x").conclusion


def test_a_reference_probability_that_depends_on_the_moderators():
    trial = randomized(chances=(0.2, 0.3, 0.7, 0.8)).assign(keen=lambda t: (t["probability"] > 0.5) * 1)
    trial["usual"] = trial.groupby("keen")["probability"].transform("mean")
    expected = textbook(trial, [trial["x"]], [trial["keen"]], trial["usual"].to_numpy())
    for given_as in ("moderators", "usual"):
        result = effect(trial, controls="x", moderators="keen", reference_probability=given_as)
        np.testing.assert_allclose(result.effect, expected, rtol=1e-7)
