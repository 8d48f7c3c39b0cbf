import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.evaluation import WORLDS, Habit, arm_coverage, judged
from benchmarks.inference import CANDIDATE, covered_shares
from benchmarks.worlds import POOLED, STUDY
from offline import evaluate, sample_trial, write_trial
from offline.inference.evaluation.arms import welch
from offline.inference.evaluation.delayed import earlier
from offline.tables.features import feature_table
from policy import revise_study, write_study
from stepcue.errors import StepcueError
from tests import plain


def plain_estimates(rows, target):
    """Each row's doubly robust term, refitting without each participant in turn, and its weight."""
    features, action = feature_table(rows, STUDY), rows["action"].to_numpy()
    f1, f2 = features[list(STUDY.prior.baseline)].to_numpy(), features[list(STUDY.prior.effect)].to_numpy()
    without, sent = np.empty((2, len(rows)))
    for one in rows["participant"].unique():
        own = (rows["participant"] == one).to_numpy()
        theta = np.linalg.lstsq(np.c_[f1, action[:, None] * f2][~own], rows["outcome"][~own])[0]
        without[own], sent[own] = f1[own] @ theta[:8], np.c_[f1, f2][own] @ theta
    weight = (target / rows["probability"]) ** action * ((1 - target) / (1 - rows["probability"])) ** (1 - action)
    return target * sent + (1 - target) * without + weight * (rows["outcome"] - np.where(action, sent, without)), weight


def jackknife(statistic, rows):
    ids = rows["participant"].unique()
    others = np.array([statistic(rows["participant"] != one) for one in ids])
    return statistic(rows["participant"].notna()), np.sqrt(
        (len(ids) - 1) / len(ids) * ((others - others.mean()) ** 2).sum()
    )


def test_against_a_plain_calculation(adaptive):
    candidate = revise_study(CANDIDATE, policy={"dosage": None, "gamma": 0.99})
    result = evaluate(adaptive, STUDY, probabilities=[0.25], candidates={"other": candidate})
    followed = [
        plain.probabilities(candidate, own, centre_on_logged=True)
        for _, own in adaptive.groupby("participant", sort=False)
    ]
    rows = adaptive.assign(other=np.concatenate(followed)).dropna(subset="outcome")
    logged, outcome = plain_estimates(rows, rows["probability"])[0], rows["outcome"]
    for name, target in {"never": 0.0, "fixed 0.25": 0.25, "other": rows["other"]}.items():
        robust, weight = plain_estimates(rows, target)
        expected = [
            jackknife(lambda used, robust=robust: robust[used].mean(), rows),
            jackknife(lambda used, weight=weight: np.average(outcome[used], weights=weight[used]), rows),
            jackknife(lambda used, robust=robust: (robust - logged)[used].mean(), rows),
            jackknife(lambda used, w=weight: np.average(outcome[used], weights=w[used]) - outcome[used].mean(), rows),
        ]
        ours = pd.concat([table.xs(name, level="policy") for table in (result.values, result.differences)])
        np.testing.assert_allclose(ours[["estimate", "se"]], expected, rtol=1e-7)
        assert result.policies["effective_rows"][name] == pytest.approx(weight.sum() ** 2 / (weight**2).sum())


@pytest.mark.parametrize("study", [STUDY, POOLED], ids=["alone", "pooled"])
def test_the_policy_that_ran_differs_from_itself_by_nothing(world, study):
    result = evaluate(world.trial(study, 12, seed=1), study, seed=5)
    assert result.differences.xs("study", level="policy")[["estimate", "se"]].eq(0).all(axis=None)
    assert "is the same as the study file" in result.conclusion


def test_pooling_widens_the_intervals_of_differences(world):
    trial = world.trial(POOLED, 12, seed=1)
    unaware, aware = evaluate(trial, STUDY), evaluate(trial, STUDY, candidates={"ran": POOLED})
    assert "No study file given reproduces" in str(unaware)
    ratio = aware.differences["se"]["weighted", "never"] / unaware.differences["se"]["weighted", "never"]
    assert 1.01 < ratio < 1.6


def test_a_candidate_regulates_its_own_dosage(world):
    """Were it to count the log's suggestions, which are too many for it, it would stay at its lower limit."""
    eager = world.trial(revise_study(STUDY, policy={"clip": (0.8, 0.8)}), 60, seed=0)
    estimated = evaluate(eager, CANDIDATE).policies["mean_probability"]["study"]
    assert estimated == pytest.approx(world.trial(CANDIDATE, 60, seed=0)["probability"].mean(), abs=0.03)


def test_intervals_cover_the_truth(population):
    covered = covered_shares(population, STUDY, participants=37, trials=60)
    assert covered.min() >= 0.85
    assert 0.92 <= covered.mean() <= 0.98


def test_no_overlap_is_refused(adaptive):
    certain = adaptive.copy()
    certain.loc[:4, ["probability", "action"]] = 1
    with pytest.raises(StepcueError, match="no overlap with the policy 'never': at 5 available"):
        evaluate(certain, STUDY)
    with pytest.raises(StepcueError, match="too little overlap with the policy 'never': it is worth 0 "):
        evaluate(adaptive.assign(probability=0.9999, action=1), STUDY)
    with pytest.raises(StepcueError, match="something was sent, there are outcomes of 0 participants"):
        evaluate(adaptive.assign(outcome=adaptive["outcome"].where(adaptive["action"] == 0)), STUDY)
    with pytest.raises(StepcueError, match="need at least 3"):
        evaluate(adaptive, STUDY, participants=["1", "2"])


