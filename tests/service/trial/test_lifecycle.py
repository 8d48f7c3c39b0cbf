from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from policy import revise_study
from service.audit.audit import audit
from service.storage.schema import metadata
from service.trial.calendar import Calendar, Span
from service.trial.lifecycle import By, replace_token
from tests import plain
from tests.service.driver import START, on

ANN = "/v1/participants/ann"
ALWAYS = {"clip": [0.999999, 0.999999]}
STOPPED = {"action": 0, "probability": 0, "day": None}


def test_enrolment_can_be_repeated_but_not_changed(api):
    assert api.enrol("007", status=201) == api.enrol("007", status=200) != api.enrol("7", status=201)
    for change, field in (
        ({"start": 1}, "start_date"),
        ({"end": 9}, "end_date"),
        ({"timezone": "Asia/Tokyo"}, "timezone"),
    ):
        api.enrol("007", **change, status=409)
        assert api.reply.json["errors"][0]["field"] == field


def test_drift_and_dosage_stand_still_in_a_pause(start, study):
    study = revise_study(study, policy={"gamma": 0.95, "dosage": {"window": 10, "target": 1, "strength": 0.1}})
    api, rows = start(study), plain.random_rows(np.random.default_rng(3), 8)
    api.enrol()
    api.play({"ann": rows[rows.day < 4]})
    assert api.call("POST", f"{ANN}/pause", {"date": str(on(4))})["pauses"] == [{"start": str(on(4)), "resume": None}]
    assert api.decide(day=6, status=200)["reason"] == "paused"
    assert api.update(8)["posteriors"] == 0
    api.call("POST", f"{ANN}/resume", {"date": str(on(14))})
    api.play({"ann": rows[rows.day >= 4].assign(day=rows.day + 10)})
    table = api.export()
    assert table.day.tolist() == rows.day.tolist()
    np.testing.assert_allclose(table.probability, plain.probabilities(study, table), rtol=0, atol=1e-9)
    assert audit(api.trial).differences == []


def pauses(api, what, **dates):
    """Give an instruction twice, and get the pauses as days from `START`."""
    body = {name: str(on(day)) for name, day in dates.items()}
    first, again = (api.call("POST", f"{ANN}/{what}", body)["pauses"] for _ in range(2))
    assert first == again
    return [tuple(when and (date.fromisoformat(when) - START).days for when in pause.values()) for pause in first]


def test_the_latest_instruction_wins_and_a_booking_can_be_changed_or_cancelled(real):
    real.enrol(start=-5)
    assert pauses(real, "pause", date=20) == [(20, None)]
    assert pauses(real, "pause", date=25) == [(25, None)]
    assert pauses(real, "pause", date=-3) == [(0, None)]
    assert pauses(real, "resume", date=365) == [(0, 365)]
    assert pauses(real, "resume") == []
    assert pauses(real, "pause", date=2, until=4) == [(2, 4)]
    assert pauses(real, "pause", date=9, until=12) == [(2, 4), (9, 12)]
    assert pauses(real, "resume", date=13) == [(2, 4), (9, 13)]
    assert pauses(real, "cancel-pause", date=9) == [(2, 4)]
    real.set_clock(3)
    real.call("POST", f"{ANN}/cancel-pause", {"date": str(on(2))}, status=409)
    real.call("POST", f"{ANN}/pause", {"until": str(on(3))}, status=422)
    assert pauses(real, "pause") == pauses(real, "pause", date=8) == [(2, None)]
    real.set_clock(6)
    assert pauses(real, "resume") == pauses(real, "resume", date=9) == [(2, 6)]
    assert real.decide(day=6)["day"] == 7


def test_a_pause_stops_todays_slots_and_takes_back_what_was_decided_ahead(start, study):
    real = start(revise_study(study, policy=ALWAYS), rehearsal=False)
    real.enrol(start=-1)
    for day, slot in (0, 1), (0, 2), (0, 3), (1, 1):
        real.decide(day=day, slot=slot)
    real.outcome(slot=1)
    assert real.call("POST", f"{ANN}/pause")["state"] == "paused"
    for day, slot in (-1, 1), (0, 1), (0, 3), (0, 4):
        assert real.decide(day=day, slot=slot, status=200) == STOPPED | {"reason": "paused"}
    assert real.export().delivered.tolist() == [1, 1, 0, 0]
    real.call("POST", f"{ANN}/resume")
    assert real.export().delivered.tolist() == [1, 1, 0, 1]
    assert real.decide(slot=3)["action"] == 1
    assert real.export().delivered.tolist() == [1, 1, 1, 1]
    assert audit(real.trial).differences == []


