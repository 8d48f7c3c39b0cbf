"""Small databases that past releases wrote, in a folder for each schema. `make.py` says what they hold."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg

from service.storage.connect import sqlite_file

FOLDER = Path(__file__).parent
TRIALS = sorted(str(path.relative_to(FOLDER).with_suffix("")) for path in FOLDER.glob("*/*.json"))


def restore(name, url):
    """Fill an empty database with one of `TRIALS`, without the help of this release."""
    path = sqlite_file(url)
    script = gzip.decompress((FOLDER / f"{name}.{'sqlite' if path else 'postgresql'}.sql.gz").read_bytes()).decode()
    if path:
        path.parent.mkdir(exist_ok=True)
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"PRAGMA journal_mode = WAL; {script}")
    else:
        with psycopg.connect(url) as connection:
            connection.execute(script)
