"""Running the migrations: in one transaction, which is committed only if no row was lost."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command, config
from sqlalchemy import Connection, Table, event, func, inspect, select, table, text

from service.storage.database import Database
from service.storage.schema import metadata
from stepcue.errors import StepcueError

LOCK_SECONDS = 60  # how long PostgreSQL waits for other programs to let go of a table


def upgrade(database: Database, migrations: Path) -> None:
    """Bring the tables up to date, or change nothing. The caller holds the database's exclusive lock."""
    try:
        with database.writing() as connection:
            guarded = _guarding_sqlite if connection.dialect.name == "sqlite" else _guarding_postgres
            with guarded(connection), _keeping_every_row(connection):
                settings = config.Config(attributes={"connection": connection})
                settings.set_main_option("script_location", str(migrations).replace("%", "%%"))
                command.upgrade(settings, "head")
    finally:
        database.close()  # so that the connection without foreign keys is never used again


@contextmanager
def _keeping_every_row(connection: Connection) -> Iterator[None]:
    before = _count_rows(connection)
    yield
    after = _count_rows(connection)
    for name, rows in before.items():
        if after.get(name, 0) < rows:
            raise StepcueError(f"the migration would leave {after.get(name, 0):,} of the {rows:,} rows of {name}")


def _count_rows(connection: Connection) -> dict[str, int]:
    return {name: connection.scalar(select(func.count()).select_from(table(name))) or 0 for name in _ours(connection)}


def _ours(connection: Connection) -> list[str]:
    """The trial's tables that exist so far. The database may hold other programs' tables too."""
    present = inspect(connection).get_table_names()
    return [known.name for known in metadata.sorted_tables if known.name in present]


@contextmanager
def _guarding_postgres(connection: Connection) -> Iterator[None]:
    """Keep other writers out, so that the rows counted before and after are the same ones."""
    connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'; SET LOCAL statement_timeout = 0")
    if names := _ours(connection):
        connection.exec_driver_sql(f"LOCK TABLE {', '.join(names)} IN EXCLUSIVE MODE")
    yield


@contextmanager
def _guarding_sqlite(connection: Connection) -> Iterator[None]:
    """SQLite alters a table by copying it and dropping the original, and this makes that harmless.

    With foreign keys on, the drop would cascade to every row that refers to the table, so they are checked at the end
    instead. The copy would also forget AUTOINCREMENT and its count, and give out an erased participant's key again.
    """
    for statement in ("COMMIT", "PRAGMA foreign_keys = OFF", "BEGIN IMMEDIATE"):  # a transaction ignores the pragma
        connection.exec_driver_sql(statement)
    counting = set(connection.scalars(text("SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'")))
    counts = connection.execute(text("SELECT name, seq FROM sqlite_sequence")).mappings().all() if counting else []
    dangling = _dangling_rows(connection)

    def keep_counting(inspector: Any, reflected: Table, column: Any) -> None:
        reflected.dialect_kwargs["sqlite_autoincrement"] = reflected.name in counting

    event.listen(Table, "column_reflect", keep_counting)
    try:
        yield
    finally:
        event.remove(Table, "column_reflect", keep_counting)
    for count in counts:
        connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), dict(count))
        connection.execute(text("INSERT INTO sqlite_sequence VALUES (:name, :seq)"), dict(count))
    if _dangling_rows(connection) > dangling:
        raise StepcueError("the migration would leave rows that refer to nothing")


def _dangling_rows(connection: Connection) -> int:
    return len(connection.exec_driver_sql("PRAGMA foreign_key_check").all())
