"""PostgreSQL, through psycopg: directly, or behind a pooler in session or transaction mode."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, Table
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from service.storage.database import Database
from service.storage.libpq import NO_ANSWER, Cursor, Waits, WatchedConnection
from service.storage.postgres_writer import PostgresWriter
from service.storage.schema import metadata
from service.storage.statements import Compiled, Entry, Values
from service.storage.waiting import REQUEST_SECONDS, Retrying, acquire_within, seconds_left

UPDATE_LOCK = int.from_bytes(b"stepcue")
WATCH_SECONDS = 0.05
POOLED_SECONDS = 0.03  # a pooler gets a connection back at this age, since other clients may be waiting for it
SECOND_OPINION_SECONDS = 1.0
SLOWEST_REPORT_SECONDS = 60
# A host that stops answering is given up in seconds, not after the quarter of an hour that TCP would take.
TIMEOUTS = {"connect_timeout": 2, "tcp_user_timeout": 5000, "keepalives_idle": 5, "keepalives_interval": 1}
SETTINGS = f"""
    SELECT set_config('lock_timeout', '{REQUEST_SECONDS:g}s', {{local}}),
        set_config('default_transaction_isolation', 'read committed', {{local}}),
        set_config('extra_float_digits', '3', {{local}}),
        set_config('jit', 'off', {{local}}),
        set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), {{local}})
"""
BEGIN_WRITING = f"BEGIN ISOLATION LEVEL READ COMMITTED; {SETTINGS.format(local=True)}"
# The columns of text or bytes whose values the planner samples, or has sampled, among the tables that we may alter.
SAMPLED_COLUMNS = """
    SELECT attrelid::regclass::text, quote_ident(attname), atttypid::regtype::text, EXISTS (
        SELECT FROM pg_stats s WHERE (s.schemaname, s.tablename, s.attname) = (nspname, relname, a.attname)
    ), attstattarget IS DISTINCT FROM 0
    FROM pg_attribute a JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace
    WHERE attrelid IN (SELECT to_regclass(name) FROM unnest(%s::text[]) name)
        AND atttypid IN ('text'::regtype, 'bytea'::regtype) AND pg_has_role(relowner, 'USAGE')
