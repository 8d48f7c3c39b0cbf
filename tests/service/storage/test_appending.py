"""Many rows appended at once must leave what the same rows leave one at a time."""

import random

import pytest
from sqlalchemy import Date, bindparam, case, select

from service.storage.schema import outcomes, participants
from service.storage.statements import Entry, one_of
from tests.service.driver import on

WHEN = bindparam("date", type_=Date)
CHANGES = {
    "contact_at": bindparam("created_at"),
    "token_salt": bindparam("salt"),
    "update_error": bindparam("note"),
    "learned_date": bindparam("sometimes"),
    "changed_date": case((participants.c.changed_date < WHEN, participants.c.changed_date), else_=WHEN),
    "changed_revision": participants.c.revision + 1,
}
PEOPLE = 30


def random_rows(count):
    rng = random.Random(0)
    return [
        {
            "participant": rng.randint(1, PEOPLE + 1),  # the last is nobody
            "seen_revision": rng.randint(1, 3),
            **{"date": on(rng.randrange(9)), "component": 0, "slot": rng.randint(1, 5)},
            "value": rng.choice([None, 7, rng.random(), 1e-300]),
            "created_at": rng.uniform(0, 2e9),
            "salt": rng.randbytes(rng.randrange(4)),
            "note": rng.choice([None, "", 'a "quoted" \\ é 😀', '{"a": 1}', "null"]),
            "sometimes": rng.choice([None, on(3)]),
        }
        for _ in range(count)
    ]


@pytest.mark.parametrize("guarded", [False, True])
def test_rows_in_bulk_are_stored_as_they_are_singly(start, new_database, guarded):
    entry, rows, found = Entry(outcomes, CHANGES, guarded), random_rows(150), []
    for size in (1, len(rows)):
        api = start(url=new_database())
        for number in range(PEOPLE):
            api.enrol(f"p{number}")
        api.sql("UPDATE participants SET token_salt = :salt", salt=b"")
        append = api.trial.database.append
        stored = [one for first in range(0, len(rows), size) for one in append(entry, rows[first : first + size])]
        changed = api.sql(f"SELECT key, revision, {', '.join(CHANGES)} FROM participants ORDER BY key")
        found.append((stored, changed, api.sql("SELECT * FROM outcomes ORDER BY participant, revision")))
    assert found[0] == found[1]
    assert 30 < sum(stored) == len(found[1][2]) < len(rows)


def test_a_list_is_one_parameter(api):
    for id in ("ann", "bob", "007"):
        api.enrol(id)
    for column, wanted, keys in (("id", ["007", "ann", 'x"', "7"], [1, 3]), ("key", [2, 9], [2]), ("id", [], [])):
        query = select(participants.c.key).where(one_of(participants.c[column], "wanted")).order_by("key")
        assert [key for (key,) in api.trial.database.fetch(query, {"wanted": wanted})] == keys