def test_asking_days_later_does_not_give_a_cancelled_send_back(start, study):
    real = start(revise_study(study, policy=ALWAYS), rehearsal=False)
    real.enrol()
    real.decide()
    real.call("POST", f"{ANN}/pause")
    real.decide()
    real.call("POST", f"{ANN}/resume")
    real.set_clock(2)
    real.decide(status=200)
    assert real.export()[["cancelled", "delivered"]].values.tolist() == [[1, 0]]


def test_a_resumption_that_would_renumber_a_decided_day_is_refused(real):
    real.enrol()
    pauses(real, "pause", until=1)
    assert real.decide(day=1)["day"] == 0
    assert "decided already" in real.call("POST", f"{ANN}/resume", status=409)["detail"]


@given(st.lists(st.integers(0, 40), unique=True, max_size=7).map(sorted), st.integers(-3, 45))
def test_a_day_number_counts_the_study_dates_before_it(edges, day):
    dates = [*map(on, edges), None]
    pauses = list(map(Span, dates[:-1:2], dates[1::2], strict=True))
    calendar = Calendar(on(0), None, None, pauses, pauses)
    active = [earlier for earlier in range(day) if sum(edge <= earlier for edge in edges) % 2 == 0]
    assert calendar.day(on(day)) == len(active)
    assert [earlier for earlier in range(-3, day) if not calendar.absence(on(earlier))] == active


def test_a_change_of_time_zone_moves_today_and_the_night(real):
    token = real.enrol(timezone="Pacific/Pago_Pago", start=-3)  # it is 01:00 of day 0 there
    real.decide(day=2, status=422)
    real.update()
    real.call("PUT", f"{ANN}/timezone", {"timezone": "Pacific/Kiritimati"}, token=token)  # and 02:00 of day 1 here
    real.decide(day=2, status=201)
    real.update()
    assert real.sql("SELECT last_day FROM posteriors ORDER BY version") == [(1,), (2,)]


def test_a_withdrawal_stops_decisions_at_once_and_keeps_the_log(real):
    real.enrol()
    real.decide(slot=1)
    assert real.call("POST", f"{ANN}/withdraw")["state"] == "withdrawn"
    assert real.decide(slot=2, status=200)["reason"] == "withdrawn"
    assert {point["action"] for point in real.call("GET", f"{ANN}/fallback")["decisions"]} == {0}
    real.outcome(slot=1)
    real.set_clock(5)
    assert real.update()["posteriors"] == 1
    real.set_clock(6)
    assert real.update()["participants"] == 0
    assert real.export().outcome.tolist() == [100]


def test_erasure_leaves_nothing_of_the_participant(start, study, backend):
    api = start(revise_study(study, policy={"clip": [0.999999, 0.999999]}))
    tokens = {id: api.enrol(id) for id in ("to-be-erased", "bob")}
    for id, steps in ("to-be-erased", 123457), ("bob", 5):
        api.decide(id, context={"steps_yesterday": steps})
        api.outcome(id)
        api.put(id, 0, 1, "/delivery", {"delivered": False})
    api.update(0)
    api.call("DELETE", "/v1/participants/to-be-erased", status=204)
    for table in metadata.sorted_tables:
        if "participant" in table.c:
            assert api.sql(f"SELECT DISTINCT participant FROM {table.name}") == [(2,)], table.name
    if backend == "sqlite":
        files = b"".join(path.read_bytes() for path in api.trial.database.path.parent.iterdir())
        assert (b"to-be-erased" in files, b"123457" in files, b"bob" in files) == (False, False, True)
    api.decide("to-be-erased", token=tokens["to-be-erased"], status=410)
    api.call("DELETE", "/v1/participants/to-be-erased", status=404)
    assert audit(api.trial).differences == []


def test_an_erased_participants_tokens_get_410_even_if_the_id_is_used_again(api):
    lost = api.enrol()
    latest = api.call("POST", f"{ANN}/token")["token"]
    api.decide(token=lost, status=401)
    api.call("DELETE", ANN)
    api.enrol(status=201)
    for token in lost, latest:
        api.decide(token=token, status=410)
        api.call("POST", "/v1/outcomes", {"outcomes": []}, token=token, status=410)
    assert api.sql("SELECT owner FROM retired_tokens") == [(None,), (None,)]


