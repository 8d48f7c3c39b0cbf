"""A psycopg connection whose waits can be cut short, and a cursor that runs the statements of a request."""

import math
import os
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import DiagnosticField, ExecStatus, Format
from psycopg.pq.abc import PGresult

from service.storage.waiting import in_request, seconds_left

BINARY = Format.BINARY
NO_ANSWER = "it did not answer in time"
Waits = dict["WatchedConnection", "Wait"]


class Wait(NamedTuple):
    deadline: float
    in_request: bool


class WatchedConnection(psycopg.Connection[Any]):
    """Lists each of its waits in `waits`, so that another thread can `cut` one that lasts too long.

    No setting does this: a server that is frozen, or whose commits wait for a standby, keeps its connections alive
    and enforces none of its own timeouts.
    """

    waits: Waits
    opened_at: float
    is_pooled: bool  # if so, a pooler stands between, and each transaction may reach another session
    may_be_slow = False  # while it reads for a report
    _line: socket.socket | None = None
    _was_cut = False

    @classmethod
    def open(cls, options: dict[str, Any], session: str, waits: Waits) -> Self:
        """`session` is run unless a pooler would pass its settings on to other clients."""
        # `Cursor` prepares its own statements.
        fixed: dict[str, Any] = {"autocommit": True, "client_encoding": "utf8", "prepare_threshold": None}
        connection = cls.connect(**options | fixed)
        connection.waits = waits
        # A copy, since libpq may close its own descriptor at any moment and the number be given to another file.
        connection._line = socket.socket(fileno=os.dup(connection.fileno()))
        try:
            [(process,)] = connection.execute("SELECT pg_backend_pid()")
            connection.is_pooled = process != connection.info.backend_pid  # a pooler makes up the id that it announces
            if not connection.is_pooled:
                connection.execute(session)
        except BaseException:
            connection.close()
            raise
        connection.opened_at = time.monotonic()
        return connection

    def wait(self, *arguments: Any, **options: Any) -> Any:
        return self.watched(super().wait, *arguments, **options)

    def watched[T](self, call: Callable[..., T], *arguments: Any, **options: Any) -> T:
        if (seconds := seconds_left()) == math.inf:
            return call(*arguments, **options)
        self.waits[self] = Wait(time.monotonic() + seconds, in_request())
        try:
            return call(*arguments, **options)
        finally:
            del self.waits[self]
            if self._was_cut:
                self.close()
                raise psycopg.OperationalError(NO_ANSWER) from None

    def cut(self) -> None:
        self._was_cut = True
        if self._line:
            with suppress(OSError):
                self._line.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        super().close()
        if self._line:
            self._line.close()


class Cursor(psycopg.Cursor[Any]):
    """Also runs a prepared statement in one call to libpq.

    `execute` polls for its answer in Python, and gives up the interpreter to other threads several times on the way.
    This gives 1.1 to 1.3 times the decisions a second (the benchmark `service.shortcuts`).
    """

    def __init__(self, connection: WatchedConnection) -> None:
        super().__init__(connection)
        self._watched = connection
        self._prepared: dict[str, tuple[bytes, psycopg.abc.Transformer]] = {}

    def run(self, statement: str, parameters: Sequence[Any]) -> tuple[int, list[Any]]:
        """The number of rows that it touched, and those that it gave."""
        if statement not in self._prepared:
            name = b"stepcue%d" % len(self._prepared)
            if not self._watched.is_pooled:
                self._call(self._watched.pgconn.prepare, name, statement.encode())
            self._prepared[statement] = name, Transformer(self.connection)
        name, transformer = self._prepared[statement]
        texts = [value if value is None or type(value) is bytes else str(value).encode() for value in parameters]
        formats = [type(value) is bytes for value in parameters]
        if self._watched.is_pooled:
            result = self._call(self._watched.pgconn.exec_params, statement.encode(), texts, None, formats, BINARY)
        else:
            result = self._call(self._watched.pgconn.exec_prepared, name, texts, formats, BINARY)
        if not result.ntuples:
            return result.command_tuples or 0, []
        transformer.set_pgresult(result, set_loaders=transformer.pgresult is None, format=BINARY)
        return result.ntuples, transformer.load_rows(0, result.ntuples, tuple)

    def _call(self, function: Callable[..., PGresult], *arguments: Any) -> PGresult:
        result = self._watched.watched(function, *arguments)
        if result.status not in (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK):
            state = result.error_field(DiagnosticField.SQLSTATE)
            kind = psycopg.errors.lookup(state.decode()) if state else psycopg.OperationalError  # the line has gone
            raise kind(result.get_error_message())
        return result
