import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from policy import revise_study
from service.audit.audit import audit
from service.storage.schema import metadata
from service.trial.calendar import Calendar
from tests import plain
from tests.service.driver import on

ANN = "/v1/participants/ann"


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
    assert api.call("POST", f"{ANN}/pause", {"date": str(on(1))})["pauses"] == [{"start": str(on(4)), "resume": None}]
    assert api.decide(day=6, status=200)["reason"] == "paused"
    assert api.update(8)["posteriors"] == 0
    api.call("POST", f"{ANN}/resume", {"date": str(on(14))})
    api.play({"ann": rows[rows.day >= 4].assign(day=rows.day + 10)})
    table = api.export()
    assert table.day.tolist() == rows.day.tolist()
    np.testing.assert_allclose(table.probability, plain.probabilities(study, table), rtol=0, atol=1e-9)
    assert audit(api.trial).differences == []


def test_a_real_pause_starts_today_or_after_the_last_decision_and_can_be_called_off(real):
    real.enrol(start=-5)
    assert real.call("POST", f"{ANN}/pause", {"date": str(on(-3))})["state"] == "paused"
    assert real.call("POST", f"{ANN}/resume")["pauses"] == []
    real.decide(day=0)
    for _ in range(2):
        assert real.call("POST", f"{ANN}/pause")["pauses"] == [{"start": str(on(1)), "resume": None}]
    real.decide(day=0, slot=2, status=201)
    real.set_clock(4)
    for _ in range(2):
        assert real.call("POST", f"{ANN}/resume")["pauses"] == [{"start": str(on(1)), "resume": str(on(4))}]
    assert real.decide(day=4)["day"] == 6


@given(st.lists(st.integers(0, 40), unique=True, max_size=7).map(sorted), st.integers(-3, 45))
def test_a_day_number_counts_the_study_dates_before_it(edges, day):
    dates = [*map(on, edges), None]
    calendar = Calendar(on(0), None, None, list(zip(dates[:-1:2], dates[1::2], strict=True)))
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
    api.decide("to-be-erased", token=tokens["to-be-erased"], status=401)
    api.call("DELETE", "/v1/participants/to-be-erased", status=404)
    assert audit(api.trial).differences == []
