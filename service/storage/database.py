"""What the service asks of a database. `sqlite.py` and `postgres.py` hold the little that differs between the two."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, ClassVar

from sqlalchemy import URL, Connection, Dialect, Select, Table, create_engine, exc

from service.storage.statements import Compiled, Entry, Values
from stepcue.errors import StepcueError

PATIENCE_SECONDS = 2  # how long a request waits for a connection or a lock


class DatabaseUnavailable(StepcueError):
    """The database is down, full or locked. The same call may succeed later."""


class Database(ABC):
    """Requests use `fetch` and `append`, which cost one round trip each. Batch work uses `reading` and `writing`."""

    BEGIN_READING: ClassVar[str]
    BEGIN_WRITING: ClassVar[str]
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

    def __str__(self) -> str:
        return self.engine.url.set(query={}).render_as_string(hide_password=True)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A transaction that sees the database as it was at one moment, and holds up nobody."""
        with self._connection() as connection, connection.begin():
            connection.exec_driver_sql(self.BEGIN_READING)
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends. Keep it short, and lock participants in order of key."""
        with self._connection() as connection, self._turn_to_write(), connection.begin():
            connection.exec_driver_sql(self.BEGIN_WRITING)
            yield connection

    def fetch(self, query: Select[Any], values: Values) -> list[Any]:
        """The rows of a query that is built once and run often."""
        if (compiled := self._queries.get(query)) is None:
            compiled = self._queries[query] = Compiled(query, self.NUMBERED)
        if self._idle:
            with suppress(DatabaseUnavailable), self.cursor() as cursor:  # it may date from before a restart
                return self._rows(cursor, compiled, values)
        with self.cursor() as cursor:
            return self._rows(cursor, compiled, values)

    @abstractmethod
    def append(self, entry: Entry, rows: Sequence[Values]) -> list[bool]:
        """Add rows to the log, on disk before this returns. False marks one whose participant is gone or moved on."""

    @abstractmethod
    def insert_many(self, connection: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        """Insert rows that have a value for each column, in order, by the driver's quickest way."""

    @abstractmethod
    def exclusively(self) -> AbstractContextManager[None]:
        """Wait until no other process, on any host, is migrating, updating or amending. A crash frees the lock."""

    @abstractmethod
    def scrub(self) -> None:
        """Remove what traces of deleted rows can be removed without stopping the service."""

    @contextmanager
    def cursor(self, own: bool = False) -> Iterator[Any]:
        """A driver cursor outside any transaction. The next caller gets it, unless it is one's `own` or fails."""
        cursor, keep = None, False
        try:
            with suppress(IndexError):
                cursor = None if own else self._idle.pop()
            cursor = cursor or self._open_cursor()
            yield cursor
            keep = not own
        except Exception as error:
            self._raise_if_outage(error)
            raise
        finally:
            if keep:
                self._idle.append(cursor)
            elif cursor is not None:
                cursor.connection.close()

    def close(self) -> None:
        """Close every idle connection, as a process must before it forks. New ones open when they are needed."""
        with suppress(IndexError):
            while True:
                self._idle.pop().connection.close()
        self.engine.dispose()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except Exception as error:
            self._raise_if_outage(error)
            raise

    def _raise_if_outage(self, error: BaseException) -> None:
        cause = error.orig if isinstance(error, exc.DBAPIError) else error
        if isinstance(cause, self._outages):
            self.close()
            reason = str(cause).partition("\n")[0]
            raise DatabaseUnavailable(f"the database {self} is unavailable: {reason}") from error

    @abstractmethod
    def _connect(self) -> Any:
        """A driver connection that commits every statement, and syncs every commit."""

    def _open_cursor(self) -> Any:
        return self._connect().cursor()

    @abstractmethod
    def _rows(self, cursor: Any, query: Compiled, values: Values) -> list[Any]: ...

    def _turn_to_write(self) -> AbstractContextManager[None]:
        return nullcontext()
