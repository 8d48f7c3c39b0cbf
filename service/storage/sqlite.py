"""SQLite, in write-ahead mode.

It allows one writer at a time, and makes the others sleep and try again, which leaves the disk idle and some requests
waiting for long. So writers queue on a file lock instead, and the threads of a process share their commits.
"""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Table
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from service.storage.database import PATIENCE_SECONDS, Database, DatabaseUnavailable
from service.storage.schema import participants
from service.storage.statements import Compiled, Entry, Values
from stepcue.files import replacing

PRAGMAS = """
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 67108864;
"""


@dataclass(eq=False)
class _Job:
    update: str
    insert: str
    parameters: list[tuple[list[Any], list[Any]]]
    result: list[bool] | Exception | None = None

    def run(self, cursor: sqlite3.Cursor) -> list[bool]:
        return [
            cursor.execute(self.update, update).rowcount == 1 and cursor.execute(self.insert, insert).rowcount == 1
            for update, insert in self.parameters
        ]


class SQLite(Database):
    BEGIN_READING = "BEGIN"
    BEGIN_WRITING = "BEGIN IMMEDIATE"
    NUMBERED = SQLiteDialect_pysqlite(paramstyle="qmark")

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        super().__init__(URL.create("sqlite", database=str(self.path)), (sqlite3.OperationalError,))
        self._entries: dict[Entry, tuple[Compiled, Compiled]] = {}
        self._waiting: list[_Job] = []
        self._committing = False
        self._change = threading.Condition(threading.Lock())

    def __str__(self) -> str:
        return str(self.path)

    def create(self) -> None:
        """Make the file if there is none, for its owner's eyes only."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._turn_to_write():
            if not self.path.exists():
                self.path.touch(mode=0o600)
            with self.cursor() as cursor:
                cursor.execute("PRAGMA journal_mode = WAL").fetchall()

    def append(self, entry: Entry, rows: Sequence[Values]) -> list[bool]:
        if entry not in self._entries:
            dialect = self.NUMBERED
            self._entries[entry] = Compiled(entry.update(), dialect), Compiled(entry.insert(participants), dialect)
        update, insert = self._entries[entry]
        job = _Job(update.sql, insert.sql, [(update.parameters(row), insert.parameters(row)) for row in rows])
        with self._change:
            self._waiting.append(job)
            if not self._change.wait_for(lambda: job.result is not None or not self._committing, PATIENCE_SECONDS):
                self._waiting = [other for other in self._waiting if other is not job]
                raise DatabaseUnavailable(f"the database {self} is unavailable: another writer holds it")
            if leading := job.result is None:
                self._committing = True
        if leading:
            self._commit_all_waiting()
        if not isinstance(job.result, list):
            raise job.result or RuntimeError("a commit ended without a result")
        return job.result

    def _commit_all_waiting(self) -> None:
        jobs: list[_Job] = []
        try:
            with self._turn_to_write(), self.cursor() as cursor:
                cursor.execute(self.BEGIN_WRITING)
                with self._change:
                    jobs, self._waiting = self._waiting, []
                results = [job.run(cursor) for job in jobs]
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
        return self._locked("update")

    def scrub(self) -> None:
        with self._turn_to_write(), self.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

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
            uri, timeout=PATIENCE_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            connection.executescript(PRAGMAS)
        except sqlite3.DatabaseError as error:
            connection.close()
            raise sqlite3.OperationalError(*error.args) from error
        return connection

    def _turn_to_write(self) -> AbstractContextManager[None]:
        return self._locked("write")

    @contextmanager
    def _locked(self, name: str) -> Iterator[None]:
        descriptor = os.open(f"{self.path}-{name}.lock", os.O_CREAT | os.O_RDONLY, 0o644)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
