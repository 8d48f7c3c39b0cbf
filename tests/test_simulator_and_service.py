"""What analysts simulate is what phones get."""

import numpy as np
import pandas as pd
import pytest

from offline import sample_trial
from offline.replay.scenario import Scenario
from policy import Component, revise_study
from service.trial import decisions
from service.trial.trial import start_trial
from tests.offline.replay.made_up import draw_of
from tests.service.driver import START, Driver

DOSAGE = {"window": 8, "target": 2, "strength": 0.1}


@pytest.mark.parametrize("policy", [{"gamma": 0.95}, {"action_centering": False}, {"pooling": True}], ids=str)
def test_the_same_draws_and_rewards_give_the_same_probabilities(study, policy, tmp_path, monkeypatch):
    study = revise_study(study, outcome={"range": (0, 1e9)}, policy=policy | {"dosage": DOSAGE})
    trial = sample_trial(participants=4, days=9)
    trial["outcome"] += 100  # so that no simulated reward stands for fewer than 0 steps
    users = Scenario(users=6, cohort=6).draw(trial, study)
    trace = users.trace(Component(study))

    def draw(secret, participant, when, slot, component):
        return draw_of(users.seed, int(participant), (when - START).days * 5 + slot - 1)

    people = {}
    for user, source in enumerate(trial.participant.unique()[users.sources]):
        rows = people[str(user)] = trial[trial.participant == source].drop(columns="participant")
        rows.loc[rows.available == 1, "outcome"] = np.exp(trace.channels["reward"][trace.users == user]) - 0.5

    monkeypatch.setattr(decisions, "uniform_draw", draw)
    with start_trial(f"sqlite:///{tmp_path}/trial.db", study, True) as running:
        api = Driver(running, tmp_path)
        for participant in people:
            api.enrol(participant)
        api.play(people)
        served = api.export().query("available == 1")
    simulated = pd.DataFrame(trace.channels)
    assert simulated.probability.nunique() > 50
    np.testing.assert_allclose(served.probability, simulated.probability, rtol=0, atol=1e-9)
    np.testing.assert_array_equal(served.action, simulated.action)
