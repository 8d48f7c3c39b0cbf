from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
import pytest

from policy import revise_study
from service.audit.audit import audit
from service.nightly import learning, schedule
from service.nightly.due import learnable_date
from service.nightly.update import update
from service.trial import standing
from tests import plain
from tests.service.driver import on


def latest(api, id="ann"):
    query = "SELECT numbers FROM posteriors JOIN participants ON key = participant WHERE id = :id ORDER BY version DESC"
    return np.frombuffer(api.sql(query, id=id)[0][0])


@pytest.mark.parametrize(
    ("timezone", "utc", "learnable"),
    [
        ("America/Detroit", "2031-01-10T07:59", "2031-01-08"),
        ("America/Detroit", "2031-01-10T08:00", "2031-01-09"),
        ("America/Detroit", "2031-03-09T06:59", "2031-03-07"),  # 01:59, and a minute later it is 03:00
        ("America/Detroit", "2031-03-09T07:00", "2031-03-08"),
        ("America/Detroit", "2031-11-02T07:59", "2031-10-31"),  # the night that has 01:00 twice
        ("America/Detroit", "2031-11-02T08:00", "2031-11-01"),
        ("Europe/Helsinki", "2031-03-30T01:00", "2031-03-29"),  # the night that has no 03:00
        ("Asia/Kathmandu", "2031-01-09T21:14", "2031-01-08"),
        ("Asia/Kathmandu", "2031-01-09T21:15", "2031-01-09"),
    ],
)
def test_a_day_is_learned_at_three_the_next_morning(timezone, utc, learnable):
    assert str(learnable_date(timezone, datetime.fromisoformat(f"{utc}Z").timestamp())) == learnable


def test_each_zone_has_its_own_night_and_missed_nights_are_caught_up(real):
    for id, zone in {"tokyo": "Asia/Tokyo", "london": "Europe/London", "detroit": "America/Detroit"}.items():
        real.enrol(id, zone, end=6)
    learned = "SELECT (SELECT coalesce(max(last_day), -1) FROM posteriors WHERE participant = key) FROM participants"
    for clock, days in {
        (0, 17.9): [-1, -1, -1],
        (0, 18): [0, -1, -1],
        (1, 3): [0, 0, -1],
        (5, 4): [4, 4, 3],
        (30, 0): [6, 6, 6],
    }.items():
        real.set_clock(*clock)
        real.update()
        assert [day for (day,) in real.sql(f"{learned} ORDER BY key")] == days
    real.set_clock(31)
    assert real.update() == {"participants": 0, "posteriors": 0, "failures": {}}


def test_a_real_trial_cannot_learn_ahead_of_the_clock(real):
    real.enrol(start=-5)
    assert "not over" in real.update(0, status=422)["detail"]
    real.update(-3)
    real.set_clock(0, hour=2)
    real.update(-1)
    assert real.sql("SELECT last_day FROM posteriors ORDER BY version") == [(2,), (3,)]


def test_left_to_itself_a_rehearsal_waits_for_quiet_and_stops_at_the_last_decision(api):
    api.enrol(start=-1000)
    api.decide(day=-998)
    schedule.update_if_idle(api.trial)
    assert api.sql("SELECT last_day FROM posteriors") == []
    api.set_clock(0, hour=13)
    schedule.update_if_idle(api.trial)
    assert api.sql("SELECT last_day FROM posteriors") == [(2,)]


@pytest.mark.parametrize("policy", [{"gamma": 0.97}, {"pooling": True}], ids=["drifting", "pooled"])
def test_late_shuffled_and_corrected_outcomes_give_the_same_posterior(start, study, new_database, policy):
    study, rng = revise_study(study, policy=policy), np.random.default_rng(4)
    people = {id: plain.random_rows(rng, 18).query("slot < 3") for id in ("ann", "bob")}
    punctual, late = start(study), start(study, url=new_database())
    late.trial.secret = punctual.trial.secret
    for api in (punctual, late):
        for id in people:
            api.enrol(id)
        api.play(people, outcomes=False, updates=False)  # the same decisions in both
    outcomes = [
        (id, *row)
        for id, rows in people.items()
        for row in rows.dropna(subset="outcome")[["day", "slot", "outcome"]].itertuples(False)
    ]
    delays = rng.choice([0, 1, 3, 16], len(outcomes))
    for night in range(18 + 16):
        for index in rng.permutation(len(outcomes)):
            id, day, slot, value = outcomes[index]
            if day == night:
                punctual.outcome(id, day, slot, value)
                if delays[index] and index % 2:
                    late.outcome(id, day, slot, 19999)
            if day + delays[index] == night:
                late.outcome(id, day, slot, value)
        punctual.update(min(night, 17))
        late.update(min(night, 17))
    for id in people:
        np.testing.assert_allclose(latest(late, id), latest(punctual, id), rtol=0, atol=1e-11)
        assert np.abs(latest(late, id) - late.trial.current().component().prior).max() > 0.05
    assert audit(late.trial).differences == []


@pytest.mark.parametrize("backend", ["sqlite"])
def test_outcomes_that_are_always_late_cost_no_more_as_the_study_goes_on(api, monkeypatch):
    api.enrol()
    read, spans = standing.read_columns, []
    monkeypatch.setattr(standing, "read_columns", lambda *span: spans.append(rows := read(*span)) or rows)
    for day in range(50):
        api.decide(day=day)
        if day >= 2:
            api.outcome(day=day - 2)
        api.update(day)
    assert max(map(len, spans)) == 15
    assert audit(api.trial).differences == []