def test_a_withdrawal_takes_back_tomorrows_send_and_refuses_its_outcome(start, study):
    real = start(revise_study(study, policy=ALWAYS), rehearsal=False)
    real.enrol()
    real.decide(day=1)
    assert "has not come yet" in real.outcome(day=1, status=422)["detail"]
    assert real.call("POST", f"{ANN}/withdraw")["withdrawal_date"] == str(on(0))
    assert real.export()[["action", "delivered"]].values.tolist() == [[1, 0]]
    real.set_clock(1)
    assert real.decide(day=1) == STOPPED | {"reason": "withdrawn"}
    real.outcome(day=1, status=409)


def test_a_retracted_outcome_is_missing_again_and_unlearned(api):
    for id in "ann", "bob":
        api.enrol(id)
        api.decide(id, day=30)
    api.outcome(day=30, value=0)
    api.update(30)
    for _ in range(2):
        api.retract(day=30, status=204)
    api.retract(day=29, status=404)
    api.update(30)
    assert api.decide(day=31)["probability"] == api.decide("bob", day=31)["probability"]
    assert api.export().outcome.isna().all()
    assert api.sql("SELECT value FROM outcomes ORDER BY revision") == [(0,), (None,)]
    assert audit(api.trial).differences == []


def test_a_batch_of_corrections_sent_again_adds_nothing(api):
    api.enrol()
    api.decide()
    items = [{"participant": "ann", "date": str(on(0)), "slot": 1, "value": value} for value in (5, 6, 7)]
    for _ in range(3):
        api.call("POST", "/v1/outcomes", {"outcomes": items})
    assert api.sql("SELECT value FROM outcomes") == [(7,)]


def test_dates_can_be_corrected_and_the_enrolment_still_repeated(real):
    assert "two years" in real.call("PUT", ANN, {"timezone": "UTC", "start_date": "1931-03-03"}, status=422)["detail"]
    token = real.enrol(start=-2, end=0)
    real.update()
    real.call("PUT", f"{ANN}/timezone", {"timezone": "GMT+01:00"})
    real.call("PATCH", ANN, {"start_date": str(on(1))}, status=422)
    real.call("PATCH", ANN, {"start_date": str(on(0))})
    assert real.enrol(start=-2, end=0) == real.enrol(timezone="+01:00", end=0) == token
    assert real.decide()["day"] == 0
    real.outcome(value=9000)
    real.call("PATCH", ANN, {"start_date": str(on(-1))}, status=409)
    real.set_clock(2)
    assert real.decide(day=2)["reason"] == "ended"
    assert real.call("PATCH", ANN, {"end_date": None})["state"] == "active"
    real.decide(day=2)
    real.update()
    real.decide(day=2, slot=2)
    assert real.export().posterior_version.tolist() == [0, 0, 2]
    real.call("PATCH", ANN, {"end_date": str(on(1))}, status=409)
    assert audit(real.trial).differences == []


def test_every_change_says_who_made_it_and_why_and_a_form_sent_twice_counts_once(api):
    token = api.enrol()
    api.call("POST", f"{ANN}/pause", {"reason": "Flu"})
    api.call("PUT", f"{ANN}/timezone", {"timezone": "UTC-5"}, token=token)
    api.call("POST", f"{ANN}/notes", {"text": "a\0b"}, status=422)
    form = By("Jo", "Lost the phone", request="form 1")
    first, again = (replace_token(api.trial, form, "admin token", "ann") for _ in range(2))
    assert first == again
    assert api.call("GET", ANN, token=first)["timezone"] == "-05:00"
    assert api.sql("SELECT kind, actor, reason FROM events ORDER BY revision") == [
        ("enrolment", "admin", None),
        ("pause", "admin", "Flu"),
        ("timezone", "phone", None),
        ("token", "Jo", "Lost the phone"),
    ]


@pytest.mark.parametrize("decided", [False, True])
def test_a_pause_holds_when_a_move_westward_turns_the_date_back(real, decided):
    real.enrol(timezone="Pacific/Auckland")
    real.set_clock(3)  # it is day 4 in Auckland
    if decided:
        real.decide(day=3)
    real.call("POST", "/v1/participants/ann/pause")
    moved = real.call("PUT", "/v1/participants/ann/timezone", {"timezone": "America/Los_Angeles"})
    assert (moved["state"], real.decide(day=3, slot=2)["reason"]) == ("paused", "paused")
    real.set_clock(6)
    real.call("POST", "/v1/participants/ann/resume")
    assert real.decide(day=6)["day"] == 3 + decided
    real.update()
    assert audit(real.trial).differences == []
