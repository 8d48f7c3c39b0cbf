import numpy as np
import pandas as pd

from policy import revise_study
from service.audit.audit import audit
from service.nightly.amend import amend
from service.trial.draws import uniform_draw
from tests import plain
from tests.service.driver import on

SCHEDULE = "/v1/participants/ann/fallback"
ALWAYS = {"clip": [0.999999, 0.999999]}


def test_the_schedule_has_three_days_drawn_under_their_own_label(real):
    token = real.enrol(end=1)
    points = real.call("GET", SCHEDULE, token=token)["decisions"]
    assert [(point["date"], point["slot"]) for point in points] == [
        (str(on(d)), s) for d in range(3) for s in range(1, 6)
    ]
    draws = [uniform_draw(real.trial.secret, "ann", on(d), s, fallback=True) for d in range(2) for s in range(1, 6)]
    assert [point["action"] for point in points] == [draw < 0.3 for draw in draws] + [0] * 5
    assert [point["reason"] for point in points] == ["fallback"] * 10 + ["ended"] * 5
    real.call("GET", f"{SCHEDULE}?days=4", status=422)
    real.call("GET", f"{SCHEDULE}?start={on(2)}", status=422)
    assert real.export().empty


def test_the_fallback_probability_keeps_within_the_clip_limits(start, study):
    api = start(revise_study(study, policy={"clip": [0.4, 0.8]}))
    api.enrol()
    assert api.fall_back()["probability"] == 0.4


def test_a_report_must_agree_with_the_schedule_and_may_come_weeks_late(real):
    real.enrol()
    drawn = real.call("GET", SCHEDULE)["decisions"][0]["action"]
    report = {"available": True, "action": drawn, "study_version": 1}
    real.put("ann", 2, 1, "/fallback", report, status=422)
    real.set_clock(20)
    real.put("ann", 0, 1, "/fallback", report | {"action": 1 - drawn}, status=409)
    real.put("ann", 0, 1, "/fallback", report | {"available": False, "action": 1}, status=409)
    real.put("ann", 0, 1, "/fallback", report | {"study_version": 2}, status=422)
    stored = real.put("ann", 0, 1, "/fallback", report, status=201)
    assert stored == {"action": drawn, "probability": 0.3, "reason": "fallback", "day": 0}
    assert real.put("ann", 0, 1, "/fallback", report, status=200) == real.decide(status=200) == stored


def test_a_schedule_fetched_before_an_amendment_keeps_its_probability(api, study):
    api.enrol()
    drawn = api.call("GET", SCHEDULE)["decisions"][0]["action"]
    amend(api.trial, revise_study(study, policy={"fallback_probability": 0.5}))
    assert (
        api.put("ann", 0, 1, "/fallback", {"available": True, "action": drawn, "study_version": 1})["probability"]
        == 0.3
    )
    assert api.fall_back(slot=2)["probability"] == 0.5
    assert audit(api.trial).differences == []


def test_reports_count_toward_later_dosage_and_alter_no_recorded_one(start, study):
    api = start(revise_study(study, policy=ALWAYS))
    api.enrol()
    api.decide(slot=1)
    api.decide(slot=3)
    api.fall_back(slot=2)
    api.decide(slot=4)
    api.fall_back(slot=1, available=False)
    api.decide(slot=5)
    assert api.export().dosage.fillna(-1).tolist() == [-1, -1, 1, 3, 3]
    assert audit(api.trial).differences == []


def test_after_a_lost_reply_both_are_logged_and_the_report_is_exported_and_learned(api, study):
    api.enrol()
    decided = api.decide(context={"location": "home"})
    api.outcome(value=4000)
    api.update(0)
    api.fall_back(context={"location": "other"})
    api.update(0)
    api.decide(day=25)
    assert api.decide() == decided
    assert api.sql("SELECT count(*) FROM decisions WHERE day = 0") == [(2,)]
    table = api.export()
    assert table[["reason", "location", "outcome"]].values.tolist()[0] == ["fallback", "other", 4000]
    expected = plain.probabilities(study, table, centre_on_logged=True)
    np.testing.assert_allclose(table.probability, [0.3, expected[1]], rtol=0, atol=1e-9)
    assert audit(api.trial).differences == []


def test_a_suggestion_never_shown_keeps_its_action(start, study):
    api = start(revise_study(study, policy=ALWAYS))
    api.enrol()
    for slot in range(1, 6):
        api.decide(slot=slot, available=slot != 4)
    for slot, delivered in (2, False), (2, False), (3, False), (3, True), (5, False):
        api.put("ann", 0, slot, "/delivery", {"delivered": delivered}, status=200)
    api.fall_back(slot=5)  # what was said of the service's suggestion was not said of the schedule's
    api.put("ann", 0, 4, "/delivery", {"delivered": False}, status=409)
    api.put("ann", 1, 1, "/delivery", {"delivered": False}, status=404)
    table = api.export()
    assert table.action.tolist() == [1, 1, 1, 0, 1]
    assert table.delivered.equals(pd.Series([1, 0, 1, np.nan, 1]))
    assert api.sql("SELECT count(*) FROM deliveries") == [(4,)]


def test_what_a_phone_did_offline_is_logged_though_staff_paused_it_meanwhile(real):
    real.enrol()
    actions = [point["action"] for point in real.call("GET", SCHEDULE)["decisions"]]
    real.call("POST", "/v1/participants/ann/pause", {"until": str(on(2))})

    def report(day, slot):
        body = {"available": True, "action": actions[5 * day + slot - 1], "study_version": 1}
        return real.put("ann", day, slot, "/fallback", body, status=201)["day"]

    real.set_clock(2)
    real.update()
    assert [report(0, slot) for slot in range(1, 6)] == [0] * 5
    assert real.decide(day=2)["day"] == 1
    assert report(1, 1) is None, "a later date has taken its number"
    real.outcome(day=1)
    real.set_clock(3)
    assert real.update()["failures"] == {}
    assert real.export().action.tolist()[:6] == actions[:6]
    assert audit(real.trial).differences == []


def test_a_report_is_not_logged_where_the_phone_can_have_had_no_schedule(real):
    real.enrol(start=-5, end=9)
    report = {"available": False, "action": 0, "study_version": 1}
    assert "before the enrolment" in real.put("ann", -1, 1, "/fallback", report, status=422)["detail"]
    real.call("POST", "/v1/participants/ann/pause", {"until": str(on(8))})
    real.set_clock(10)
    assert real.put("ann", 1, 1, "/fallback", report | {"scheduled": False}, status=200)["reason"] == "paused"
    assert [real.put("ann", day, 1, "/fallback", report, status=200)["reason"] for day in (7, 10)] == [
        "paused",
        "ended",
    ]
    assert real.export().empty
