"""SQLite, in write-ahead mode.

It allows one writer at a time, and makes the others sleep and try again, which leaves the disk idle and some requests
waiting for long. So writers queue on a file lock instead, and the threads of a process share their commits.
That gives 1.2 times the decisions a second, and a fifteenth of the p99 (the benchmark `service.shortcuts`).
"""

import math
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Table
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from service.storage.database import Database
from service.storage.sqlite_writer import SQLiteWriter
from service.storage.statements import Compiled, Entry, Values
from service.storage.waiting import REQUEST_SECONDS, acquire_within, seconds_left
from stepcue.files import replacing

try:
    import fcntl
except ImportError:  # Windows, where no server runs and SQLite's own locks are enough for a command
    fcntl = None  # type: ignore[assignment]

LONGEST_WAIT_SECONDS = 60  # for a turn to write, outside a request
SCRUB_SECONDS = 0.1  # emptying the write-ahead log holds up writers while it waits for readers
PRAGMAS = """
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 67108864;
    PRAGMA cache_size = -16000;  -- in KB, so that a batch's pages stay in memory until its commit
"""
USUAL = {"busy_timeout": round(1000 * REQUEST_SECONDS), "wal_autocheckpoint": 1000, "temp_store": "DEFAULT"}
# One batch would fill the usual write-ahead log. A longer one makes batches 1.3 times as fast, but would double the p99
# of single requests, which wait while it is copied to the main file.
BATCH_ROWS, FOR_A_BATCH = 64, {"wal_autocheckpoint": 12_000, "temp_store": "MEMORY"}


@dataclass(eq=False)
class _Job:
    writer: SQLiteWriter
    rows: Sequence[Values]
    result: list[bool] | Exception | None = None


