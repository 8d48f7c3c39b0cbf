import time
from datetime import UTC, datetime

import pandas as pd
import pytest

from policy import revise_study
from service.nightly.amend import amend
from service.nightly.update import update
from tests.service.driver import START, on
from tests.service.monitoring.conftest import words
from tests.service.monitoring.staged import WELL, enrol_and_live, examine, live

ALWAYS = WELL | {"available": 1}
INPUTS = ["location", "steps_prev_30min", "steps_yesterday", "steps_sd_7d", "temperature"]
# A habit, and the one check that it fails after eight days, with the level and the cause.
FAULTS = [
    ({"outcomes": 0}, "outcomes", "red", "35 of 35 outcomes missing in 7 days"),
    (dict.fromkeys(INPUTS), "inputs", "red", "all 5 inputs missing at 35 of 35 points in 7 days"),
    (dict.fromkeys(INPUTS[::4]), "inputs", "red", "location and temperature missing at 35 of 35 points in 7 days"),
    ({"offline": 1}, "fallback", "red", "35 of 35 points by fallback in 7 days"),
    ({"shown": False}, "suggestions", "red", "suggestions never shown in"),
    ({"available": 0, "outcomes": 0}, "availability", "red", "unavailable at all 35 points in 7 days"),
    ({"outcome": 0}, "unchanged", "red", "the outcome was 0 at all 35 points in a week"),
    ({"temperature": 21.5}, "unchanged", "yellow", "temperature was 21.5 at all 35 points in a week"),
    ({"location": "work"}, "unchanged", "yellow", "location was work at all 35 points in a week"),
    ({"slots": [1, 2, 4]}, "points", "yellow", "slots 3 and 5 never asked in 7 days"),
]
sqlite_only = pytest.mark.parametrize("backend", ["sqlite"])


def levels(api):
    health, found = examine(api)
    return health, {id: {check: level for check, (level, _) in failed.items()} for id, failed in found.items()}


def test_each_fault_is_named_by_its_own_check_with_its_whole_cause(real):
    enrol_and_live(real, {f"p{n}": ALWAYS | fault[0] for n, fault in enumerate(FAULTS)} | {"well": WELL}, 8)
    health, found = examine(real)
    for n, (_, check, level, cause) in enumerate(FAULTS):
        assert list(found[f"p{n}"]) == [check]
        assert found[f"p{n}"][check][0] == level
        assert cause in found[f"p{n}"][check][1]
    assert (found["well"], health.level) == ({}, "red")
    assert health.conclusion == "10 of 11 participants need attention."


@sqlite_only
def test_late_outcomes_and_late_word_of_deliveries_change_the_week(real):
    enrol_and_live(real, {"ann": ALWAYS | {"outcomes": 0}}, 3)
    assert levels(real)[1]["ann"] == {"outcomes": "yellow"}
    sent = real.export().query("action == 1")
    for point in sent.itertuples():
        real.put("ann", point.day, point.slot, "/delivery", {"delivered": False})
    for day in range(3):
        for slot in range(1, 6):
            real.outcome("ann", day, slot, 10 * day + slot)
    real.update()
    cause = f"{len(sent)} of {len(sent)} suggestions never shown in 3 days"
    assert examine(real)[1]["ann"] == {"suggestions": ("red", cause)}


def test_no_point_is_due_before_the_enrolment(real):
    real.set_clock(9)
    real.enrol("ann", start=0)
    live(real, {"ann": ALWAYS}, [8, 9])
    assert examine(real)[1] == {"ann": {}}
    live(real, {}, range(10, 14))
    live(real, {"ann": ALWAYS}, [14])
    assert examine(real)[1] == {"ann": {"points": ("yellow", "no decision point on 4 of 7 days")}}


@sqlite_only
def test_the_past_is_judged_by_the_version_that_decided_it(real, study):
    enrol_and_live(real, {"ann": ALWAYS}, 9)
    amend(real.trial, revise_study(study, inputs={"pollen": {"range": (0, 9)}}, policy={"clip": (0.45, 0.5)}))
    assert levels(real)[1]["ann"] == {}
    live(real, {"ann": ALWAYS}, range(9, 12))
    assert examine(real)[1]["ann"] == {"inputs": ("yellow", "pollen missing at 15 of 15 points in 3 days")}


