"""What analysts simulate is what phones get."""

import numpy as np
import pandas as pd
import pytest

from policy import load_study, revise_study
from policy.study_file import SHIPPED, shipped_study
from service.trial import decisions
from service.trial.trial import start_trial
from tests.offline.replay.made_up import chance_columns, draw_of, lived, made_up_users
from tests.policy.designs import two_nudges
from tests.service.driver import START, Driver

DOSAGE = {"window": 8, "target": 2, "strength": 0.1}
STUDIES = {name: shipped_study(name) for name in SHIPPED} | {
    "heartsteps-v2": revise_study(shipped_study("heartsteps-v2"), policy={"warm_up": {"days": 1, "probability": 0.25}}),
    "drifting": revise_study(load_study(), policy={"gamma": 0.95, "dosage": DOSAGE}),
    "uncentred and pooled": revise_study(load_study(), policy={"action_centering": False, "pooling": True}),
    "two nudges": two_nudges(),
    "two nudges on a budget": two_nudges("budget"),
}


@pytest.mark.parametrize("name", STUDIES)
def test_the_same_draws_and_rewards_give_the_same_probabilities(name, tmp_path, monkeypatch):
    study = STUDIES[name]
    users = made_up_users(study, days=max(20 // study.slots_per_day, 2))
    simulated = lived(users)
    slots = {name: keys.slots_per_day for name, keys in study.components.items()}
    simulated = simulated.assign(moment=(simulated.slot - 0.5) / simulated.component.map(slots)).sort_values("moment")

    def draw(secret, participant, when, slot, component):
        time = (when - START).days * slots[study.names[component]] + slot - 1
        return draw_of(users.seed ^ component, int(participant), time)

    monkeypatch.setattr(decisions, "uniform_draw", draw)
    with start_trial(f"sqlite:///{tmp_path}/trial.db", study, True) as running:
        api, served = Driver(running, tmp_path), {}
        for participant in simulated.participant.unique():
            api.enrol(str(participant), arm=next(iter(study.arms), None))
        for day, rows in simulated.groupby("day"):
            api.set_clock(day)
            for index, row in rows.to_dict("index").items():
                point = {"id": row["participant"], "day": day, "slot": row["slot"], "component": row["component"]}
                context = {name: row[name] for name in study.inputs if not pd.isna(row[name])}
                reply = api.decide(**point, available=bool(row["available"]), context=context)
                served[index] = reply | {f"probability_{k}": p for k, p in reply.get("probabilities", {}).items()}
                if not pd.isna(row["outcome"]):
                    api.outcome(**point, value=row["outcome"])
            api.update(day)
    served = pd.DataFrame.from_dict(served, orient="index").loc[simulated.index]
    columns = ["probability", *chance_columns(study)]
    assert simulated.probability.nunique() > (5 if study.learns else 1)
    np.testing.assert_allclose(served[columns], simulated[columns], rtol=0, atol=1e-9)
    np.testing.assert_array_equal(served.action, simulated.action)
