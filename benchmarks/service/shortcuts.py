"""What each way round Flask, SQLAlchemy or the driver buys: the same work with that one put back to the library's way.

`python -m benchmarks.service.shortcuts NAME serve ...` is `stepcue serve` without the shortcut of that name.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any

import psycopg
from sqlalchemy import select

from benchmarks.measuring import best_seconds, expect, show
from benchmarks.service.cohort import build_cohort
from benchmarks.service.databases import BACKENDS, empty_database
from benchmarks.service.decisions import DAYS, OPTIONS, PARTICIPANTS, THIS_TREE
from benchmarks.service.load import Phones, in_turns
from service.storage.database import Database
from service.storage.libpq import Cursor
from service.storage.postgres import Postgres
from service.storage.schema import participants, posteriors
from service.storage.sqlite import SQLite
from service.storage.statements import Entry, Values, among
from service.trial.trial import open_trial
from stepcue.command import main
from tests.service.servers import Server

WORTH_KEEPING = 1.1


def flasks_dispatch() -> None:
    import service.api.endpoints

    service.api.endpoints.Shortcut = lambda flask, endpoints: flask


def gunicorns_worker() -> None:
    from service.server import GUNICORN

    GUNICORN["worker_class"] = "gthread"


def sqlalchemys_execution() -> None:
    """At its best: a connection for each thread, no ping, prepared statements, and no transaction round a read."""
    made = Database.__init__

    def fetch(self: Database, query: Any, values: Values) -> Any:
        with self.engine.connect() as connection:
            if isinstance(self, Postgres):
                connection.connection.dbapi_connection.prepare_threshold = 0
            return connection.execute(query, values).all()

    def make(self: Database, *arguments: Any, **options: Any) -> None:
        made(self, *arguments)
        self.engine.pool._pool.maxsize = 8

    Database.__init__, Database.fetch = make, fetch


def psycopgs_execution() -> None:
    raw = cache(psycopg.RawCursor)

    def run(self: Cursor, statement: str, parameters: Sequence[Any]) -> Any:
        self.connection.prepare_threshold = 0
        done = raw(self.connection).execute(statement, parameters, binary=True)
        return done.rowcount, done.fetchall() if done.description else []

    Cursor.run = run


def sqlites_own_locking() -> None:
    from service.storage.sqlite_writer import SQLiteWriter

    writer = cache(lambda entry: SQLiteWriter(entry, SQLite.NUMBERED))

    def append(self: SQLite, entry: Entry, rows: Sequence[Values]) -> list[bool]:
        with self.cursor() as cursor:
            cursor.execute("BEGIN IMMEDIATE")
            stored = writer(entry).write(cursor, rows)
            cursor.execute("COMMIT")
        return stored

    SQLite.append = append


INSTEAD: dict[str, dict[str, Callable[[], None]]] = {
    "SQLite": {
        "Flask's dispatch": flasks_dispatch,
        "gunicorn's own worker": gunicorns_worker,
        "SQLAlchemy runs the read": sqlalchemys_execution,
        "SQLite's own locking, and a commit each": sqlites_own_locking,
    },
    "PostgreSQL": {
        "Flask's dispatch": flasks_dispatch,
        "gunicorn's own worker": gunicorns_worker,
        "SQLAlchemy runs the read": sqlalchemys_execution,
        "psycopg's `execute`": psycopgs_execution,
    },
}


def requests(backends: tuple[str, ...] = BACKENDS, rounds: int = 12) -> None:
    rows = []
    for backend in backends:
        with empty_database(backend) as place, ExitStack() as stack:
            build_cohort(place.url, PARTICIPANTS, DAYS)
            loads = []
            for plain in (None, *INSTEAD[backend].values()):
                url = place.copy()
                without = {"command": (sys.executable, "-m", __name__, plain.__name__, "serve")} if plain else {}
                server = stack.enter_context(Server(url, place.folder, *OPTIONS, environment=THIS_TREE, **without))
                loads.append(Phones(server.url, PARTICIPANTS, DAYS))
            ours, *others = in_turns(*loads, rounds=rounds)
        for name, other in zip(INSTEAD[backend], others, strict=True):
            gain = ours.per_second / other.per_second
            rows.append({"Database": backend, "Instead": name, "That": other, "Stepcue": ours, "Gain": f"{gain:.2f}"})
            if INSTEAD[backend][name] is not gunicorns_worker:  # ours is there for stalled clients, whatever it gains
                expect(gain >= WORTH_KEEPING, f"a shortcut that pays, against {name} on {backend}")
    show("New decisions a second (p99)", rows)


def batch_work() -> None:
    rows = []
    for backend in BACKENDS:
        with empty_database(backend) as (url, _, _):
            build_cohort(url, 2000, 2)
            with open_trial(url) as trial:
                for name, (ours, plain) in _time_batch_work(trial.database).items():
                    times = {"Stepcue, ms": f"{1000 * ours:.1f}", "SQLAlchemy's way, ms": f"{1000 * plain:.1f}"}
                    rows.append({"Database": backend, "Work": name, **times, "Gain": f"{plain / ours:.2f}"})
                    expect(plain / ours >= WORTH_KEEPING, f"{name} pays on {backend}")
    show("The night's statements", rows)


def _time_batch_work(database: Database) -> dict[str, list[float]]:
    key, keys = participants.c.key, list(range(1, 2001))
    with database.writing() as connection:
        stored = [tuple(row) for row in connection.execute(select(posteriors))]
        named = [dict(zip(posteriors.c.keys(), row, strict=True)) for row in stored]

        def inserting(insert: Callable[[], object]) -> float:
            return min((connection.execute(posteriors.delete()), best_seconds(insert, 1))[1] for _ in range(5))

        def choosing(condition: Callable[[], Any]) -> float:
            return best_seconds(lambda: connection.execute(select(key).where(condition())).all(), 20)

        return {
            "`among`, 2,000 keys": [choosing(lambda: among(key, keys)), choosing(lambda: key.in_(keys))],
            f"`insert_many`, {len(stored):,} posteriors": [
                inserting(lambda: database.insert_many(connection, posteriors, stored)),
                inserting(lambda: connection.execute(posteriors.insert(), named)),
            ],
        }


if __name__ == "__main__":
    globals()[sys.argv.pop(1)]()
    main()
