"""Tables and options that a hurried analyst gives by mistake."""

import numpy as np
import pytest

import offline
from policy import load_study
from stepcue import StepcueError


@pytest.fixture(scope="module")
def trial():
    return offline.sample_trial(participants=6, days=20)


def test_a_constant_outcome_is_not_replayed(trial):
    constant = trial.assign(outcome=5.0)
    with pytest.raises(StepcueError, match="every outcome is the same"):
        offline.simulate(constant, users=10)
    with pytest.raises(StepcueError, match="every outcome is the same"):
        offline.power(load_study(), constant, participants=30, trials=100)


def test_a_replay_names_the_faults_of_its_pilot(trial):
    def said(pilot):
        return str(offline.simulate(pilot, users=10))

    assert "may be wrong" not in said(trial)
    assert "do not occur at the logged probabilities" in said(trial.assign(probability=0.2))
    lost = (trial["action"] == 0) & (trial["day"] % 2 == 0)
    assert "missing at different rates" in said(trial.assign(outcome=np.where(lost, np.nan, trial["outcome"])))


def test_one_participant_gets_no_recommendation(trial):
    result = offline.simulate(trial[trial["participant"] == trial["participant"][0]], users=10)
    assert result.conclusion.startswith("One participant cannot show")
    assert "only for chance in the replay" in str(result)


@pytest.mark.parametrize(("name", "meant"), [("outcom", "outcome"), ("Outcome", "outcome"), ("avail", "available")])
def test_a_misspelt_name_does_not_leave_another_column_in_use(trial, tmp_path, name, meant):
    trial.assign(other=1).to_csv(path := tmp_path / "trial.csv", index=False)
    with pytest.raises(StepcueError, match=f"did you mean --column {meant}=other"):
        offline.read_trial(path, columns={name: "other"}, others=[])


def test_a_name_that_is_only_unused_is_noted(trial, tmp_path):
    trial.assign(other=1).to_csv(path := tmp_path / "trial.csv", index=False)
    unused, used = (offline.read_trial(path, columns={"age": "other"}, others=others) for others in ([], ["age"]))
    assert "does not use" in str(offline.effect(unused))
    assert "does not use" not in str(offline.effect(used))


def test_a_study_of_one_component_asks_which_before_it_checks_the_rows(trial):
    both = trial.loc[trial.index.repeat(2)].assign(component=["walk", "diary"] * len(trial))
    both.loc[both["component"] == "diary", "outcome"] = -1
    with pytest.raises(StepcueError, match="choose one of diary, walk with --component"):
        offline.as_trial(both, load_study())
    assert len(offline.as_trial(both, load_study(), component="walk")) == len(trial)
