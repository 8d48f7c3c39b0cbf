import numpy as np
import pytest

from policy import revise_study
from service.audit.audit import audit
from service.audit.findings import Audit
from service.nightly.amend import amend
from service.trial.batches import batches
from tests.policy.designs import two_nudges
from tests.service.driver import on
from tests.service.trial.plain_trial import PlainTrial

ANN_AT = "participant = 1 AND day = {} AND slot = {}".format
FIRST_OUTCOME = "participant = 1 AND revision = (SELECT min(revision) FROM outcomes WHERE participant = 1)"
# a change, with the place and the words of a difference that it must cause
TAMPERING = [
    (
        f"UPDATE decisions SET probability = probability + 1e-8 WHERE {ANN_AT(22, 1)}",
        f"decision of {on(22)}",
        "probability",
    ),
    (f"UPDATE decisions SET action = 1 - action WHERE {ANN_AT(22, 1)}", f"decision of {on(22)}", "action"),
    (f"UPDATE decisions SET dosage = 99 WHERE {ANN_AT(22, 1)}", f"decision of {on(22)}", "dosage"),
    (f"UPDATE decisions SET day = 23 WHERE {ANN_AT(22, 1)}", f"decision of {on(22)}", "day"),
    (f"UPDATE decisions SET posterior_version = 1 WHERE {ANN_AT(22, 1)}", f"decision of {on(22)}", "posterior version"),
    (
        f"UPDATE decisions SET context = '{{\"steps_sd_7d\": 9}}' WHERE {ANN_AT(22, 1)}",
        f"decision of {on(22)}",
        "probability",
    ),
    (f"UPDATE decisions SET context = '{{\"temperature\": 9}}' WHERE {ANN_AT(20, 1)}", "posterior 1", "numbers"),
    (f"UPDATE decisions SET context = 'x' WHERE {ANN_AT(22, 1)}", f"decision of {on(22)}", "damaged"),
    (f"UPDATE decisions SET action = 1 - action WHERE {ANN_AT(22, 2)}", "fallback report", "action"),
    (f"UPDATE decisions SET probability = 0.31 WHERE {ANN_AT(22, 2)}", "fallback report", "probability"),
    (f"DELETE FROM decisions WHERE {ANN_AT(22, 2)}", "log", "revisions"),
    (f"UPDATE outcomes SET value = value + 1 WHERE {FIRST_OUTCOME}", "posterior 1", "numbers"),  # since corrected
    ("UPDATE outcomes SET value = 701 WHERE participant = 1 AND value = 700", "posterior 3", "numbers"),
    ("UPDATE posteriors SET numbers = :nudged WHERE participant = 1 AND version = 3", "posterior 3", "numbers"),
    ("UPDATE posteriors SET numbers = :nans WHERE participant = 1 AND version = 3", "posterior 3", "numbers"),
    ("UPDATE posteriors SET numbers = substr(numbers, 9) WHERE participant = 1", "posterior 3", "damaged"),
    ("UPDATE posteriors SET base_version = 1 WHERE participant = 1 AND version = 3", "posterior 3", "lacks a late"),
    ("UPDATE posteriors SET base_version = 7 WHERE participant = 1 AND version = 3", "log", "damaged"),
    ("UPDATE posteriors SET last_day = 40 WHERE participant = 1 AND version = 3", "posterior 3", "last day"),
    (f"UPDATE decisions SET slot = 9 WHERE {ANN_AT(22, 1)}", "log", "damaged"),
    (f"UPDATE outcomes SET slot = 4 WHERE {FIRST_OUTCOME}", "outcome", "no decision"),
    (f"UPDATE outcomes SET value = -5 WHERE {FIRST_OUTCOME}", "outcome", "out of range"),
    (f"UPDATE outcomes SET value = NULL WHERE {FIRST_OUTCOME}", "posterior 1", "numbers"),
    ("UPDATE participants SET pauses = 'x' WHERE key = 1", "log", "damaged"),
]


@pytest.fixture
def played(api):
    for id in ("ann", "bob"):
        api.enrol(id)
        api.decide(id, 20)
        api.outcome(id, 20, value=10)
    api.update(20)
    for id in ("ann", "bob"):
        api.outcome(id, 20, value=700)
        api.decide(id, 21)
        api.outcome(id, 21)
    api.update(21)
    for id in ("ann", "bob"):
        api.decide(id, 22)
        api.fall_back(id, 22, 2)
    return api