"""


class Postgres(Database):
    BEGIN_READING = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {SETTINGS.format(local=True)}"
    NUMBERED = PGDialect_psycopg(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]

    def __init__(self, url: URL) -> None:
        errors = psycopg.errors
        outages = (psycopg.OperationalError, errors.ReadOnlySqlTransaction, errors.ConnectionTimeout)
        super().__init__(url.set(drivername="postgresql+psycopg"), outages, pool_pre_ping=True)
        self._writers: dict[Entry, PostgresWriter] = {}
        self._waits: Waits = {}
        self._answered_at = 0.0
        self._watchdog = Retrying(self._watch, WATCH_SECONDS)

    def insert_many(self, connection: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        statement = f"COPY {table.name} ({', '.join(table.c.keys())}) FROM STDIN (FORMAT BINARY)"
        with _driver(connection).cursor().copy(statement) as copy:
            copy.set_types([column.type.compile(connection.dialect).lower() for column in table.c])
            for row in rows:
                copy.write_row(row)

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        # The lock goes with its connection. An open transaction keeps one session under any pooler, so a process
        # that finds the lock taken must not sit on its own session to wait.
        while True:
            with self.cursor(own=True) as cursor:
                cursor.execute(f"{BEGIN_WRITING}; SET LOCAL idle_in_transaction_session_timeout = 0")
                if cursor.execute(f"SELECT pg_try_advisory_xact_lock({UPDATE_LOCK})").fetchone()[0]:
                    yield
                    return
            time.sleep(0.2)

    def close(self) -> None:
        super().close()
        self._watchdog.stop()

    def _append(self, entry: Entry, rows: Sequence[Values]) -> list[bool]:
        if entry not in self._writers:
            self._writers[entry] = PostgresWriter(entry, self.NUMBERED)
        with self.cursor() as cursor:
            if len(rows) == 1 and not cursor.connection.is_pooled:
                return self._writers[entry].write(cursor, rows)
            cursor.execute(BEGIN_WRITING)
            stored = self._writers[entry].write(cursor, rows)
            cursor.execute("COMMIT")
            return stored

    def _rows(self, cursor: Cursor, query: Compiled, values: Values) -> list[Any]:
        return cursor.run(query.sql, query.parameters(values))[1]

    def _try_to_scrub(self) -> bool:
        """Autovacuum frees deleted rows, but the planner keeps samples of values. It has no need of ids or contexts."""
        with self.cursor() as cursor:
            columns = cursor.execute(SAMPLED_COLUMNS, [list(metadata.tables)]).fetchall()
            for table, column, kind, has_samples, is_sampled in columns:
                # Declaring a type anew is an owner's only way to drop its samples. No row is rewritten.
                changes = [f"ALTER {column} SET STATISTICS 0"] * is_sampled
                changes += [f"ALTER {column} TYPE {kind}"] * has_samples
                try:
                    if changes:
                        cursor.execute(f"SET LOCAL lock_timeout = '100ms'; ALTER TABLE {table} {', '.join(changes)}")
                except psycopg.errors.LockNotAvailable:
                    return False
                except psycopg.errors.FeatureNotSupported:  # somebody's view depends on it, so take fresh samples
                    cursor.execute(f"ANALYZE {table} ({column})")
        return True

    @contextmanager
    def _transaction(self, connection: Connection) -> Iterator[None]:
        with connection.begin():
            connection.exec_driver_sql(BEGIN_WRITING)
            yield

    @contextmanager
    def _allowing_slow_queries(self, connection: Connection) -> Iterator[None]:
        (driver := _driver(connection)).may_be_slow = True
        try:
            yield
        finally:
            driver.may_be_slow = False

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        self._start_watching()
        with super()._connection() as connection:
            try:
                yield connection
            finally:
                if not connection.invalidated and _driver(connection).is_pooled:
                    connection.detach()  # so that it is closed, and not kept idle

    def _open_cursor(self) -> Cursor:
        self._start_watching()
        return Cursor(self._connect())

    def _may_keep(self, driver_connection: WatchedConnection) -> bool:
        return not driver_connection.is_pooled or time.monotonic() - driver_connection.opened_at < POOLED_SECONDS

    def _connect(self) -> WatchedConnection:
        self._reads.check()
        _, given = self.engine.dialect.create_connect_args(self.engine.url)
        options, session = {"application_name": "stepcue", **TIMEOUTS, **given}, SETTINGS.format(local=False)
        seconds = seconds_left() + 0.3  # enough to pass over one host that does not answer
        try:
            return acquire_within(seconds, lambda: WatchedConnection.open(options, session, self._waits))
        except TimeoutError:
            raise psycopg.OperationalError(NO_ANSWER) from None

    def _start_watching(self) -> None:
        if self._watchdog.thread is None:
            self._watchdog.start()

    def _watch(self) -> bool:
        """Give a pooler its idle connections back, and cut the waits that have lasted too long."""
        for cursor in self._idle.copy():
            if not self._may_keep(cursor.connection):
                with suppress(ValueError):  # a request has just taken it
                    self._idle.remove(cursor)
                    cursor.connection.close()
        # The server's own lock timeout comes first, since it names the cause.
        now = time.monotonic() - 0.1
        late = {one: wait for one, wait in self._waits.copy().items() if now > wait.deadline}
        slow = [one for one, wait in late.items() if one.may_be_slow and now < wait.deadline + SLOWEST_REPORT_SECONDS]
        excused = slow if slow and self._answers() else []
        for connection, wait in late.items():
            if connection not in excused and self._waits.get(connection) is wait:
                if wait.in_request:
                    self._trip(self._unavailable(NO_ANSWER))
                connection.cut()
        return False

    def _answers(self) -> bool:
        """Whether a new connection gets through, which tells a slow query from a frozen server."""
        if time.monotonic() - self._answered_at > 1:
            try:
                acquire_within(SECOND_OPINION_SECONDS, self._connect).close()
            except TimeoutError, psycopg.Error:
                return False
            self._answered_at = time.monotonic()
        return True


def _driver(connection: Connection) -> WatchedConnection:
    driver: Any = connection.connection.dbapi_connection
    return driver  # type: ignore[no-any-return]
