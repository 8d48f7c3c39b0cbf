"""What `fit` makes of pilots whose truth is known. benchmarks/fit.py does the same over a thousand of each."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from offline import draft_study, fit, sample_trial, write_trial
from offline.reward.model import least_squares
from policy import load_study, revise_study, write_study
from policy.study_file import shipped_study
from tests.offline.reward.pilots import PLAIN, RULES, pilot
from tests.policy.designs import two_nudges


def test_varying_probabilities_do_not_confound_it():
    trial = pilot(60, 60, "confounded")
    rows = trial[trial["available"] == 1]
    sent, reference = rows["action"] == 1, rows["probability"].mean()
    weights = np.where(sent, reference / rows["probability"], (1 - reference) / (1 - rows["probability"]))
    plain = sm.WLS(rows["outcome"], sm.add_constant(rows["action"]), weights).fit(cov_type="HC0")
    result = fit(trial, PLAIN)
    assert rows["outcome"][sent].mean() - rows["outcome"][~sent].mean() < -0.7
    assert result.average["low"] < 0 < result.average["high"]
    assert least_squares(trial, PLAIN).effect[0] == pytest.approx(plain.params["action"])
    assert result.effect["se"]["intercept"] == pytest.approx(plain.bse["action"], rel=0.1)
    assert "WLS" in result.diagnostics()


@pytest.mark.parametrize(("days", "rule"), [(1000, "fixed"), (200, "confounded"), (20, "adaptive")])
def test_the_written_variance_is_that_between_participants(days, rule):
    result = fit(pilot(100, days, rule, variance=1), PLAIN)
    assert 0.6 < result.to_study().prior.effect["intercept"].variance < 1.6
    spread = result.to_dict()["effect_sd"]
    assert spread["low"] < 1 < spread["high"]
    assert spread["per_term"] == pytest.approx(spread["estimate"], rel=0.03)
    assert "The effect differs between participants" in result.conclusion


def test_levels_that_differ_and_drift_are_no_heterogeneity_of_the_effect():
    trial = pilot(100, 200, "confounded")
    trial["outcome"] += np.sin(trial["day"] / 20 + trial["participant"])
    prior = fit(trial, PLAIN).to_study().prior
    assert prior.effect["intercept"].variance < 0.02
    assert prior.baseline["intercept"].variance == pytest.approx(1, rel=0.3)


def test_each_term_has_its_own_variance():
    both = {term: {"mean": 0, "variance": 1} for term in ("intercept", "x")}
    keys = {"inputs": {"x": {"range": [-99, 99]}}, "features": {"x": {"input": "x"}}}
    study = revise_study(PLAIN, **keys, prior={"baseline": both, "effect": both})
    trial, random = pilot(300, 100), np.random.default_rng(1)
    trial["x"] = 3 * random.normal(size=len(trial))
    trial["outcome"] += trial["action"] * trial["x"] * random.normal(0, 0.2, 300)[trial["participant"]]
    result = fit(trial, study)
    assert result.heterogeneity["sd"].to_dict() == {
        "intercept": pytest.approx(0, abs=0.12),
        "x": pytest.approx(0.2, 0.1),
    }
    assert result.to_dict()["effect_sd"]["estimate"] == pytest.approx(0.6, rel=0.1)
    assert result.to_study().prior.effect["x"].variance == pytest.approx(0.36, rel=0.2)


@pytest.mark.parametrize("rule", RULES)
def test_burden_and_habituation(rule):
    result = fit(pilot(150, 300, rule, effect=0.5, variance=0.1, burden=-0.04, habituation=-0.04), PLAIN)
    assert result.fatigue["estimate"].tolist() == pytest.approx([-0.04, -0.04], abs=3 * result.fatigue["se"].max())
    assert result.fatigue["se"].max() < 0.02
    assert "Earlier sends lower the outcome." in result.conclusion


def test_a_pilot_of_one_keeps_the_studys_spread():
    result = fit(pilot(1, 400), PLAIN)
    assert (result.fatigue.empty, "too small to tell how participants differ" in str(result)) == (True, True)
    assert result.to_study().prior.effect["intercept"].variance == pytest.approx(
        1 + result.effect["se"].iloc[0] ** 2, 1e-4
    )


def test_a_design_that_fails_is_said_first():
    trial = pilot(30, 60)
    result = fit(trial.assign(action=trial["action"] * (trial["day"] % 3 > 0)), PLAIN)
    assert result.conclusion.startswith("This may be biased, since sends did not occur at the logged probabilities.")
    lost = trial.assign(outcome=trial["outcome"].mask((trial["action"] == 0) & (trial["outcome"] < 0)))
    assert fit(lost, PLAIN).conclusion.startswith("This may be biased, since outcomes are missing at different rates")


def test_each_option_gets_its_own_effect_and_prior():
    study = revise_study(
        PLAIN, options=["tip", "story"], prior={"options": {"story": {"intercept": {"mean": 2, "variance": 1}}}}
    )
    trial = sample_trial(study, participants=60)
    result, rows = fit(trial, study), trial.query("available == 1")
    means = rows.groupby("action")["outcome"].mean()
    written = result.to_study().prior
    for action, option in enumerate(study.options, 1):
        assert result.options[option]["estimate"]["intercept"] == pytest.approx(means[action] - means[0])
        assert written.of_option(option)["intercept"].mean == pytest.approx(means[action] - means[0], rel=1e-5)
    assert result.average["estimate"] == pytest.approx(means[1:].mean() - means[0])
    assert least_squares(pilot(9, 30), study).effect.tolist() == [least_squares(pilot(9, 30), PLAIN).effect[0]] * 2


@pytest.mark.parametrize("study", [two_nudges(), shipped_study("oralytics")], ids=lambda study: study.name)
def test_refitting_changes_nothing_that_the_rest_of_a_study_rests_on(study):
    trial = sample_trial(study, participants=20, days=20)
    written = fit(trial.drop(columns=list(study.history)), study, model="stepwise").to_study()
    assert written.prior != study.prior
    assert written.policy.long_run == study.policy.long_run
    for name in {"stress", "active", *study.policy.cost}.intersection(study.features):
        assert written.features[name] == study.features[name]
    assert list(written.components.values())[1:] == list(study.components.values())[1:]


def test_a_draft_from_a_table_alone(cli, tmp_path):
    trial = sample_trial(participants=12)
    trial.loc[::50, "temperature"] = -1024
    theirs = trial.rename(columns={"participant": "userid", "steps_prev_30min": "Steps before"}).assign(
        site=trial["day"] % 3,
        opened=trial["action"] * (trial["slot"] > 2),
        log_steps=np.log1p(trial["outcome"]),
        天气=trial["slot"],
    )
    theirs.to_csv(table := tmp_path / "theirs.csv", index=False)
    printed = cli("fit", table, "--draft-study", tmp_path / "draft.toml", "--category", "site")
    study = load_study(tmp_path / "draft.toml")
    assert list(study.inputs) == ["location", "Steps_before", "steps_yesterday", "steps_sd_7d", "temperature", "site"]
    assert (study.inputs["temperature"].missing, study.inputs["site"].levels) == ((-1024,), ("0", "1", "2"))
    assert (study.slots_per_day, study.outcome.transform) == (5, "log")
    assert study.prior.baseline["Steps_before"].mean == pytest.approx(1.23, abs=0.2)
    assert all(f"leaves out {name}" in printed for name in ("opened", "log_steps", "天气"))
    again = cli("fit", table, "--study", tmp_path / "draft.toml", "--json")
    assert again["effect"]["intercept"]["estimate"] == pytest.approx(study.prior.effect["intercept"].mean, rel=1e-4)
    assert "from the table alone" in cli(
        "fit", table, "--draft-study", tmp_path / "other.toml", "--study", tmp_path / "draft.toml", fails=True
    )


def test_a_draft_for_one_component_with_options_and_a_binary_outcome(cli, tmp_path):
    write_trial(trial := sample_trial(two_nudges(), participants=12, days=10), tmp_path / "t.csv")
    study = draft_study(trial, component="diary")
    assert (study.name, study.options, study.outcome.kind) == ("diary", ("standard", "new"), "binary")
    write_study(study, tmp_path / "diary.toml")
    result = cli("fit", tmp_path / "t.csv", "--study", tmp_path / "diary.toml", "--component", "diary", "--json")
    assert result["options"]["new"]["intercept"]["estimate"] == pytest.approx(
        study.prior.of_option("new")["intercept"].mean, rel=1e-4
    )


def test_contexts_are_shown_in_their_own_units(study):
    trial = sample_trial(participants=12)
    result, rows = fit(trial), trial.query("available == 1").dropna(subset="outcome")
    last, feature = rows["day"].quantile(0.9, interpolation="higher"), study.features["study_day"]
    slope = result.effect["estimate"]["study_day"] / feature.sd
    shown = pd.Series(result.contexts["estimate"].to_numpy(), result.contexts["where"])
    assert shown[f"day: {last}"] == pytest.approx(result.average["estimate"] + slope * (last - rows["day"].mean()))
