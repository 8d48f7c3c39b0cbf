import numpy as np
import pandas as pd
import pytest

from benchmarks.inference import CANDIDATE, covered_shares
from benchmarks.worlds import POOLED, STUDY
from offline import evaluate, sample_trial, write_trial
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
    assert "no delayed effects" in (tmp_path / "r.html").read_text()
    assert "not in the range" in cli("evaluate", "t.csv", "--probability", "60", fails=True)
