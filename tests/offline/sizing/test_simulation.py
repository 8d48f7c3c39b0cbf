import numpy as np
import pandas as pd
import pytest

from offline import effect, power, sample_trial, write_trial
from offline.sizing.testing import effect_tests
from policy import revise_study, write_study
from policy.study_file import shipped_study
from stepcue.errors import StepcueError
from tests.offline.inference.trials import randomized

OPTIONS = ["tip", "dare"]
ARMS = {"adaptive": {"share": 2}, "uniform": {"probability": 0.5}, "control": {"probability": 0}}


@pytest.mark.parametrize(
    ("binary", "moderators", "controls"), [(False, ["day"], ["x"]), (False, [], ["x"]), (True, [], [])]
)
def test_the_sums_give_the_p_values_of_effect(binary, moderators, controls):
    # The sums hold only a moderator's weighted mean, which is its plain one where all weights are 1.
    trial = randomized(chances=(0.6,) if moderators else (0.4, 0.8), options=OPTIONS)
    trial = trial.assign(option=trial["action"].map(dict(enumerate(OPTIONS, 1))), one=1)
    trial["outcome"] = (trial["outcome"] > 0.3) * 1 if binary else trial["outcome"] + 1000
    z, chances = trial[["one", *moderators, *controls, "outcome"]].to_numpy(float), trial.filter(like="probability_")
    taken = np.c_[1 - trial["probability"], chances][trial.index, trial["action"]]
    moments = np.zeros((30, 3, len(z.T), len(z.T)))
    np.add.at(moments, (trial.index // 40, trial["action"]), z[:, :, None] * z[:, None] / taken[:, None, None])
    # The second trial has nobody who was sent the last option, and so no test.
    both = np.stack([moments, moments * np.array([1, 1, 0])[:, None, None]])
    tests = effect_tests(both, np.tile(chances.mean(), (2, 1)), OPTIONS, moderators, binary)

    result = effect(trial, moderators=moderators, controls=controls)
    found = result.ratios or result.differences
    expected = [found.averages.overall["p"], *found.moderation["p"], *found.averages.by_option["p"]]
    np.testing.assert_allclose([t.p[0] for t in tests.values()], [*expected, *found.averages.pairs["p"]], rtol=1e-6)
    assert tests["option dare"].p[1] == 1


@pytest.mark.parametrize("binary", [False, True])
def test_under_fixed_randomization_it_agrees_with_the_formula(binary):
    study = revise_study(
        shipped_study("plain"), slots_per_day=2, policy={"allocation": {"rule": "fixed", "probabilities": [0.4]}}
    )
    study = revise_study(study, outcome={"kind": "binary", "range": (0, 1)}) if binary else study
    asked = {"days": 20, "availability": 0.7, "dropout": 0.2, "missing": 0.1, "participants": 50}
    asked |= {"rate": 0.2, "ratio": 1.3} if binary else {"effect": 0.14}
    simulated = power(study, trials=3000, **asked)
    assert simulated.power == pytest.approx(power(slots=2, probability=0.4, **asked).power, abs=0.03)
    assert 0.03 < simulated.tests["false_findings"]["average"] < 0.07


def test_the_search_for_participants_and_for_the_smallest_effect(study):
    found = power(study, days=10, effect=0.15, trials=300)
    assert 0.8 <= found.power < 0.87
    fewer = power(study, days=10, effect=0.15, trials=300, participants=int(0.7 * found.participants))
    assert fewer.power < 0.75
    least = power(study, days=10, trials=300, participants=found.participants, power=0.8).to_dict()
    assert least["effect"] == pytest.approx(0.15, rel=0.12)


def test_each_option_arm_and_moderator_has_its_power(study):
    study = revise_study(study, options=OPTIONS, arms=ARMS, policy={"pooling": True})
    tests = power(study, days=10, effect=[0, 0.6], moderators="slot", participants=48, trials=100).tests
    real = ["average", "option dare", "option dare against tip"]
    assert (tests["power"][real] > 0.9).all()
    assert tests["power"]["arm control against adaptive"] > 0.5
    assert (tests["power"][["option tip", "moderator slot"]] < 0.12).all()
    assert 0.02 < tests["false_findings"].mean() < 0.08


def test_the_command_with_a_pilot_and_its_report(cli, study, tmp_path):
    write_study(study, tmp_path / "s.toml")
    write_trial(sample_trial(participants=20, days=7), tmp_path / "p.csv")
    files = ("--study", tmp_path / "s.toml", "--pilot", tmp_path / "p.csv", "--report", tmp_path / "r.html")
    found = cli("power", *files, "--effect", 0.2, "--participants", 30, "--trials", 400, "--json")
    trade = pd.DataFrame(found["trade"]).set_index("least")
    assert trade["gain"][0.05] > trade["gain"][0.5]
    assert trade["participants"][0.05] > trade["participants"][0.5]
    assert "We will enrol 30 participants for 7 days" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"slots": 3}, "--slots is for the formula"),
        ({"rate": 0.1, "ratio": 1.2}, "binary or count"),
        ({"test": "arms"}, "expected one of: average"),
        ({"moderators": "mood"}, "has no mood"),
        ({"moderators": "day", "controls": "study_day"}, "study_day is constant, or"),
        ({"effect": 0.0}, "more than 2,000"),
    ],
)
def test_what_cannot_be_simulated(study, asked, message):
    with pytest.raises(StepcueError, match=message):
        power(study, days=2, trials=50, **asked)
