"""Empty databases of either kind, on the disk that holds temporary files."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from service.storage.connect import sqlite_file
from tests.service.servers import Postgres

BACKENDS = ("SQLite", "PostgreSQL")


class Place(NamedTuple):
    url: str
    folder: Path
    postgres: Postgres | None

    def another(self) -> str:
        """The URL of another empty database in the same place."""
        return self.postgres.new_database() if self.postgres else f"sqlite:///{tempfile.mkdtemp(dir=self.folder)}/db"

    def copy(self) -> str:
        """The URL of a copy of its database, which nobody may have open."""
        if self.postgres:
            return self.postgres.new_database(template=self.url)
        shutil.copy(sqlite_file(self.url), sqlite_file(url := self.another()))
        return url


@contextmanager
def empty_database(backend: str) -> Iterator[Place]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres()) if backend == "PostgreSQL" else None
        yield Place(postgres.new_database() if postgres else f"sqlite:///{folder}/stepcue.db", folder, postgres)
