import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from benchmarks.inference import reports
from benchmarks.worlds import POOLED, STUDY, World
from offline import personalization, sample_trial, write_trial
from offline.inference import reruns
from offline.inference.personalization.ranks import rank_scores
from offline.replay import world as replayed
from offline.replay.users import SimulatedUsers
from offline.tables.features import feature_table
from policy import Component
from stepcue.errors import StepcueError


@pytest.mark.parametrize("feature", [None, "other_location"])
def test_scores_against_bayesian_regression(adaptive, feature):
    own = adaptive[adaptive["participant"] == "4"]
    f1, f2 = (feature_table(own, STUDY, terms).to_numpy() for terms in (STUDY.prior.baseline, STUDY.prior.effect))
    design = np.c_[f1, (own["action"] - own["probability"]).to_numpy()[:, None] * f2]
    prior, chances = np.array([c.mean for _, terms in STUDY.prior for c in terms.values()]), []
    for day, context in zip(own["day"], f2, strict=True):
        past = (own["day"] < day) & own["outcome"].notna()
        covariance = np.linalg.inv(np.eye(12) / 0.1 + design[past].T @ design[past] / 7.35)
        mean = covariance @ (prior / 0.1 + design[past].T @ own["outcome"][past] / 7.35)
        direction = np.r_[np.zeros(8), [0, 0, 1, 0] if feature else context]
        chances.append(norm.cdf(direction @ mean / np.sqrt(direction @ covariance @ direction)))
    scores = personalization(adaptive, STUDY, feature=feature, reruns=99).scores
    assert scores.loc["4", ["score", "share"]].tolist() == pytest.approx(
        [np.mean(chances), np.mean(np.array(chances) > 0.5)]
    )


def test_ranks_are_exact_when_the_real_run_is_one_of_the_reruns():
    runs = np.random.default_rng(0).beta(0.5, 2, (100, 6))
    ranks = [rank_scores(runs[real], np.delete(runs, real, axis=0)) for real in range(100)]
    assert sorted(rank.participants["p"][0] for rank in ranks) == pytest.approx(np.arange(1, 101) / 100)
    assert 3 <= sum(rank.p <= 0.05 for rank in ranks) <= 5


def test_one_strong_participant_among_many_is_found(population):
    world = World.of(population, {}, {})
    trial = world.trial(STUDY, 40, seed=0)
    strong = World(trial, trial["outcome"].to_numpy(), 3.0 * (trial["participant"] == "7").to_numpy())
    played = (
        SimulatedUsers(replayed.World(STUDY, trial, strong.baseline, strong.effect), np.arange(40), 9)
        .trace(Component(STUDY))
        .channels
    )
    result = personalization(
        trial.assign(probability=played["probability"], action=played["action"], outcome=played["reward"]), STUDY
    )
    assert result.discoveries == ["7"]
    assert result.scores["percentile"]["7"] == 100


@pytest.mark.parametrize(
    ("scenario", "beyond_chance", "personalized"),
    [
        ("No effect", False, False),
        ("The same effect for all", True, False),
        ("Own effects of ±1", True, True),
        ("Location: no part, own effects of ±1", False, False),
        ("Location: own parts of ±1", True, True),
    ],
)
def test_size_and_power(population, scenario, beyond_chance, personalized):
    found = reports(population, scenario, STUDY, participants=30, trials=8 if personalized else 25)
    for share, expected in ((found["Beyond chance"], beyond_chance), (found["Personalized"], personalized)):
        assert share >= 0.85 if expected else share <= 0.16


def test_only_the_policy_that_ran_is_rerun(world, adaptive):
    pooled = world.trial(POOLED, 20, seed=0)
    result = personalization(pooled, POOLED, reruns=99)
    assert result.pooled
    assert result.mismatch < 1e-9
    for trial, study in ((pooled, STUDY), (adaptive, POOLED)):
        with pytest.raises(StepcueError, match="is not the policy that ran"):
            personalization(trial, study, reruns=99)


def test_a_pooled_cohort_learns_by_the_calendar(adaptive):
    late = adaptive["participant"] == "0"
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(adaptive["day"] + 100 * late, "D")
    dated = adaptive.assign(date=dates.dt.strftime("%Y-%m-%d"))
    staggered, others = reruns.follow(dated, POOLED, 0), reruns.follow(adaptive[~late], POOLED, 0)
    np.testing.assert_allclose(staggered.coefficients[~late], others.coefficients, atol=1e-6)
    assert np.abs(staggered.coefficients[0] - others.coefficients[0]).max() > 0.02
    with pytest.raises(StepcueError, match="date is 10/04/2024"):
        reruns.follow(adaptive.assign(date=dates.dt.strftime("%d/%m/%Y")), POOLED, 0)


def test_the_seed_fixes_the_result_whatever_the_batches(adaptive, monkeypatch):
    first = personalization(adaptive, STUDY, reruns=99, seed=3).to_dict()
    monkeypatch.setattr("offline.replay.users.GROUP", 70)
    assert personalization(adaptive, STUDY, reruns=99, seed=3).to_dict() == first
    assert personalization(adaptive, STUDY, reruns=99, seed=4).to_dict() != first


def test_the_command_on_a_trial_with_fixed_randomization(cli, tmp_path):
    write_trial(sample_trial(participants=5), tmp_path / "t.csv")
    result = cli("personalization", tmp_path / "t.csv", "--report", tmp_path / "r.html", "--json")
    assert (result["fixed_probability"], len(result["scores"]), result["reruns"]) == (0.6, 5, 500)
    assert (tmp_path / "r.html").read_text().count("<figure") == 3
    assert "expected one of intercept, study_day" in cli(
        "personalization", tmp_path / "t.csv", "--feature", "x", fails=True
    )
