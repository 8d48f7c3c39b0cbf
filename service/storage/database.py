"""What the service asks of a database. `sqlite.py` and `postgres.py` hold the little that differs between the two."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, ClassVar

from sqlalchemy import URL, Connection, Dialect, Select, Table, create_engine, exc, false, select, true

from service.storage.schema import decisions, outcomes, participants, trials
from service.storage.statements import Compiled, Entry, Values
from service.storage.waiting import Breaker, DatabaseUnavailable, Retrying, in_request

__all__ = ["Database", "DatabaseUnavailable"]

SLOW_SECONDS = 0.75  # a failure that took this long was a wait, and not a refusal
_READ_PROBE = select(trials.c.key).outerjoin(participants, true()).add_columns(participants.c.key).limit(1)


class Database(ABC):
    """Requests use `fetch` and `append`, which cost one round trip each. Batch work uses `reading` and `writing`.

    Each waits only as long as `waiting.waiting_up_to` allows, and then raises `DatabaseUnavailable`.
    """

    BEGIN_READING: ClassVar[str]
    NUMBERED: ClassVar[Dialect]  # it writes parameters as $1, $2, ...

    def __init__(self, url: URL, outages: tuple[type[Exception], ...], **options: Any) -> None:
        self.engine = create_engine(
            url,
            creator=self._connect,
            hide_parameters=True,  # health data stays out of error messages
            pool_size=2,
            max_overflow=-1,
            **options,
        )
        self._outages = outages
        self._idle: list[Any] = []  # driver cursors, each on a connection of its own that commits every statement
        self._queries: dict[Select[Any], Compiled] = {}
        # Reading can go on while only writing is held up, so each has a breaker of its own.
        self._reads, self._writes = Breaker(self._probe_reading), Breaker(self.probe_writing)
        self._scrubbing = Retrying(self._try_to_scrub, 1.0)

    def __str__(self) -> str:
        return self.engine.url.set(query={}).render_as_string(hide_password=True)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A transaction that sees the database as it was at one moment, and holds up nobody."""
        with self._connection() as connection, connection.begin():
            connection.exec_driver_sql(self.BEGIN_READING)
            with self._allowing_slow_queries(connection):
                yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends. Keep it short, and lock participants in order of key."""
        self._writes.check()
        with self._connection() as connection, self._transaction(connection):
            yield connection

    def fetch(self, query: Select[Any], values: Values) -> list[Any]:
        """The rows of a query that is built once and run often."""
        if (compiled := self._queries.get(query)) is None:
            compiled = self._queries[query] = Compiled(query, self.NUMBERED)
        began, was_idle = time.monotonic(), bool(self._idle)
        try:
            with self.cursor() as cursor:
                return self._rows(cursor, compiled, values)
        except DatabaseUnavailable:
            if not was_idle or time.monotonic() - began > SLOW_SECONDS:
                raise
        with self.cursor() as cursor:  # the idle connection may have dated from before a restart
            return self._rows(cursor, compiled, values)

    def append(self, entry: Entry, rows: Sequence[Values]) -> list[bool]:
        """Add rows to the log, on disk before this returns. False marks one whose participant is gone or moved on."""
        self._writes.check()
        return self._append(entry, rows)

    def probe_writing(self) -> None:
        """Commit a write that changes nothing, so as to meet whatever would hold up a decision."""
        with self.writing() as connection:
            for table in (participants, decisions, outcomes):
                connection.execute(table.update().where(false()).values(revision=table.c.revision))
            connection.execute(trials.update().values(rehearsal=trials.c.rehearsal))

    def scrub(self) -> None:
        """Remove the copies of deleted rows that the database keeps: now, or else as soon as its readers let go."""
        with suppress(DatabaseUnavailable):
            if self._try_to_scrub():
                return
        self._scrubbing.start()

    @abstractmethod
    def insert_many(self, connection: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        """Insert rows that have a value for each column, in order, by the driver's quickest way.

        That is over 3 times as fast as SQLAlchemy's on PostgreSQL, and twice on SQLite (`service.shortcuts`).
        """

    @abstractmethod
    def exclusively(self) -> AbstractContextManager[None]:
        """Wait until no other process, on any host, is migrating, updating or amending. A crash frees the lock."""

    @contextmanager
    def cursor(self, own: bool = False) -> Iterator[Any]:
        """A driver cursor outside any transaction. The next caller gets it, unless it is one's `own` or fails."""
        self._reads.check()
        began, cursor, keep = time.monotonic(), None, False
        try:
            try:
                cursor = self._open_cursor() if own else self._idle.pop()
            except IndexError:
                cursor = self._open_cursor()
            yield cursor
            keep = not own and self._may_keep(cursor.connection)
        except Exception as error:
            self._raise_if_outage(error, began)
            raise
        finally:
            if keep:
                self._idle.append(cursor)
            elif cursor is not None:
                cursor.connection.close()

    def close(self) -> None:
        """End its threads and idle connections, as a process must before it forks. New ones start when needed."""
        for background in (self._reads, self._writes, self._scrubbing):
            background.stop()
        self._close_idle()

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().connection.close()
        self.engine.dispose()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        self._reads.check()
        began = time.monotonic()
        try:
            with self.engine.connect() as connection:
                yield connection
        except Exception as error:
            self._raise_if_outage(error, began)
            raise

    def _raise_if_outage(self, error: BaseException, began: float) -> None:
        cause = error.orig if isinstance(error, exc.DBAPIError) else error
        if isinstance(cause, self._outages):
            outage = self._unavailable(str(cause).partition("\n")[0])
            self._close_idle()
            if in_request() and time.monotonic() - began > SLOW_SECONDS:
                self._trip(outage)
            raise outage from error

    def _unavailable(self, reason: str) -> DatabaseUnavailable:
        return DatabaseUnavailable(f"the database {self} is unavailable: {reason}")

    def _trip(self, outage: DatabaseUnavailable) -> None:
        for breaker in (self._reads, self._writes):
            breaker.trip(str(outage))

    def _probe_reading(self) -> None:
        self.fetch(_READ_PROBE, {})

    @abstractmethod
    def _connect(self) -> Any:
        """A driver connection that commits every statement."""

    @abstractmethod
    def _transaction(self, connection: Connection) -> AbstractContextManager[None]:
        """One that may write, and whose commit is synced."""

    @abstractmethod
    def _append(self, entry: Entry, rows: Sequence[Values]) -> list[bool]: ...

    @abstractmethod
    def _rows(self, cursor: Any, query: Compiled, values: Values) -> list[Any]: ...

    @abstractmethod
    def _try_to_scrub(self) -> bool: ...

    def _open_cursor(self) -> Any:
        return self._connect().cursor()

    def _may_keep(self, driver_connection: Any) -> bool:
        return True

    def _allowing_slow_queries(self, connection: Connection) -> AbstractContextManager[None]:
        return nullcontext()
