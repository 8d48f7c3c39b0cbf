import numpy as np
import pandas as pd
import pytest

from offline import read_trial, sample_trial
from offline.reward.model import least_squares
from offline.tables.trial import as_trial
from policy import parse_study, revise_study, write_study
from policy.study_file import shipped_study
from tests.policy.designs import two_nudges

OTHER = """
name = "mood"
slots_per_day = 2
outcome = { range = [-50, 50] }
inputs = { stress = { range = [0, 10] }, place = { levels = ["in", "out"] } }
features = { stress = { input = "stress", mean = 5, sd = 2 }, outside = { input = "place", equals = "out" } }
prior.baseline = { intercept = { mean = 3, variance = 1 }, stress = { mean = -1, variance = 1 } }
prior.effect = { intercept = { mean = 0.5, variance = 1 }, outside = { mean = -0.4, variance = 1 } }
policy = { noise_variance = 2, clip = [0.2, 0.5] }
"""


@pytest.mark.parametrize("other", [False, True])
def test_the_truth_is_the_studys_prior(study, other):
    study = parse_study(OTHER) if other else study
    trial = sample_trial(study, participants=1000)
    pd.testing.assert_frame_equal(as_trial(trial, study), trial)
    model = least_squares(trial, study)
    np.testing.assert_allclose(model.baseline, [c.mean for c in study.prior.baseline.values()], atol=0.05)
    np.testing.assert_allclose(model.effect, [c.mean for c in study.prior.effect.values()], atol=0.05)
    assert model.noise_variance == pytest.approx(study.policy.noise_variance, rel=0.1)


def test_steps_are_whole_and_often_none():
    steps = sample_trial()["outcome"].dropna()
    assert (steps % 1 == 0).all()
    assert 0.25 < (steps == 0).mean() < 0.45


def test_the_command(cli, tmp_path):
    write_study(parse_study(OTHER), tmp_path / "mood.toml")
    options = ("--study", tmp_path / "mood.toml", "--participants", 3, "--days", 4, "--json")
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert cli("sample-trial", tmp_path / f"{name}.csv", "--seed", seed, *options)["rows"] == 24
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text() != (tmp_path / "c.csv").read_text()
    assert read_trial(tmp_path / "a.csv")["probability"].max() == 0.5
    assert "at most 50,000,000 rows" in cli("sample-trial", tmp_path / "d.csv", "--participants", 10**9, fails=True)
    assert "expected a name that ends in" in cli("sample-trial", tmp_path / "d.txt", fails=True)


def test_arms_warm_up_and_caps_hold():
    trial = sample_trial(two_nudges(), participants=40, days=10)
    walks = trial[trial["component"] == "walk"]
    assert trial.groupby("arm")["participant"].nunique().to_dict() == {"adaptive": 20, "control": 10, "uniform": 10}
    chances = walks[walks["available"] == 1].groupby(["arm", walks["day"] > 0])["probability"].mean()
    assert chances.tolist() == pytest.approx([0.25, 0.6, 0, 0, 0.5, 0.5])
    sent = (walks["action"] > 0).to_numpy().reshape(40, 50)
    assert (sent.reshape(40, 10, 5).sum(axis=2).max(), (sent[:, 1:] & sent[:, :-1]).any()) == (2, False)
    assert trial["option"].value_counts().min() > 50


@pytest.mark.parametrize(("kind", "mean", "effect"), [("binary", 0.3, 0.069), ("count", 3, 0.26)])
def test_the_kind_of_outcome_is_respected(kind, mean, effect):
    study = revise_study(
        shipped_study("drink-less"), outcome={"kind": kind, "range": [0, 1 if kind == "binary" else 99]}
    )
    trial = sample_trial(study, participants=2000, days=30).query("available == 1").dropna(subset="outcome")
    assert (trial["outcome"] % 1 == 0).all()
    assert (trial["outcome"].max() == 1) == (kind == "binary")
    without, after = trial.groupby(trial["action"] > 0)["outcome"].mean()
    assert (without, after - without) == (pytest.approx(mean, rel=0.05), pytest.approx(effect, rel=0.2))


def test_outcomes_follow_their_own_history():
    study = revise_study(
        parse_study(OTHER),
        history={"last": {"of": "outcome", "kind": "mean", "window": 1}},
        features={"last": {"input": "last", "mean": -3}},
        prior={"baseline": {"intercept": {"mean": -3, "variance": 1}, "last": {"mean": 0.5, "variance": 1}}},
    )
    trial = sample_trial(study, participants=100)
    assert trial["last"].equals(trial.groupby("participant")["outcome"].shift())
    assert least_squares(trial, study).baseline[1] == pytest.approx(0.5, abs=0.04)
