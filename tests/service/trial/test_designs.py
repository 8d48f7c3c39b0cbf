"""Components, options, arms and history, from the request to the night and back."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from policy import revise_study
from policy.study_file import SHIPPED, shipped_study
from service.audit.audit import audit
from service.nightly.amend import amend
from service.trial.arms import drawn_arm
from tests.policy.designs import two_nudges
from tests.service.driver import RemoteDriver, home, on
from tests.service.trial.plain_trial import PlainTrial

on_sqlite = pytest.mark.parametrize("backend", ["sqlite"])


def short_warm_up(study):
    return revise_study(study, policy={"warm_up": {"days": 1, "probability": 0.25}}) if study.policy.warm_up else study


@on_sqlite
@pytest.mark.parametrize("name", [*SHIPPED, "drifting", "budget"])
def test_every_probability_is_that_of_plain_numpy(start, name):
    study = short_warm_up(shipped_study(name) if name in SHIPPED else two_nudges(name))
    api, arm = start(study), next(iter(study.arms), None)
    points = PlainTrial(api, study, {"ann": arm, "bob": arm}).run(days=4)
    assert len(api.export()) == len(points)
    assert audit(api.trial).differences == []


def test_two_components_and_three_options_through_gunicorn(serve, start):
    study = two_nudges()
    api = start(study)
    arms = {"a": "adaptive", "b": "adaptive", "c": "adaptive", "d": "uniform", "e": "control"}
    points = pd.DataFrame(PlainTrial(RemoteDriver(serve("--rehearsal")), study, arms).run(days=4))
    assert set(points.reason) == {"randomized", "unavailable", "capped", "fallback"}
    assert set(points.action) == {0, 1, 2, 3}
    assert points.query("participant == 'e'").action.eq(0).all()

    keys = ["participant", "component", "day", "slot"]
    columns = ["action", "probability", "outcome", *study.history]
    exported, expected = (table.sort_values(keys)[columns].to_numpy(float) for table in (api.export(), points))
    np.testing.assert_allclose(exported, expected, rtol=1e-9, atol=1e-9)
    assert audit(api.trial).differences == []


@on_sqlite
def test_options_occur_at_their_logged_rates_and_components_draw_apart(start):
    api = start(revise_study(two_nudges(), policy={"cap": None, "warm_up": None}))
    ids = [f"p{number}" for number in range(50)]
    for id in ids:
        api.enrol(id, arm="adaptive")
    actions = {}
    for name in "walk", "diary":
        items = [
            {"participant": id, "component": name, "date": str(on(day)), "slot": slot, "available": True}
            for id in ids
            for day in range(10)
            for slot in (1, 2)
        ]
        results = pd.DataFrame(api.call("POST", "/v1/decisions", {"decisions": items})["results"])
        for option, chance in pd.DataFrame(results.probabilities.tolist()).items():
            assert abs(((results.option == option) - chance).sum()) < 3.5 * np.sqrt((chance * (1 - chance)).sum())
        actions[name] = results.action > 0
    assert abs(np.corrcoef(*actions.values())[0, 1]) < 3.5 / np.sqrt(1000)


@on_sqlite
def test_each_component_has_its_own_slots_and_outcome_and_the_first_needs_no_name(start):
    api = start(two_nudges())
    api.enrol(arm="uniform")
    assert api.decide(component="walk", status=201) == api.decide(status=200)
    api.decide(component="diary", status=201)
    assert "expected 1 to 2" in api.decide(slot=3, component="diary", status=422)["detail"]
    assert "walk, diary" in api.decide(component="dairy", status=404)["detail"]
    assert "0 or 1" in api.outcome(value=0.5, component="diary", status=422)["detail"]
    point = {"participant": "ann", "date": str(on(0)), "slot": 1}
    items = [{"value": 700}, *({"component": name, "value": value} for name in ("diary", "x") for value in (700, True))]
    results = api.call("POST", "/v1/outcomes", {"outcomes": [point | item for item in items]})["results"]
    assert [result["status"] for result in results] == [200, 422, 200, 422, 422]
    assert api.sql("SELECT component, value FROM outcomes ORDER BY component") == [(0, 700), (1, 1)]


@pytest.mark.parametrize("name", ["oralytics", "heartsteps-v2"])
@on_sqlite
def test_a_decision_takes_two_round_trips_on_day_70_as_on_day_2(start, name, monkeypatch):
    study = shipped_study(name)
    api, trips = start(study, rate_limit=10_000), []
    token, database = api.enrol(), api.trial.database
    for method in "fetch", "append", "reading", "writing":
        real = getattr(database, method)
        monkeypatch.setattr(database, method, lambda *given, real=real: trips.append(real.__name__) or real(*given))
    for day in [*range(3), *range(62, 71)]:
        for component in study.names:
            for slot in range(1, min(study.focus(component).slots_per_day, 2) + 1):
                trips.clear()
                api.decide(day=day, slot=slot, component=component, token=token, status=201)
                assert trips == ["fetch", "append"]
                api.outcome(day=day, slot=slot, value=1, component=component, token=token)
        api.update(day)


def test_outcomes_in_a_batch_and_across_an_amendment_reach_the_history(start, study):
    api = start(study)
    api.enrol()
    api.decide(slot=1)
    api.outcome(slot=1, value=10)
    amend(api.trial, revise_study(study, history={"total": {"of": "outcome"}}))
    api.decide(slot=2)
    items = [{"participant": "ann", "date": str(on(0)), "slot": slot, "value": 100 * slot} for slot in (1, 2)]
    api.call("POST", "/v1/outcomes", {"outcomes": items})
    api.decide(slot=3)
    api.retract(slot=1)
    api.fall_back(slot=2)
    api.decide(slot=4)
    stored = api.sql("SELECT history FROM decisions WHERE NOT fallback ORDER BY slot")
    assert stored == [(None,), ('{"total":10.0}',), ('{"total":300.0}',), ('{"total":200.0}',)]
    assert audit(api.trial).differences == []


def test_arms_are_drawn_once_in_each_stratums_sequence_or_given(start):
    study = two_nudges()
    api = start(study)

    def enrol(id, **details):
        api.enrol(id, **details)
        return api.reply.json.get("arm")

    drawn = [enrol(f"p{number}", stratum="north") for number in range(3)]
    assert enrol("given", arm="control", stratum="north") == "control"
    assert enrol("p0", stratum="north", status=200) == drawn[0]
    api.call("DELETE", home("p2"))
    drawn.append(enrol("p3", stratum="north"))
    assert drawn == [drawn_arm(api.trial.secret, study, "north", place) for place in range(4)]
    assert enrol("other", stratum="south") == drawn_arm(api.trial.secret, study, "south", 0)
    enrol("p0", stratum="south", status=409)
    enrol("given", arm="uniform", stratum="north", status=409)
    enrol("new", arm="placebo", status=422)
    assert "arm" not in api.call("GET", home("p0"), token=api.enrol("p0", stratum="north"))
    assert audit(api.trial).differences == []


def test_blocks_keep_the_shares_and_their_ends_cannot_be_foreseen():
    study = two_nudges()
    sequences = [[drawn_arm(b"secret", study, f"site {site}", place) for place in range(24)] for site in range(120)]
    assert len(set(map(tuple, sequences))) == len(sequences)
    for arms in sequences:
        assert Counter(arms) == {"adaptive": 12, "uniform": 6, "control": 6}
        assert all(abs(arms[:count].count("adaptive") - count / 2) <= 3 for count in range(24))
    for count in 4, 8, 12:
        balanced = np.mean([Counter(arms[:count])["control"] == count / 4 for arms in sequences])
        assert 0.4 < balanced < 0.95
    assert np.abs((np.array(sequences) == "adaptive").mean(axis=0) - 0.5).max() < 3.5 * 0.5 / np.sqrt(120)