def test_a_decision_without_an_outcome_teaches_nothing(api):
    api.enrol()
    api.decide()
    api.update(0)
    assert (latest(api) == api.trial.current().component().prior).all()


def test_a_retracted_outcome_is_unlearned(api):
    api.enrol()
    api.decide()
    api.outcome()
    api.update(1)
    assert (latest(api) != (prior := api.trial.current().component().prior)).any()
    api.retract()
    api.update(1)
    assert (latest(api) == prior).all()
    assert api.export().outcome.isna().all()
    assert audit(api.trial).differences == []


@pytest.mark.parametrize("policy", [{"gamma": 0.97}, {"pooling": True}], ids=["drifting", "pooled"])
def test_many_batches_in_threads_give_what_one_gives(start, study, new_database, monkeypatch, policy):
    study, rng = revise_study(study, policy=policy), np.random.default_rng(9)
    people = {id: plain.random_rows(rng, 2, slots=2) for id in "abcde"}
    whole, parted = start(study), start(study, url=new_database())
    parted.trial.secret = whole.trial.secret
    for api in (whole, parted):
        for id in people:
            api.enrol(id)
        api.play(people)
        monkeypatch.setattr("service.trial.batches.BATCH_PARTICIPANTS", 1)
        monkeypatch.setattr("service.nightly.publish.PER_COMMIT", 2)
    assert whole.export().equals(parted.export())
    assert all((latest(whole, id) == latest(parted, id)).all() for id in people)
    assert (found := audit(parted.trial)).differences == [] and found.participants == 5


def test_running_it_twice_or_at_once_changes_nothing(start):
    hosts = [start() for _ in range(3)]
    for id in "abc":
        hosts[0].enrol(id)
        hosts[0].decide(id)
        hosts[0].outcome(id)
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(lambda host: update(host.trial, on(0)).posteriors, hosts)) == [0, 0, 3]
    before = hosts[0].sql("SELECT * FROM participants ORDER BY key")
    hosts[0].outcome("a")
    hosts[0].update(0)
    assert hosts[0].sql("SELECT * FROM participants ORDER BY key") == before


def test_what_happens_between_reading_and_publishing_is_not_lost(api, monkeypatch):
    for id in ("ann", "bob", "gone"):
        api.enrol(id)
        api.decide(id)

    def meanwhile(*arguments):
        found = learning.learn_batch(*arguments)
        api.outcome("ann")
        api.decide("bob", day=1)
        api.call("DELETE", "/v1/participants/gone")
        return found

    with monkeypatch.context() as patch:
        patch.setattr("service.nightly.update.learn_batch", meanwhile)
        assert update(api.trial, on(0)).posteriors == 2
    assert api.update(0)["posteriors"] == 1
    assert (latest(api, "ann") != latest(api, "bob")).any()
    assert audit(api.trial).differences == []


DAMAGE = {
    "context": 'UPDATE decisions SET context = \'{"location": "ho\' WHERE participant = 2 AND day = 1',
    "outcome": "UPDATE outcomes SET value = -7 WHERE participant = 2",
    "day": "UPDATE decisions SET day = 900 WHERE participant = 2 AND day = 1",
    "short posterior": "UPDATE posteriors SET numbers = substr(numbers, 9) WHERE participant = 2",
    "NaN posterior": "UPDATE posteriors SET numbers = :nans WHERE participant = 2",
    "lost posterior": "DELETE FROM posteriors WHERE participant = 2",
    "timezone": "UPDATE participants SET timezone = 'Nowhere' WHERE key = 2",
    "pauses": "UPDATE participants SET pauses = '[[' WHERE key = 2",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_row_stops_nobody_else(api, cli, damage):
    for day in (0, 1):
        api.update(day - 1)
        for id in "abc":
            api.enrol(id)
            api.decide(id, day)
            api.outcome(id, day)
    api.sql(DAMAGE[damage], nans=np.full_like(latest(api, "b"), np.nan).tobytes())
    assert "participant b: " in cli("update", "--through", on(1), fails=True)
    assert api.sql("SELECT id FROM participants WHERE update_error IS NOT NULL") == [("b",)]
    assert api.sql("SELECT participant FROM posteriors WHERE last_day = 1 ORDER BY 1") == [(1,), (3,)]


def test_a_repaired_row_is_learned_at_the_next_update(api):
    api.enrol()
    api.decide()
    api.sql("UPDATE decisions SET context = 'x'")
    assert api.update(0)["failures"] == {"ann": f"the context of {on(0)}, slot 1 is not valid"}
    api.sql("UPDATE decisions SET context = '{}'")
    assert api.update(0) == {"participants": 1, "posteriors": 1, "failures": {}}
    assert api.sql("SELECT update_error FROM participants") == [(None,)]


def test_a_large_update_runs_in_a_process_of_its_own(api, monkeypatch):
    monkeypatch.setattr(schedule, "IN_PROCESS", 0)
    monkeypatch.setattr(schedule, "update", None)
    monkeypatch.delenv("STEPCUE_DATABASE_URL")
    api.enrol()
    assert api.update(3) == {"participants": 1, "posteriors": 1, "failures": {}}