def check_tampering(api, tampering, **values):
    tables = ("participants", "events", "decisions", "outcomes", "posteriors")
    for table in tables:
        api.sql(f"CREATE TABLE saved_{table} AS SELECT * FROM {table}")
    for change, where, what in tampering:
        assert api.sql(change, **values), change
        found = audit(api.trial).differences
        assert any(one.where.startswith(where) and what in one.what for one in found), (change, found)
        assert {one.participant for one in found} == {"ann"}
        api.sql("DELETE FROM participants")
        for table in tables:
            api.sql(f"INSERT INTO {table} SELECT * FROM saved_{table}")
    assert audit(api.trial).differences == []


def test_each_kind_of_change_is_caught_and_placed(played):
    numbers = np.frombuffer(
        played.sql("SELECT numbers FROM posteriors WHERE participant = 1 AND version = 3")[0][0]
    ).copy()
    numbers[-1] += 1e-8
    check_tampering(played, TAMPERING, nudged=numbers.tobytes(), nans=(numbers * np.nan).tobytes())


@pytest.mark.parametrize("backend", ["sqlite"])
def test_arms_options_histories_and_caps_are_checked(start):
    api = start(study := two_nudges())
    PlainTrial(api, study, {"ann": "adaptive", "bob": "uniform"}).run(days=3)
    walks = "participant = 1 AND component = 0 AND available AND NOT fallback"
    check_tampering(
        api,
        [
            (f"UPDATE decisions SET chances = :chances WHERE {walks} AND day = 2", "decision", "probability of tip"),
            (f"UPDATE decisions SET action = 1 + action % 3 WHERE {walks} AND action > 0", "decision", "action"),
            (f"UPDATE decisions SET history = '{{}}' WHERE {walks}", f"decision of {on(1)}, walk", "history burden"),
            ("UPDATE decisions SET history = '{}' WHERE participant = 1 AND fallback", "fallback", "history burden"),
            ("UPDATE decisions SET context = '{}' WHERE participant = 1", "decision", "history usual_stress"),
            (
                "UPDATE outcomes SET value = 1 - value WHERE participant = 1 AND component = 1",
                "decision",
                "recent_steps",
            ),
            (f"UPDATE decisions SET capped = true WHERE {walks}", "decision", "capped"),
            ("UPDATE participants SET arm = 'control' WHERE key = 1", "decision", "probability"),
            ("UPDATE participants SET arm = 'placebo' WHERE key = 1", "enrolment", "not one of"),
        ],
        chances=np.array([0.1, 0.1, 0.1]).tobytes(),
    )
    for id in ("cat", "dan"):
        api.enrol(id)
    api.sql("UPDATE participants SET arm = CASE arm WHEN 'control' THEN 'uniform' ELSE 'control' END WHERE id = 'cat'")
    [difference] = audit(api.trial).differences
    assert difference.participant == "cat" and "the draw gives" in difference.what


@pytest.mark.parametrize("policy", ["drifting", "pooled"])
@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_long_log_is_checked_a_few_days_at_a_time(start, monkeypatch, policy):
    api = start(study := two_nudges(policy))
    PlainTrial(api, study, {"ann": "adaptive"}).run(days=4)
    amend(api.trial, revise_study(study, policy={"noise_variance": 3}))  # its posteriors span several days
    api.decide(day=4)
    whole = audit(api.trial)
    api.sql("UPDATE outcomes SET value = value + 1 WHERE component = 0")
    tampered = audit(api.trial)
    assert whole.differing == 0 and any("posterior" in one.where for one in tampered.differences)
    for rows in (1, 30):
        monkeypatch.setattr("service.audit.audit.rows_in_a_batch", lambda version, rows=rows: rows)
        assert audit(api.trial) == tampered
    api.sql("UPDATE outcomes SET value = value - 1 WHERE component = 0")
    assert audit(api.trial) == whole


def test_the_command_prints_what_differs_and_fails(played, cli):
    assert cli("audit") == "Checked 8 decisions, 6 outcomes and 6 posteriors of 2 participants. Nothing differs.\n"
    played.sql(TAMPERING[1][0])
    assert "found 1 difference" in cli("audit", fails=True)
    assert cli("audit", "--participants", "bob", "--json")["participants"] == 1
    assert "cat is not enrolled" in cli("audit", "--participants", "bob,cat", fails=True)


def test_participants_erased_meanwhile_are_passed_over(played, monkeypatch):
    def erasing(*arguments):
        played.sql("DELETE FROM participants")
        return batches(*arguments)

    monkeypatch.setattr("service.audit.audit.batches", erasing)
    assert audit(played.trial) == Audit()
