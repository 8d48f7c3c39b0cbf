"""The tables for a test's trial. The migrations make them once for each kind of database; later tests get copies."""

import re
import subprocess

import psycopg

from service.storage.connect import connect, sqlite_file
from tests.service.servers import postgres_binaries

_copies = {}


def give_tables(url):
    """Gives the URL back. A database that has tables already is left as it is."""
    path = sqlite_file(url)
    if path.exists() if path else _has_tables(url):
        return url
    if (kind := bool(path)) not in _copies:
        connect(url, create=True).close()
        _copies[kind] = path.read_bytes() if path else _dump(url)
    elif path:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.touch(0o600)
        path.write_bytes(_copies[kind])
    else:
        with psycopg.connect(url) as connection:
            connection.execute(_copies[kind])
    return url


def _has_tables(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT to_regclass('alembic_version')").fetchone()[0] is not None


def _dump(url):
    script = subprocess.check_output([postgres_binaries() / "pg_dump", "--inserts", "--no-owner", url], text=True)
    return re.sub(r"(?m)^\\.*", "", script)  # psql's own commands
