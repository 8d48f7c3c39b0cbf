import numpy as np
import pytest

from policy import parse_study, revise_study, write_study
from service.audit.audit import audit
from service.nightly import amend as amending
from service.nightly.amend import amend
from stepcue.errors import StepcueError
from tests import plain, plain_design
from tests.policy.designs import TWO_NUDGES, two_nudges

CHANGES = {
    "inputs": {"mood": {"range": [1, 5]}},
    "features": {"mood": {"input": "mood", "mean": 3}},
    "prior": {"effect": {name: {"mean": 0.0, "variance": 0.4} for name in ("intercept", "mood", "temperature")}},
    "policy": {"gamma": 0.98, "noise_variance": 3.0, "dosage": {"window": 40, "target": 5, "strength": 0.01}},
}


def test_after_an_amendment_decisions_are_as_if_the_log_had_been_learned_under_it(start, study, cli, tmp_path):
    api = start(study := revise_study(study, policy={"dosage": {"window": 3, "target": 1, "strength": 0.1}}))
    amended, rows = revise_study(study, **CHANGES), plain.random_rows(np.random.default_rng(6), 12)
    api.enrol()
    api.play({"ann": rows[rows.day < 8]})
    write_study(amended, tmp_path / "new.toml")
    assert "+gamma = 0.98" in cli("amend", "--study", tmp_path / "new.toml")
    assert "Nothing to amend" in cli("amend", "--study", tmp_path / "new.toml")
    api.play({"ann": rows[rows.day >= 8].assign(mood=5)})

    table = api.export()
    early = table.day < 8
    assert (table.study_version == np.where(early, 1, 2)).all()
    assert (table.mood.isna() == early).all()
    old, new = (plain.probabilities(version, table, centre_on_logged=True) for version in (study, amended))
    np.testing.assert_allclose(table.probability, np.where(early, old, new), rtol=0, atol=1e-9)
    assert audit(api.trial).differences == []


def test_a_request_for_yesterday_after_an_amendment_does_not_fall_to_the_prior(real, study):
    real.enrol(start=-9)
    real.update()
    amend(real.trial, revise_study(study, **CHANGES))
    real.decide(day=-1)
    assert real.sql(
        "SELECT last_day, p.study_version FROM posteriors p JOIN decisions ON version = posterior_version"
    ) == [(7, 2)]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_what_would_change_the_meaning_of_the_log_is_refused(api, study):
    without = study.model_copy(update={"inputs": {n: spec for n, spec in study.inputs.items() if n != "temperature"}})
    for changed, cause in [
        (revise_study(study, slots_per_day=4), "slots_per_day cannot change"),
        (revise_study(study, outcome={"range": [0, 50]}), "outcome.range cannot change"),
        (revise_study(study, inputs={"temperature": {"range": [-130, 140], "missing": [-1024]}}), "inputs.temperature"),
        (revise_study(study, inputs={"location": {"levels": ["work", "other"]}}), "inputs.location cannot change"),
        (without, "inputs.temperature cannot be removed"),
    ]:
        with pytest.raises(StepcueError, match=cause):
            amend(api.trial, changed)
    assert api.sql("SELECT version FROM studies") == [(1,)]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_components_options_arms_and_histories_keep_their_meaning(start):
    api = start(two_nudges())
    for old, new, cause in [
        ("diary", "journal", "components must begin with walk, diary"),
        ('"standard", "new"', '"new", "standard"', "components.diary.options cannot change"),
        ("slots_per_day = 2", "slots_per_day = 3", "components.diary.slots_per_day cannot change"),
        ('transform = "log" }\nprior', 'kind = "count" }\nprior', "outcome.kind cannot change"),
        ("share = 2", "share = 3", "arms cannot change from adaptive with share 2"),
        ("window = 6", "window = 7", "history.sending cannot change"),
        ("sending", "rate", "history.sending cannot be removed"),
    ]:
        with pytest.raises(StepcueError, match=cause):
            amend(api.trial, parse_study(TWO_NUDGES.replace(old, new)))
    reworded = TWO_NUDGES.replace("window = 6", 'window = 6, label = "Rate"').replace("= 0.5 }", "= 0.4 }")
    assert amend(api.trial, parse_study(reworded)).study_version == 2


def test_a_plain_trial_gains_a_component_a_history_a_cap_a_cost_and_the_long_run(start, study):
    keys = study.model_dump(mode="json", exclude_defaults=True)
    keys["history"] = {"burden": {"of": "sent", "decay": 0.9}}
    keys["features"]["burden"] = {"input": "burden", "mean": 2}
    main = keys["components"]["main"]
    main["prior"]["baseline"]["burden"] = {"mean": 0, "variance": 0.1}
    main["policy"] |= {"pooling": "full", "cap": {"per_day": 1}, "cost": {"intercept": 0.3}}
    main["policy"]["long_run"] = {"feature": "burden", "discount": 0.9}
    keys["components"]["diary"] = {**main, "slots_per_day": 1, "policy": {"noise_variance": 1, "clip": [0.2, 0.9]}}
    amended, rng = type(study).model_validate(keys), np.random.default_rng(3)

    api = start(study)
    for id in "ab":
        api.enrol(id)
    api.play({id: plain.random_rows(rng, 2) for id in "ab"})
    amend(api.trial, amended)
    before = api.export()
    assert before.burden.isna().all() and (before.component == "main").all()
    rows = before.query("available == 1").dropna(subset="outcome").to_dict("records")
    log = before.query("participant == 'a'").to_dict("records")
    for name, taught in {"main": rows, "diary": []}.items():
        view = amended.focus(name)
        observations = [plain_design.observation(view, row, row["probability"]) for row in taught]
        belief = plain_design.conditioned(view, plain_design.prior(view), observations)
        point = {"day": 2, "slot": 1, **plain_design.histories(view, log, 2, 1)}
        expected = plain_design.chances(view, belief, point).sum()
        assert api.decide("a", 2, component=name)["probability"] == pytest.approx(expected, abs=1e-9)
        api.outcome("a", 2, component=name)
    api.update(2)
    assert audit(api.trial).differences == []


def test_an_amendment_cut_short_leaves_the_old_version_in_force(api, study, monkeypatch):
    rows, learn = plain.random_rows(np.random.default_rng(7), 6), amending.learn
    api.enrol()
    api.play({"ann": rows[rows.day < 3]})

    def crash(*arguments):
        learn(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(amending, "learn", crash)
        amend(api.trial, revise_study(study, **CHANGES))
    api.play({"ann": rows[rows.day >= 3]})
    table = api.export()
    np.testing.assert_allclose(table.probability, plain.probabilities(study, table), rtol=0, atol=1e-9)
    assert amend(api.trial, revise_study(study, **CHANGES)).study_version == 3
    assert audit(api.trial).differences == []


def test_a_damaged_log_stops_the_switch(api, study):
    api.enrol()
    api.decide()
    api.update(0)
    api.sql("UPDATE decisions SET context = 'x'")
    with pytest.raises(StepcueError, match="unchanged, since participant ann"):
        amend(api.trial, revise_study(study, **CHANGES))
    assert api.trial.current().number == 1