class SQLite(Database):
    BEGIN_READING = "BEGIN"
    NUMBERED = SQLiteDialect_pysqlite(paramstyle="qmark")

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        super().__init__(URL.create("sqlite", database=str(self.path)), (sqlite3.OperationalError,))
        self._writers: dict[Entry, SQLiteWriter] = {}
        self._waiting: list[_Job] = []
        self._committing = False
        self._change = threading.Condition(threading.Lock())

    def __str__(self) -> str:
        return str(self.path)

    def create(self) -> None:
        """Make the file if there is none, for its owner's eyes only."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(mode=0o600)
        with self.cursor() as cursor:
            if cursor.execute("PRAGMA journal_mode").fetchall() != [("wal",)]:
                with self._locked("write", LONGEST_WAIT_SECONDS):
                    cursor.execute("PRAGMA journal_mode = WAL").fetchall()

    def _append(self, entry: Entry, rows: Sequence[Values]) -> list[bool]:
        if entry not in self._writers:
            self._writers[entry] = SQLiteWriter(entry, self.NUMBERED)
        job = _Job(self._writers[entry], rows)
        seconds = _seconds_to_wait()
        deadline = time.monotonic() + seconds
        with self._change:
            self._waiting.append(job)
            if not self._change.wait_for(lambda: job.result is not None or not self._committing, seconds):
                self._waiting = [other for other in self._waiting if other is not job]
                self._trip(outage := self._unavailable("another writer holds it"))
                raise outage
            if leading := job.result is None:
                self._committing = True
        if leading:
            self._commit_all_waiting(deadline, FOR_A_BATCH if len(rows) >= BATCH_ROWS else {})
        if not isinstance(job.result, list):
            raise job.result or RuntimeError("a commit ended without a result")
        return job.result

    def _commit_all_waiting(self, deadline: float, pragmas: Values) -> None:
        jobs: list[_Job] = []
        try:
            with (
                self.cursor() as cursor,
                _set(cursor.connection, **pragmas),
                self._turn_to_write(cursor.connection, deadline),
            ):
                with self._change:
                    jobs, self._waiting = self._waiting, []
                results = [job.writer.write(cursor, job.rows) for job in jobs]
                cursor.execute("COMMIT")
            for job, result in zip(jobs, results, strict=True):
                job.result = result
        except Exception as error:
            with self._change:
                jobs, self._waiting = jobs + self._waiting, []
                for job in jobs:
                    job.result = error
        finally:
            with self._change:
                self._committing = False
                self._change.notify_all()

    def insert_many(self, connection: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        columns = [
            [value.isoformat() for value in values] if column.type.python_type is date else values
            for column, values in zip(table.c, zip(*rows, strict=True), strict=False)
        ]
        if rows:
            sql = f"INSERT INTO {table.name} ({', '.join(table.c.keys())}) VALUES ({', '.join('?' * len(columns))})"
            connection.exec_driver_sql(sql, list(zip(*columns, strict=True)))

    def exclusively(self) -> AbstractContextManager[None]:
        return self._locked("update", math.inf)

    def back_up(self, path: Path) -> None:
        """Copy the database as it is at one moment to a file that needs no others, while writers carry on."""
        with (
            replacing(path, database=True) as partial,
            self.cursor() as cursor,
            closing(sqlite3.connect(partial)) as copy,
        ):
            cursor.connection.backup(copy)

    def _rows(self, cursor: sqlite3.Cursor, query: Compiled, values: Values) -> list[Any]:
        return [query.row(row) for row in cursor.execute(query.sql, query.parameters(values)).fetchall()]

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?mode=rw"
        connection = sqlite3.connect(
            uri, timeout=REQUEST_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            connection.executescript(PRAGMAS)
        except sqlite3.DatabaseError as error:
            connection.close()
            raise sqlite3.OperationalError(*error.args) from error
        return connection

    def _try_to_scrub(self) -> bool:
        """Empty the write-ahead log, which holds the pages as they were before a deletion."""
        with (
            self.cursor() as cursor,
            self._locked("write", _seconds_to_wait()),
            _set(cursor.connection, busy_timeout=round(1000 * SCRUB_SECONDS)),
        ):
            [(busy, _, _)] = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        return not busy

    @contextmanager
    def _transaction(self, connection: Connection) -> Iterator[None]:
        driver: Any = connection.connection.driver_connection
        with self._turn_to_write(driver, time.monotonic() + _seconds_to_wait()), connection.begin():
            yield

    @contextmanager
    def _turn_to_write(self, connection: sqlite3.Connection, deadline: float) -> Iterator[None]:
        """Queue behind Stepcue's other writers and then behind any other program, and begin a transaction."""
        with self._locked("write", deadline - time.monotonic()):
            if abs((left := deadline - time.monotonic()) - REQUEST_SECONDS) < 0.25:  # as the connection is set
                connection.execute("BEGIN IMMEDIATE")
            else:
                with _set(connection, busy_timeout=round(1000 * left)):
                    connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _locked(self, name: str, seconds: float) -> Iterator[None]:
        path = f"{self.path}-{name}.lock"
        try:
            if (lock := _lock(path, wait=False)) is None:
                lock = acquire_within(seconds, lambda: _lock(path))
        except TimeoutError:
            raise sqlite3.OperationalError(f"another process holds {path}") from None
        with closing(lock):
            yield


def _lock(path: str, wait: bool = True) -> Any:
    """What frees the lock when it is closed. None if it is taken and one will not `wait`."""
    lock = _Descriptor(os.open(path, os.O_CREAT | os.O_RDONLY, 0o644))
    with suppress(BlockingIOError):
        if fcntl:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        return lock
    lock.close()
    return None


class _Descriptor(int):
    def close(self) -> None:
        os.close(self)


def _seconds_to_wait() -> float:
    return min(seconds_left(), LONGEST_WAIT_SECONDS)


@contextmanager
def _set(connection: sqlite3.Connection, **pragmas: object) -> Iterator[None]:
    """Depart for a while from the `USUAL` settings."""
    for name, value in pragmas.items():
        connection.execute(f"PRAGMA {name} = {value}").fetchall()
    try:
        yield
    finally:
        for name in pragmas:
            connection.execute(f"PRAGMA {name} = {USUAL[name]}").fetchall()