def test_a_table_of_core_columns_is_taken_as_it_stands(adaptive):
    result = evaluate(adaptive[["participant", "day", "slot", "probability", "action", "outcome"]])
    assert list(result.policies.index) == ["logged", "never", "fixed 0.3", "fixed 0.6"]
    assert result.values["estimate"]["weighted", "logged"] == pytest.approx(adaptive["outcome"].mean())


def test_the_command(cli, study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_trial(sample_trial(participants=10), "t.csv")
    write_study(revise_study(study, policy={"clip": (0.2, 0.2)}), "low.toml")
    result = cli(
        "evaluate", "t.csv", "--candidate", "low.toml", "--probability", "0.2,1", "--report", "r.html", "--json"
    )
    assert list(result["policies"]) == ["logged", "never", "fixed 0.2", "fixed 1", "study", "low.toml"]
    assert result["policies"]["low.toml"] == result["policies"]["fixed 0.2"]
    assert "assumes no delayed effects" in (tmp_path / "r.html").read_text()
    assert "not in the range" in cli("evaluate", "t.csv", "--probability", "60", fails=True)


def test_only_a_trial_that_had_a_bandit_is_asked_whether_it_helped(adaptive):
    assert evaluate(adaptive, STUDY).title == "Did the bandit help?"
    assert "bandit" not in evaluate(sample_trial(participants=5)).title


def test_delayed_effects_are_said_first_and_reverse_the_ranking():
    """A send adds 0.5 now and costs 0.2 at each of the next five points, of which there are 4.75 on average."""
    result = evaluate(WORLDS["A cost at each of the next 5 points"].trial(100, seed=1), probabilities=[0.9])
    values = result.values.loc["doubly_robust"]
    assert result.conclusion.startswith("Earlier sends measurably affect later outcomes")
    assert values["estimate"].sort_values().index.tolist() == ["fixed 0.9", "logged", "never"]
    for name, probability in {"never": 0, "logged": 0.5, "fixed 0.9": 0.9}.items():
        assert values["low"][name] < probability * (0.5 - 0.2 * 4.75) < values["high"][name]
    assert "The best fit is an effect that lasts for 5 decision points" in result.notes()[0]


def test_intervals_hold_the_truth_under_a_bandit_and_habituation():
    shares = judged(WORLDS["Burden and habituation, fading by 15%"], people=40, adaptive=True, trials=20)
    assert shares.iloc[2:].min() >= 0.85


@pytest.mark.parametrize(("decay", "window"), [(0.8, 1 << 40), (1.0, 3)])
def test_earlier_sends_are_weighted_by_time_and_not_by_row(decay, window):
    time, values = np.array([1, 2, 4, 9, 10, 3, 6]), np.arange(1.0, 8)
    lag, same = time[:, None] - time, np.equal.outer(*[np.arange(7) < 5] * 2)
    expected = np.where(same & (lag > 0) & (lag <= window), decay ** (lag - 1.0), 0) @ values
    assert earlier(values, time, np.array([0, 5, 7]), decay, window) == pytest.approx(expected)


def test_uneven_missing_outcomes_are_said_first_and_give_a_range():
    trial = Habit(effect=0).trial(40, seed=1)
    trial.loc[(trial["action"] == 0) & (trial["outcome"] < -0.6), "outcome"] = np.nan
    result = evaluate(trial)
    assert result.conclusion.startswith("Outcomes are missing at different rates")
    assert "by between " in result.conclusion
    for _, never in result.differences.xs("never", level="policy").iterrows():
        assert never["low"] < 0 < never["estimate"] < never["upper"]
        assert never["lower"] == pytest.approx(0, abs=0.06)


def test_a_binary_outcome_gives_rates_and_ratios():
    trial = Habit().trial(30, seed=1)
    trial["outcome"] = 1 * (np.random.default_rng(0).random(len(trial)) < 0.03 * 3 ** trial["action"])
    result, idle = evaluate(trial), trial["outcome"][trial["action"] == 0].mean()
    assert result.ratios["estimate"]["weighted", "never"] == pytest.approx(idle / trial["outcome"].mean())
    assert result.ratios["high"]["doubly_robust", "never"] < 1
    assert "multiplied the rate of the outcome by 0." in result.conclusion
    assert f"from {trial['outcome'].mean():.1%} to " in result.conclusion


def test_welch_against_scipy():
    first, second = np.random.default_rng(0).normal(size=(4, 9)), np.random.default_rng(1).normal(1, 3, (4, 5))
    (difference, se, freedom), theirs = welch(first, second), stats.ttest_ind(first, second, axis=1, equal_var=False)
    np.testing.assert_allclose([difference / se, freedom], [theirs.statistic, theirs.df])


def test_intervals_for_arms_cover():
    assert arm_coverage((10, 5, 5), trials=100).mean() >= 0.9
