import numpy as np
import pytest

from service.audit.audit import audit
from tests.service.driver import on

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


def test_each_kind_of_change_is_caught_and_placed(played):
    tables = ("participants", "events", "decisions", "outcomes", "posteriors")
    for table in tables:
        played.sql(f"CREATE TABLE saved_{table} AS SELECT * FROM {table}")
    numbers = np.frombuffer(
        played.sql("SELECT numbers FROM posteriors WHERE participant = 1 AND version = 3")[0][0]
    ).copy()
    numbers[-1] += 1e-8
    for change, where, what in TAMPERING:
        assert audit(played.trial).differences == []
        assert played.sql(change, nudged=numbers.tobytes(), nans=(numbers * np.nan).tobytes())
        found = audit(played.trial).differences
        assert any(one.where.startswith(where) and what in one.what for one in found), (change, found)
        assert {one.participant for one in found} == {"ann"}
        played.sql("DELETE FROM participants")
        for table in tables:
            played.sql(f"INSERT INTO {table} SELECT * FROM saved_{table}")


def test_the_command_prints_what_differs_and_fails(played, cli):
    assert cli("audit") == "Checked 8 decisions, 6 outcomes and 6 posteriors of 2 participants. Nothing differs.\n"
    played.sql(TAMPERING[1][0])
    assert "found 1 difference" in cli("audit", fails=True)
    assert cli("audit", "--participants", "bob", "--json")["participants"] == 1
    assert "cat is not enrolled" in cli("audit", "--participants", "bob,cat", fails=True)
