"""PostgreSQL, through psycopg."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import DiagnosticField, ExecStatus, Format
from psycopg.pq.abc import PGresult
from sqlalchemy import URL, Connection, Table
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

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


class _Cursor(psycopg.Cursor[Any]):
    """Also runs a prepared statement in one call to libpq.

    `execute` polls for its answer in Python, and gives up the interpreter to other threads several times on the way.
    Under load that doubles what a statement costs.
    """

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        super().__init__(connection)
        self._libpq = connection.pgconn
        self._prepared: dict[Compiled, tuple[bytes, psycopg.abc.Transformer]] = {}

    def run(self, statement: Compiled, values: Values) -> tuple[int, list[Any]]:
        """The number of rows that it touched, and those that it gave."""
        if statement not in self._prepared:
            name = b"stepcue%d" % len(self._prepared)
            self._checked(self._libpq.prepare(name, statement.sql.encode()))
            self._prepared[statement] = name, Transformer(self.connection)
        name, transformer = self._prepared[statement]
        given = statement.parameters(values)
        texts: list[Any] = [value if value is None or type(value) is bytes else str(value).encode() for value in given]
        formats = [type(value) is bytes for value in given]
        result = self._checked(self._libpq.exec_prepared(name, texts, formats, Format.BINARY))
        if not result.ntuples:
            return result.command_tuples or 0, []
        transformer.set_pgresult(result, set_loaders=transformer.pgresult is None, format=Format.BINARY)
        return result.ntuples, transformer.load_rows(0, result.ntuples, tuple)

    def _checked(self, result: PGresult) -> PGresult:
        if result.status not in (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK):
            state = result.error_field(DiagnosticField.SQLSTATE)
            kind = psycopg.errors.lookup(state.decode()) if state else psycopg.OperationalError  # the line has gone
            raise kind(result.get_error_message())
        return result


class Postgres(Database):
    BEGIN_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    BEGIN_WRITING = "BEGIN"
    NUMBERED = PGDialect_psycopg(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]

    def __init__(self, url: URL) -> None:
        outages = (psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction, psycopg.errors.ConnectionTimeout)
        super().__init__(url.set(drivername="postgresql+psycopg"), outages, pool_pre_ping=True)
        self._entries: dict[Entry, Compiled] = {}

    def append(self, entry: Entry, rows: Sequence[Values]) -> list[bool]:
        if (statement := self._entries.get(entry)) is None:
            raised = entry.update().returning(participants.c.key, participants.c.revision).cte("raised")
            statement = self._entries[entry] = Compiled(entry.insert(raised), self.NUMBERED)
        with self.cursor() as cursor:
            if len(rows) == 1:
                return [cursor.run(statement, rows[0])[0] == 1]
            order = sorted(range(len(rows)), key=lambda index: rows[index]["participant"])  # so as not to deadlock
            stored = {}
            with cursor.connection.transaction():
                for index in order:
                    stored[index] = cursor.run(statement, rows[index])[0] == 1
            return [stored[index] for index in range(len(rows))]

    def insert_many(self, connection: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        driver: Any = connection.connection.driver_connection
        with driver.cursor().copy(f"COPY {table.name} ({', '.join(table.c.keys())}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        with self.cursor(own=True) as cursor:  # the lock goes when its connection does
            cursor.execute("SET lock_timeout = 0; SET statement_timeout = 0")
            cursor.execute("SELECT pg_advisory_lock(%s)", [UPDATE_LOCK])
            yield

    def scrub(self) -> None:
        """Autovacuum frees the space of deleted rows."""

    def _open_cursor(self) -> _Cursor:
        return _Cursor(self._connect())

    def _rows(self, cursor: _Cursor, query: Compiled, values: Values) -> list[Any]:
        return cursor.run(query, values)[1]

    def _connect(self) -> psycopg.Connection[Any]:
        _, options = self.engine.dialect.create_connect_args(self.engine.url)
        fixed = {"autocommit": True, "client_encoding": "utf8", "prepare_threshold": None}  # `_Cursor` prepares
        connection = psycopg.connect(**{"application_name": "stepcue", **TIMEOUTS, **options, **fixed})
        connection.execute(SESSION)
        return connection
