"""`evaluate`, `personalization` and `counterfactuals` on components, options, arms and every shipped study."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from offline import counterfactuals, evaluate, personalization, sample_trial, write_trial
from policy import load_study, revise_study, write_study
from policy.study_file import SHIPPED, shipped_study
from stepcue.errors import StepcueError
from tests.offline.inference.trials import randomized
from tests.offline.replay.made_up import lived, made_up_users
from tests.policy.designs import two_nudges

OPTIONS = ("tip", "challenge")


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_studys_own_trial_is_recognized(name):
    study = shipped_study(name)
    trial = lived(made_up_users(study, days=max(9, 40 // study.slots_per_day), people=6))
    result = evaluate(trial, study)
    assert result.differences["estimate"]["doubly_robust", "study"] == 0
    assert (result.title == "Did the bandit help?") == study.learns
    assert (result.ratios is None) == (study.outcome.kind == "continuous")
    scored = personalization(trial, study, reruns=99)
    assert scored.mismatch < 1e-9
    assert scored.scores["score"].nunique() == 6
    assert np.isfinite(counterfactuals(trial, study, method="user").matrix("effect")).all()


@pytest.mark.parametrize("analysis", [evaluate, personalization, counterfactuals])
def test_a_design_that_fails_is_refused_or_said_first(analysis):
    trial = sample_trial(participants=6, days=10)
    wrong = trial.assign(probability=0.3 * trial["available"])
    more = {personalization: {"reruns": 99}, counterfactuals: {"method": "user"}}.get(analysis, {})
    with pytest.raises(StepcueError, match="the sends do not occur at the logged probabilities"):
        analysis(wrong, **more)
    assert analysis(wrong, trust_probabilities=True, **more).conclusion.startswith("This may be wrong")
    uneven = trial.assign(outcome=trial["outcome"].mask((trial["action"] == 0) & (trial["slot"] < 3)))
    assert analysis(uneven, **more).conclusion.startswith("Outcomes are missing at different rates")


@pytest.fixture(scope="module")
def with_options():
    """A tip adds 1 and a challenge takes 2 away."""
    trial = randomized(people=20, points=90, chances=(0.4, 0.7))
    random = np.random.default_rng(1)
    chances = trial["probability"].to_numpy()[:, None] * [1 / 3, 2 / 3]
    action = (random.random((len(trial), 1)) > np.c_[1 - chances.sum(axis=1), 1 - chances[:, 1]]).sum(axis=1)
    columns = {f"probability_{name}": chances[:, index] for index, name in enumerate(OPTIONS)}
    columns |= {"action": action, "option": np.array([None, *OPTIONS])[action]}
    return trial.assign(**columns, outcome=trial["outcome"] / 4 + np.array([0, 1, -2])[action])


def test_a_fixed_probability_is_spread_evenly_over_the_options(with_options):
    values = evaluate(with_options, probabilities=[0.8]).values["estimate"]
    action, sent = with_options["action"], with_options["probability"]
    weights = np.choose(action, [0.2 / (1 - sent), 0.4 / (sent / 3), 0.4 / (2 * sent / 3)])
    assert values["weighted", "fixed 0.8"] == pytest.approx(np.average(with_options["outcome"], weights=weights))
    assert values["doubly_robust", "fixed 0.8"] == pytest.approx(0.4 * 1 - 0.4 * 2, abs=0.03)
    with pytest.raises(StepcueError, match="expected those of the trial: tip, challenge"):
        evaluate(with_options, candidates={"other": revise_study(shipped_study("plain"), outcome={"range": (-9, 9)})})


@pytest.mark.parametrize(("option", "truth"), [("tip", 1), ("challenge", -2), (None, -1)])
def test_counterfactuals_of_an_option(with_options, option, truth):
    averages = counterfactuals(with_options, option=option, method="user").participants
    assert averages["estimate"].mean() == pytest.approx(truth, abs=0.1)
    assert ((averages["low"] < truth) & (truth < averages["high"])).mean() >= 0.85


def test_components_and_arms_through_the_commands(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_study(two_nudges(), "study.toml")
    write_trial(trial := sample_trial(load_study("study.toml"), participants=24, days=15), "trial.csv")
    given = ("trial.csv", "--study", "study.toml", "--component", "diary", "--json")
    diary = trial[trial["component"] == "diary"]
    means = diary.groupby(["arm", "participant"], observed=True)["outcome"].mean()

    result = cli("evaluate", *given)
    pair = pd.DataFrame(result["arms"]["differences"]).set_index(["arm", "against"]).loc["adaptive", "control"]
    theirs = stats.ttest_ind(means["adaptive"], means["control"], equal_var=False)
    assert [pair["low"], pair["high"], pair["p"]] == pytest.approx([*theirs.confidence_interval(), theirs.pvalue])
    assert result["arms"]["ratios"][1]["estimate"] == pytest.approx(means["adaptive"].mean() / means["control"].mean())
    assert (result["participants"], cli("evaluate", *given, "--arm", "uniform")["participants"]) == (12, 6)
    assert set(cli("personalization", *given, "--reruns", 99)["scores"]) == set(means["adaptive"].index)
    assert cli("personalization", *given[:3], "--reruns", 99, "--json")["fixed_probability"] == pytest.approx(0.6)
    assert cli("counterfactuals", *given, "--option", "new", "--method", "user")["rows"] == len(diary)
    assert "its arms are: adaptive, uniform, control" in cli("evaluate", *given, "--arm", "x", fails=True)
    assert "the options are: standard, new" in cli("counterfactuals", *given, "--option", "tip", fails=True)


def test_a_pooled_policy_with_options_a_cap_and_histories_is_followed():
    study = two_nudges().model_copy(update={"arms": {}})
    trial = lived(made_up_users(study, days=20, people=8))
    trial.loc[trial["capped"] == 1, "available"] = 0
    assert evaluate(trial, study).differences["estimate"]["doubly_robust", "study"] == 0
    assert personalization(trial, study, feature="burden", reruns=99).mismatch < 1e-9
