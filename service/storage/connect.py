"""From a URL to a database with the current tables."""

import re
from pathlib import Path

from sqlalchemy import URL, column, exc, inspect, make_url, select, table

from service.storage.database import Database
from service.storage.sqlite import SQLite
from stepcue.errors import StepcueError
from stepcue.progress import progress
lazy from service.storage.upgrade import upgrade  # Alembic is slow to import, and rarely needed

MIGRATIONS = Path(__file__).with_name("migrations")
EXPECTED = "expected sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE"
SSL_MODES = {"true": "require", "false": "disable"}
LACKS_PRIVILEGE = ("42501", "3F000")  # PostgreSQL's codes for "permission denied" and "no schema to create in"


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
        parsed = _with_hosts_as_options(url)
    except exc.ArgumentError, ValueError:
        raise StepcueError(f"STEPCUE_DATABASE_URL is not a URL; {EXPECTED}") from None
    if parsed.get_backend_name() not in ("sqlite", "postgresql", "postgres"):
        raise StepcueError(f"STEPCUE_DATABASE_URL is for {parsed.get_backend_name()}; {EXPECTED}")
    if "ssl" in parsed.query:  # as JDBC and many hosting services write it
        if parsed.query["ssl"] not in SSL_MODES:
            raise StepcueError("STEPCUE_DATABASE_URL has an `ssl` that is neither true nor false; use `sslmode`")
        parsed = parsed.set(query={"sslmode": SSL_MODES[str(parsed.query["ssl"])], **parsed.query})
    return parsed.difference_update_query(["ssl"])


def _with_hosts_as_options(url: str) -> URL:
    """PostgreSQL takes `HOST:PORT,HOST:PORT`, where SQLAlchemy needs the options `host=HOST,HOST&port=PORT,PORT`."""
    if not (several := re.fullmatch(r"(postgres[^/]*//(?:[^?]*@)?)([^@/?]*,[^@/?]*)([/?].*)?", url)):
        return make_url(url)
    places = [make_url(f"postgresql://{place}") for place in several[2].split(",")]
    hosts, ports = (place.host or "" for place in places), (str(place.port or "") for place in places)
    return make_url(several[1] + (several[3] or "")).update_query_dict(
        {"host": ",".join(hosts), "port": ",".join(ports)}
    )


def _postgres(url: str) -> Database:
    try:
        from service.storage.postgres import Postgres
    except ImportError as error:
        raise StepcueError(f"PostgreSQL needs a driver: pip install 'stepcue[postgres]' ({error})") from None
    return Postgres(_parse(url))


def _migrate(database: Database, create: bool) -> None:
    if _is_current(database, create):
        return
    with database.exclusively():
        if _is_current(database, create):  # another process came first
            return
        try:
            with progress("Migrating the database"):
                upgrade(database, MIGRATIONS)
        except (exc.DBAPIError, StepcueError) as error:
            raise StepcueError(
                f"the tables of {database} cannot be set up, and are unchanged: {_cause(error)}"
            ) from error


def _is_current(database: Database, create: bool) -> bool:
    """Whether there is nothing to migrate. It refuses a database that this program must leave alone."""
    known = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
    try:
        with database.reading() as connection:
            migrated = inspect(connection).has_table("alembic_version")
            found = connection.scalar(select(table("alembic_version", column("version_num")))) if migrated else None
    except exc.DBAPIError as error:
        raise StepcueError(f"{database} cannot be read: {_cause(error)}") from error
    if found is None and not create:
        raise no_trial(database)
    if found is not None and found not in known:
        raise StepcueError(f"{database} has schema {found}, from a newer Stepcue or another program")
    return bool(found == known[-1])


def _cause(error: Exception) -> str:
    """The first line of the database's own complaint, since the rest may quote a participant's row."""
    cause: BaseException = error
    while cause.__cause__:
        cause = cause.__cause__
    line = str(cause).partition("\n")[0]
    if getattr(cause, "sqlstate", None) in LACKS_PRIVILEGE:
        return f"{line}; connect as the tables' owner, who also needs GRANT CREATE ON SCHEMA public"
    return line
