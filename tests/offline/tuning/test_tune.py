import numpy as np
import pytest
from distributed import LocalCluster

from offline import compare, fit, sample_trial, tune, write_trial
from offline.reward.model import least_squares
from offline.tables.analysis import analysis_rows
from offline.tuning import workers
from offline.tuning.changes import edges
from offline.tuning.search import Sweep
from offline.tuning.training import Training
from policy import load_study, revise_study
from stepcue.errors import StepcueError
from tests.policy.designs import two_nudges

QUICK = {"users": 64, "cycles": 1, "values": 4}
QUICK_OPTIONS = ["--users", 64, "--cycles", 1, "--values", 3]


@pytest.fixture(autouse=True)
def unfinished(tmp_path, monkeypatch):
    monkeypatch.setattr(workers.platformdirs, "user_cache_path", lambda name: tmp_path)
    return tmp_path / "unfinished"


@pytest.fixture(scope="module")
def trial():
    return sample_trial(participants=9, days=21)


@pytest.fixture
def path(trial, tmp_path):
    write_trial(trial, tmp_path / "trial.csv")
    return tmp_path / "trial.csv"


def test_the_written_study_keeps_the_teams_protections(trial, path, study, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("tune", path, *QUICK_OPTIONS, "--adopt-tuned", "--json")
    written, fitted = load_study("tuned.toml"), fit(trial).to_dict()
    assert (written.policy.dosage, written.policy.clip) == (study.policy.dosage, study.policy.clip)
    assert written.policy.gamma == result["parameters"]["gamma"]
    assert written.prior.effect["intercept"].mean == pytest.approx(fitted["effect"]["intercept"]["estimate"], rel=1e-5)
    assert "The file tuned.toml has the tuned values" in result["conclusion"]
    change = {"key": "policy.noise_variance", "old": 7.35, "new": written.policy.noise_variance}
    assert change in result["changes"]
    assert list(result["held_out"]) == ["tuned", "refitted", "untuned", "fixed"]
    assert sorted(one for fold in result["folds"] for one in fold["held_out"]) == sorted(set(trial.participant))
    assert "tuned.toml exists" in cli("tune", path, *QUICK_OPTIONS, fails=True)


def test_the_teams_study_is_kept_unless_a_change_is_a_clear_gain(study):
    trial = sample_trial(participants=24, days=21)
    kept = tune(trial, study, **QUICK)
    assert (kept.recommended, kept.study, kept.to_dict()["changes"]) == ("untuned", study, [])
    assert kept.conclusion.startswith("Keep your study")
    assert "policy.noise_variance" in list(kept.tables()["Old and new values"]["key"])

    helped = trial.assign(outcome=(trial.outcome * (1 + 9 * trial.action)).clip(upper=20_000))
    mistaken = revise_study(study, prior={"effect": {"intercept": {"mean": -1, "variance": 0.001}}})
    changed = tune(helped, mistaken, **QUICK)
    assert changed.recommended != "untuned"
    assert changed.differences[changed.recommended, "untuned"].high < 0 < changed.study.prior.effect["intercept"].mean


def test_a_value_at_the_end_of_its_range_is_named():
    def sweep(name, chosen):
        return Sweep(1, name, [0.1, 0.5, 1.0], None, None, chosen)

    sweeps = [sweep("strength", 0.1), sweep("strength", 0.5), sweep("prior_variance", 0.1), sweep("window", 1.0)]
    assert edges([*sweeps, sweep("gamma", 1.0)]) == {"prior_variance": "lowest", "window": "highest"}


def test_dosage_feedback_is_tuned_to_hold_back_only_where_people_tire(trial):
    def sent(**world):
        result = tune(trial, tune_dosage=True, effects=[0.5], folds=2, **QUICK, **world)
        return result.held_out["tuned"]["suggestions_per_day"]

    assert sent(burden=-0.1) < 0.6 * sent()


def test_a_component_with_options_and_histories_is_tuned_beside_the_others():
    study = two_nudges()
    trial = sample_trial(study, participants=12, days=14)
    result = tune(trial, study, adopt_tuned=True, folds=2, users=12, cycles=1, values=2)
    assert result.study.components["diary"] == study.components["diary"]
    assert (result.study.policy.cap, result.study.policy.long_run) == (study.policy.cap, study.policy.long_run)
    fitted = least_squares(analysis_rows(trial, study)[0], study).effect[::3]
    means = [result.study.prior.of_option(option)["intercept"].mean for option in study.options]
    np.testing.assert_allclose(means, fitted, rtol=1e-5)
    with pytest.raises(StepcueError, match=r"fixed rule learns nothing.*choose walk with --component"):
        tune(trial, study, component="diary")


def test_dosage_is_tuned_only_when_asked(trial, study):
    result = tune(trial, tune_dosage=True, adopt_tuned=True, **QUICK)
    found, dosage = result.final.parameters, result.study.policy.dosage
    assert len(found) == 6
    assert (dosage.window, dosage.target) == (found["window"], int(found["target_share"] * found["window"]))
    assert result.study.policy.clip == study.policy.clip


@pytest.mark.parametrize("prior", ["split", "zero"])
def test_held_out_outcomes_reach_neither_the_search_nor_the_prior(trial, prior):
    held_out = ["sim1", "sim2", "sim3"]
    changed = trial.assign(outcome=trial.outcome.mask(trial.participant.isin(held_out), 500 * trial.action))
    one, other = (tune(table, folds=[held_out], prior=prior, **QUICK) for table in (trial, changed))
    assert one.folds == other.folds
    np.testing.assert_array_equal(one.runs["tuned"][0].policy.prior, other.runs["tuned"][0].policy.prior)
    assert other.runs["tuned"][0].users.world.coefficients["effect", None, "intercept"] == pytest.approx(
        np.log(500.5 / 0.5)
    )


def test_each_half_is_replayed_with_the_other_halfs_fit_as_its_prior(trial):
    (first, first_prior), (second, second_prior) = tune(trial, **QUICK).final.training.worlds
    assert len(first.world.participants) + len(second.world.participants) == 9
    np.testing.assert_allclose(first_prior.effect, list(second.world.coefficients.values())[8:])
    np.testing.assert_allclose(second_prior.effect, list(first.world.coefficients.values())[8:])


def test_a_pooled_study_stays_pooled(trial, study):
    result = tune(trial, revise_study(study, policy={"pooling": True}), cohort=16, heterogeneity=0.1, **QUICK)
    assert (result.final.study.policy.pooling, result.final.study.policy.gamma) == (True, 1)
    assert result.held_out["refitted"] != result.held_out["refitted_unpooled"]


def test_an_interrupted_run_resumes(trial, monkeypatch, unfinished):
    scored, score, room = [], Training.score, np.inf

    def counting(self, candidates):
        if len(scored) >= room:
            raise KeyboardInterrupt
        scored.extend(candidates)
        return score(self, candidates)

    monkeypatch.setattr(Training, "score", counting)
    whole, needed = tune(trial, **QUICK).to_dict(), len(scored)
    scored.clear()
    room = needed // 2
    with pytest.raises(KeyboardInterrupt):
        tune(trial, **QUICK)
    scored.clear()
    room = np.inf
    assert tune(trial, **QUICK).to_dict() == whole
    assert 0 < len(scored) < 0.7 * needed
    assert not list(unfinished.iterdir())


def test_dask_workers_give_the_same_result(trial):
    alone = tune(trial, folds=2, **QUICK)
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        spread = tune(trial, folds=2, scheduler=cluster.scheduler_address, **QUICK)
        assert cluster.scheduler.n_tasks > 0
    assert spread.to_dict() == alone.to_dict()
    for one, other in zip(spread.final.sweeps, alone.final.sweeps, strict=True):
        np.testing.assert_array_equal(one.mean, other.mean)


def test_compare_runs_every_variant_on_every_fold(path, cli):
    folds = ["--folds", "sim1,sim2,sim3/sim4,sim5,sim6"]
    result = cli("compare", path, *folds, *QUICK_OPTIONS, "--cohort", 8, "--json")
    variants = result["variants"]
    assert len(variants) == 13
    assert result["folds"][1] == {"held_out": ["sim4", "sim5", "sim6"]}
    assert [len(variants[name]["folds"][0]["parameters"]) for name in ("ac fc pc", "ac fc pc pooled", "ac")] == [
        6,
        5,
        3,
    ]
    for variant in variants.values():
        muer = variant["test"]["muer"]
        assert muer["within"] + muer["between"] == pytest.approx(muer["sd"] ** 2)
        assert muer["mean"] == pytest.approx(np.mean([fold["test"]["muer"]["mean"] for fold in variant["folds"]]))
    assert {"fc", "pc"} <= set(result["recommended"].split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 10}, "folds is 10"),
        ({"folds": [[f"sim{number}" for number in range(1, 9)]]}, "leaves 1 of the 9"),
        ({"sd_cutoff": 0.5}, "sd_cutoff is 0.5"),
        ({"prior": "flat"}, "prior is 'flat'"),
    ],
)
def test_bad_options_are_named(trial, options, message):
    with pytest.raises(StepcueError, match=message):
        compare(trial, **options)
