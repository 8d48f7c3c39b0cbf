"""Large trials, made quickly: a few participants are played through the service, and SQL copies their rows.

The copies' actions are not those of their own draws, so such a database is for timing and would fail an audit.
"""

from datetime import date, timedelta

import numpy as np
from sqlalchemy import Connection, Table, func, select, text
from sqlalchemy.schema import AddConstraint, DropConstraint

from policy import Study
from service.nightly.update import update
from service.storage.schema import decisions, events, outcomes, participants, posteriors
from service.storage.staff_schema import weeks
from service.trial.decisions import decide
from service.trial.lifecycle import By, enrol
from service.trial.outcomes import Outcome, record_outcomes
from service.trial.participants import get_participant, hash_token
from service.trial.trial import Trial, start_trial

START = date(2024, 1, 1)
ORIGINALS = 10


def on(day: int) -> date:
    return START + timedelta(days=day)


def build_cohort(url: str, size: int, days: int, unlearned: int = 0, study: Study | None = None) -> None:
    """A rehearsal with participants `p1`, `p2`, ..., whose tokens are `token1`, `token2`, ...

    Each has a decision at every slot, nine in ten with an outcome. The last `unlearned` days await their update.
    """
    with start_trial(url, study, rehearsal=True) as trial:
        _play(trial, days, unlearned)
        with trial.database.writing() as connection:
            originals = connection.execute(select(participants).order_by(participants.c.key)).mappings().all()
            connection.execute(participants.update().values(token_hash=participants.c.token_salt))
            copies = [
                dict(originals[(key - 1) % ORIGINALS], key=key, id=f"p{key}", token_hash=hash_token(f"token{key}"))
                for key in range(1, size + 1)
            ]
            for copy in copies[:ORIGINALS]:
                connection.execute(participants.update().where(participants.c.key == copy["key"]), copy)
            connection.execute(participants.insert(), copies[ORIGINALS:])
            for table in (events, weeks, decisions, outcomes, posteriors):
                _copy_rows(connection, table)
        with trial.database.cursor() as cursor:
            if url.startswith("postgres"):
                cursor.execute(f"SELECT setval('participants_key_seq', {size})")
                cursor.execute("VACUUM ANALYZE")  # as autovacuum would have, over the weeks
                cursor.execute("CHECKPOINT")
            else:
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def _play(trial: Trial, days: int, unlearned: int) -> None:
    rng, ids = np.random.default_rng(0), [f"p{key}" for key in range(1, ORIGINALS + 1)]
    study = trial.current().study

    def amount(least: float, most: float) -> float:
        return float(round(rng.uniform(least, min(most, least + 2000))))

    for id in ids:
        enrol(trial, By("admin"), "admin", id, "UTC", START)
    for day in range(days):
        seen = []
        for id in ids:
            for slot in range(1, study.slots_per_day + 1):
                context = {
                    name: spec.levels[rng.integers(len(spec.levels))] if spec.levels else amount(*spec.range)
                    for name, spec in study.inputs.items()
                }
                decide(trial, participant := get_participant(trial, id), on(day), slot, rng.random() < 0.8, context)
                seen += [Outcome(participant, on(day), slot, amount(*study.outcome.range))] * (rng.random() < 0.9)
        # Each is read afresh, as by a request. A stale one would void the recent log that their row carries.
        now = {id: get_participant(trial, id) for id in ids}
        record_outcomes(trial, [outcome._replace(participant=now[outcome.participant.id]) for outcome in seen])
        if day < days - unlearned:
            update(trial, on(day))


def _copy_rows(connection: Connection, table: Table) -> None:
    """PostgreSQL gets them in order of time, so that a participant's rows lie as far apart as in a real trial.

    SQLite keeps them in order of key whichever way they come.
    """
    columns = ", ".join("copy.key" if name == "participant" else f"original.{name}" for name in table.c.keys())  # noqa: SIM118
    insert = f"INSERT INTO {table.name} ({', '.join(table.c.keys())}) SELECT {columns}"
    pairs = f"original.participant = (copy.key - 1) % {ORIGINALS} + 1 AND copy.key > {ORIGINALS}"
    if connection.dialect.name == "sqlite":
        connection.execute(text(f"CREATE TEMP TABLE originals AS SELECT * FROM {table.name}"))
        connection.execute(text("CREATE INDEX temp.by_participant ON originals (participant)"))
        connection.execute(text(f"{insert} FROM participants copy CROSS JOIN originals original WHERE {pairs}"))
        connection.execute(text("DROP TABLE originals"))
        return
    connection.execute(text("SET LOCAL maintenance_work_mem = '1GB'"))
    keys = [table.primary_key, *table.foreign_key_constraints]
    for key in keys:
        connection.execute(DropConstraint(key, isolate_from_table=False))
    copies = f"(SELECT * FROM {table.name} ORDER BY {'revision' if 'revision' in table.c else 1} OFFSET 0) original"
    size = connection.scalar(select(func.max(participants.c.key)))
    keys_of = f"generate_series(original.participant + {ORIGINALS}, {size}, {ORIGINALS})"
    connection.execute(text(f"{insert} FROM {copies}, LATERAL {keys_of} copy(key)"))
    for key in keys:
        connection.execute(AddConstraint(key, isolate_from_table=False))
