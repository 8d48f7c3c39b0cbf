"""From a URL to a database with the current tables."""

from pathlib import Path

from sqlalchemy import URL, column, exc, inspect, make_url, select, table

from service.storage.database import Database
from service.storage.sqlite import SQLite
from stepcue.errors import StepcueError

MIGRATIONS = Path(__file__).with_name("migrations")
EXPECTED = "expected sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE"


def sqlite_file(url: str) -> Path | None:
    """The file that a SQLite URL names, or None for PostgreSQL."""
    parsed = _parse(url)
    if parsed.get_backend_name() != "sqlite":
        return None
    if parsed.database in (None, "", ":memory:"):
        raise StepcueError(f"STEPCUE_DATABASE_URL names no file, so nothing would be kept; {EXPECTED}")
    return Path(str(parsed.database)).expanduser()


def connect(url: str, create: bool = False) -> Database:
    """Open a database and bring its tables up to date. Only with `create` may it be new."""
    database = SQLite(path) if (path := sqlite_file(url)) else _postgres(url)
    try:
        if isinstance(database, SQLite):
            if create:
                database.create()
            elif not database.path.exists():
                raise no_trial(database)
        _migrate(database, create)
    except BaseException:
        database.close()
        raise
    return database


def no_trial(database: Database) -> StepcueError:
    return StepcueError(
        f"there is no trial in {database}; start one with `stepcue serve`, or set STEPCUE_DATABASE_URL to yours"
    )


def _parse(url: str) -> URL:
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise StepcueError(f"STEPCUE_DATABASE_URL is not a URL; {EXPECTED}") from None
    if parsed.get_backend_name() not in ("sqlite", "postgresql", "postgres"):
        raise StepcueError(f"STEPCUE_DATABASE_URL is for {parsed.get_backend_name()}; {EXPECTED}")
    return parsed


def _postgres(url: str) -> Database:
    try:
        from service.storage.postgres import Postgres
    except ImportError as error:
        raise StepcueError(f"PostgreSQL needs a driver: pip install 'stepcue[postgres]' ({error})") from None
    return Postgres(_parse(url))


def _migrate(database: Database, create: bool) -> None:
    known = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
    with database.reading() as connection:
        migrated = inspect(connection).has_table("alembic_version")
        found = connection.scalar(select(table("alembic_version", column("version_num")))) if migrated else None
    if found == known[-1]:
        return
    if found is None and not create:
        raise no_trial(database)
    if found is not None and found not in known:
        raise StepcueError(f"{database} has schema {found}, from a newer Stepcue or another program")

    from alembic import command, config  # slow to import, and rarely needed

    with database.exclusively(), database.writing() as connection:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(settings, "head")