@sqlite_only
def test_sends_are_judged_against_the_logged_probabilities_and_those_against_the_limits(start, study):
    certain = {"effect": {"intercept": {"mean": 50, "variance": 0.001}}}
    api = start(revise_study(study, prior=certain, policy={"clip": (0.1, 0.999)}), rehearsal=False)
    enrol_and_live(api, dict.fromkeys(["ann", "bob", "cat"], ALWAYS), 3, updates=False)
    api.sql("UPDATE decisions SET probability = 0.2 WHERE participant = 2")
    api.sql("UPDATE decisions SET probability = 0.9995 WHERE participant = 3 AND slot = 1")
    api.update()
    assert examine(api)[1] == {
        "ann": {},
        "bob": {"dosage": ("red", "15 suggestions in 7 days, where the probabilities add up to 3.0")},
        "cat": {"probabilities": ("red", "3 of 15 probabilities outside the limits in 7 days")},
    }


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
    for day, expected in [
        (1, {}),
        (2, {}),
        (3, {"phones": "yellow"}),
        (4, {"phones": "red"}),
        (9, {"phones": "red"}),
    ]:
        real.set_clock(day)
        real.update()
        assert levels(real)[1] == {"silent": expected, "paused": {}, "withdrawn": {}}


@sqlite_only
def test_most_phones_falling_silent_is_red_after_one_day(real):
    enrol_and_live(real, dict.fromkeys("abcd", WELL), 1)
    live(real, {"d": WELL}, [1])
    health, found = levels(real)
    assert (health.level, found["a"], found["d"]) == ("red", {"phones": "yellow"}, {})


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


def test_the_command_writes_the_report_and_both_tables(api, cli, tmp_path):
    for id in ("ann", "bob", "unheard"):
        api.enrol(id)
    api.call("POST", "/v1/participants/bob/pause", {"date": str(on(2)), "until": str(on(4)), "reason": "=flu"})
    for day in range(9):
        habits = {"ann": {"offline": 0.3, "shown": day != 8}} | ({} if day in (2, 3) else {"bob": {"slots": [1, 2]}})
        live(api, habits, [day], updates=False, seed=day)
    api.decide("bob", day=8, slot=3), api.fall_back("bob", day=8, slot=3)
    report, people, changes = (tmp_path / name for name in ("report.html", "people.csv", "changes.csv"))
    assert "ends in .html" in cli("status", "--report", tmp_path / "report.pdf", fails=True)
    cli("status", "--report", report, "--participants", people, "--changes", changes, fails=True)

    table, text = api.export(), words(report.read_text())
    week = table[table.date >= on(2)]

    def cells(label, count, whole):
        shares = (f"{count(part)} ({count(part) / whole(part):.0%})" for part in (week, table))
        return f"{label} {' '.join(shares)}"

    due = {len(week): 5 * (6 + 4 + 6) + 8, len(table): 5 * (8 + 6 + 8) + 8}  # today's 8 count as they were asked
    assert cells("of those due", len, lambda part: due[len(part)]) in text
    assert cells("of those asked", lambda part: part.available.sum(), len) in text
    assert cells("drawn in advance", lambda part: (part.reason == "fallback").sum(), len) in text
    assert cells("never shown", lambda part: (part.delivered == 0).sum(), lambda part: part.action.sum()) in text
    missing = lambda part: part.query("available == 1").outcome.isna().sum()  # noqa: E731
    assert cells("may yet come", missing, lambda part: part.available.sum()) in text
    assert f"Suggestions {week.action.sum()} {table.action.sum()} Expected" in text
    assert "did not reach the phone 1 1" in text
    assert "Enrolled 0 3 Started 0 3 Pauses begun 1 1" in text
    assert "ann" not in text.split()

    listed = pd.read_csv(people).set_index("participant")
    assert listed.last_decision_date.isna().to_dict() == {"ann": False, "bob": False, "unheard": True}
    assert (listed.level["unheard"], listed.checks["unheard"]) == ("red", "phones")
    pause = pd.read_csv(changes).query("kind == 'pause'").iloc[0]
    assert (pause.participant, pause["by"], pause.reason) == ("bob", "admin", "'=flu")
    assert pause.change == f"Booked a pause from {on(2)}, back on {on(4)}"
