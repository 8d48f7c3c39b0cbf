import time
from datetime import UTC, datetime

import pytest

from policy import revise_study
from service.monitoring.health import Health
from service.nightly.update import update
from tests.service.driver import START, on
from tests.service.monitoring.staged import live

# Each participant is named for the check that they should fail, and at which level.
FAULTS = {
    "outcomes-red": {"outcomes": 0.1},
    "inputs-red": {"without": ["temperature"]},
    "fallback-red": {"offline": 1},
    "suggestions-red": {"shown": False},
}
WELL = {"outcomes": 1, "offline": 0}


def levels(api):
    """The failed checks of each participant."""
    with api.trial.database.reading() as connection:
        health = Health(api.trial, connection)
        standings = health.standings(health.keys())
        return health, {one.facts.id: {p.check.name: p.level for p in one.problems} for one in standings}


def enrol_and_live(api, habits, days, **options):
    for id in habits:
        api.enrol(id)
    live(api, habits, range(days), **options)


def test_each_fault_shows_in_its_own_check_and_for_its_own_participant(real):
    enrol_and_live(real, {id: WELL | habit for id, habit in FAULTS.items()} | {"well": WELL}, 9)
    health, found = levels(real)
    for id in FAULTS:
        check, level = id.split("-")
        assert {other for other in found if found[other].get(check) == level} == {id}
    assert "red" not in found["well"].values()
    assert health.level == "red"


def test_an_update_that_stops_is_yellow_after_two_hours_and_red_after_a_day(real):
    enrol_and_live(real, {"ann": WELL}, 2)
    live(real, {"ann": WELL}, [2], updates=False)
    for day, hour, level in [(3, 4.9, None), (3, 5.1, "yellow"), (4, 2.9, "yellow"), (4, 3.1, "red")]:
        real.set_clock(day, hour)
        assert levels(real)[1]["ann"].get("posteriors") == level
    real.update()
    assert "posteriors" not in levels(real)[1]["ann"]


def test_an_update_that_stops_for_most_is_red_at_once_and_weekly_checks_are_unknown(real):
    habits = dict.fromkeys("abc", WELL)
    enrol_and_live(real, habits, 1)
    live(real, habits, [1], updates=False)
    health, _ = levels(real)
    assert (health.level, health.conclusion) == ("red", "The nightly update has stopped for most of the trial.")
    assert {finding.check.name: finding.level for finding in health.findings}["outcomes"] == "unknown"


def test_a_silent_phone_is_noticed_but_not_that_of_someone_paused_or_withdrawn(real):
    enrol_and_live(real, dict.fromkeys(["silent", "paused", "withdrawn"], WELL), 1)
    real.call("POST", "/v1/participants/paused/pause", {})
    real.call("POST", "/v1/participants/withdrawn/withdraw", {})
    for day, expected in [(1, {}), (2, {"phones": "yellow"}), (3, {"phones": "yellow"}), (4, {"phones": "red"})]:
        real.set_clock(day)
        real.update()
        assert levels(real)[1] == {"silent": expected, "paused": {}, "withdrawn": {}}


def test_a_week_with_nothing_sent_is_red_although_the_phone_calls_and_no_error_occurs(real):
    enrol_and_live(real, {"ann": WELL | {"available": 0}}, 7)
    assert levels(real)[1]["ann"] == {"suggestions": "red", "dosage": "yellow"}


def test_probabilities_at_a_limit_and_too_many_suggestions(start, study):
    certain = {"effect": {"intercept": {"mean": 50, "variance": 0.001}}}
    policy = {"clip": (0.1, 0.999), "dosage": {"window": 35, "target": 10, "strength": 0}}
    api = start(revise_study(study, prior=certain, policy=policy), rehearsal=False)
    enrol_and_live(api, {"ann": WELL | {"available": 1}}, 7)
    assert levels(api)[1]["ann"] == {"dosage": "red", "probabilities": "yellow"}


def test_a_damaged_row_turns_the_command_red_and_stops_nobody_else(real, cli):
    today = (datetime.now(UTC).date() - START).days
    real.set_clock(today - 2)
    for id in ("ann", "bob"):
        real.enrol(id, start=today - 2)
    live(real, dict.fromkeys(["ann", "bob"], WELL), range(today - 2, today + 1), updates=False)
    real.trial.clock = time.time
    real.sql("UPDATE decisions SET context = 'x' WHERE participant = 1")
    assert list(update(real.trial).failures) == ["ann"]
    assert real.sql("SELECT id FROM participants WHERE posterior_version > 0") == [("bob",)]
    assert cli("status", fails=True) == "Error: these checks fail: posteriors\n"
    assert cli("status", "--ignore", "posteriors", "--quiet") == ""

    real.sql("UPDATE decisions SET context = '{}' WHERE participant = 1")
    cli("update")
    found = cli("status", "--json")
    assert (found["checks"]["posteriors"]["level"], found["participants"]["active"]) == ("green", 2)


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_rehearsal_is_checked_as_of_its_last_decision(api, cli):
    api.enrol()
    api.decide(day=3)
    api.update(3)
    assert f"a rehearsal as of {on(3)}" in cli("status")
    assert "is not one of" in cli("status", "--ignore", "weather", fails=True)
