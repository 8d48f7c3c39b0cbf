import numpy as np
import pytest

from benchmarks.pooling import held_out_regret
from benchmarks.published import replay_table_b1
from offline import sample_trial, simulate, write_trial
from offline.replay.runs import decompose
from offline.replay.scenario import Scenario
from offline.replay.truth import Truth
from offline.tables.features import feature_table
from policy import Component, revise_study
from stepcue.errors import StepcueError


@pytest.fixture(scope="module")
def trial():
    return sample_trial(participants=10, days=21)


def test_table_b1_is_reproduced(data):
    table = replay_table_b1(data / "thesis.csv")
    assert len(table) == 48
    np.testing.assert_allclose(table[["our mean", "our sd"]], table[["mean", "sd"]], rtol=0, atol=0.01)


@pytest.mark.parametrize(
    ("cohort", "heterogeneity", "ratio"), [(91, 0, 0.5), (91, 0.1, 0.5), (91, 0.2, 0.8), (91, 0.5, 1.05), (10, 0, 1.05)]
)
def test_pooling_pays_on_held_out_participants(data, cohort, heterogeneity, ratio):
    _, alone, pooled = held_out_regret(data / "walking.csv", cohort, heterogeneity, users=910)
    assert pooled["mean"] <= ratio * alone["mean"]
    assert ratio > 1 or pooled["sd"] < alone["sd"]


def test_variance_is_decomposed_by_how_often_each_participant_was_drawn():
    # Participants 0 and 2 have means 2 and 6, around an overall 3.
    parts = decompose(np.array([1.0, 2, 3, 6]), np.array([0, 0, 0, 2]))
    assert parts == pytest.approx({"mean": 3, "sd": 3.5**0.5, "within": 2 / 4, "between": (3 * 1 + 9) / 4})


def test_a_fixed_probability_has_no_chance_in_its_expected_regret(trial):
    result = simulate(trial, variant=0.25, users=400).to_dict()
    assert result["muer"]["within"] == pytest.approx(0, abs=1e-20)
    assert result["suggestions_per_day"] == pytest.approx(0.25 * 5 * trial.available.mean(), rel=0.05)
    assert result["dosage_binds"] == result["clipping_binds"] == 0


def test_a_variant_keeps_only_what_it_names(trial, study):
    def muer(study, variant=None):
        return simulate(trial, study, variant=variant, users=64).to_dict()["muer"]["mean"]

    assert muer(study, "pc") == muer(revise_study(study, policy={"dosage": None, "action_centering": False}))
    assert muer(study, "ac fc pc") == muer(study)
    assert len({muer(study, variant) for variant in ("none", "small", "ac", "fc", "pc")}) == 5


def test_a_study_that_is_never_updated_stays_at_its_prior(trial, study):
    never = simulate(trial, variant="pc", update_every=21, users=64).users
    unable = simulate(trial, revise_study(study, policy={"gamma": 0.0}), variant="pc", users=64).users
    np.testing.assert_allclose(never, unable)


def test_the_nonlinear_truth_finds_a_curved_effect(study):
    points = sample_trial(participants=20).query("available == 1")
    features = feature_table(points, study)
    effect = 2 * np.tanh(features.study_day) ** 2 - np.tanh(features.study_day) * np.tanh(features.steps_sd_7d)
    points = points.assign(outcome=np.exp(3 + points.action * effect) - 0.5)
    np.testing.assert_allclose(Truth.fitted(points, study, "nonlinear").effects(points)[:, 0], effect, atol=1e-6)
    assert np.abs(Truth.fitted(points, study, "linear").effects(points)[:, 0] - effect).max() > 0.5


def test_heterogeneity_is_the_sd_of_each_effect_coefficient(trial, study):
    study = revise_study(study, prior={"effect": {"intercept": {"mean": 0, "variance": 1}}})
    trace = Scenario(users=1000, heterogeneity=0.3).draw(trial, study).trace(Component(study))
    effects = np.unique(trace.channels["effect"])
    assert (len(effects), effects.std()) == (1000, pytest.approx(0.3, rel=0.07))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variant": "ac xx"}, "variant is 'ac xx'"),
        ({"variant": "1.5"}, "variant is '1.5'"),
        ({"users": 0}, "users is 0"),
        ({"heterogeneity": float("nan")}, "heterogeneity is nan"),
        ({"truth_from": ["nobody"]}, "no participant nobody"),
    ],
)
def test_bad_options_are_named(trial, options, message):
    with pytest.raises(StepcueError, match=message):
        simulate(trial, **options)


def test_the_command_gives_json_and_a_page_with_every_quality_metric(trial, cli, tmp_path):
    write_trial(trial, path := tmp_path / "trial.csv")
    options = ["--participants", "sim3", "--truth-from", "sim1,sim2", "--users", 50, "--cohort", 10, "--json"]
    result = cli("simulate", path, *options, "--report", tmp_path / "report.html")
    assert result["decisions"] == 50 * trial.query("participant == 'sim3'").available.sum()
    assert set(result["muer"]) == set(result["muar"]) == {"mean", "sd", "within", "between"}
    assert list(result["beside"]) == ["ac fc pc pooled", "fixed 0.6"]
    assert cli("simulate", path, *options) == result != cli("simulate", path, *options, "--seed", 1)
    page = (tmp_path / "report.html").read_text()
    assert all(f"Quality metric {number}." in page for number in range(1, 20))
    assert 'src="http' not in page
