"""PostgreSQL, through psycopg."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, Table

from service.storage.database import PATIENCE_SECONDS, Database
from service.storage.schema import participants
from service.storage.statements import Compiled, Entry, Values

UPDATE_LOCK = int.from_bytes(b"stepcue")
# A host that stops answering is given up in seconds, not after the quarter of an hour that TCP would take.
TIMEOUTS = {
    "connect_timeout": PATIENCE_SECONDS,
    "tcp_user_timeout": 5000,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
}
SESSION = f"""
    SET lock_timeout = '{PATIENCE_SECONDS}s';
    SET default_transaction_isolation = 'read committed';
    SET extra_float_digits = 3;
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


class Postgres(Database):
    BEGIN_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    BEGIN_WRITING = "BEGIN"

    def __init__(self, url: URL) -> None:
        outages = (psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction, psycopg.errors.ConnectionTimeout)
        super().__init__(url.set(drivername="postgresql+psycopg"), outages, pool_pre_ping=True)
        self._entries: dict[Entry, Compiled] = {}

    def append(self, entry: Entry, rows: Sequence[Values]) -> list[bool]:
        if (statement := self._entries.get(entry)) is None:
            raised = entry.update().returning(participants.c.key, participants.c.revision).cte("raised")
            statement = self._entries[entry] = Compiled(entry.insert(raised), self.engine.dialect)
        with self.cursor() as cursor:
            if len(rows) == 1:
                return [cursor.execute(statement.sql, statement.parameters(rows[0])).rowcount == 1]
            order = sorted(range(len(rows)), key=lambda index: rows[index]["participant"])  # so as not to deadlock
            stored = {}
            with cursor.connection.transaction():
                for index in order:
                    stored[index] = cursor.execute(statement.sql, statement.parameters(rows[index])).rowcount == 1
            return [stored[index] for index in range(len(rows))]

    def insert_many(self, connection: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        driver: Any = connection.connection.driver_connection
        with driver.cursor().copy(f"COPY {table.name} ({', '.join(table.c.keys())}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        with self.cursor() as cursor:
            cursor.execute("SET lock_timeout = 0")
            cursor.execute("SELECT pg_advisory_lock(%s)", [UPDATE_LOCK])
            yield
            cursor.execute(f"SELECT pg_advisory_unlock_all(); {SESSION}")

    def scrub(self) -> None:
        """Autovacuum frees the space of deleted rows."""

    def _connect(self) -> psycopg.Connection[Any]:
        _, options = self.engine.dialect.create_connect_args(self.engine.url)
        connection = psycopg.connect(**{"application_name": "stepcue", **TIMEOUTS, **options, "autocommit": True})
        connection.execute(SESSION)
        return connection
