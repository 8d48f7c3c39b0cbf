"""`stepcue backup`"""

from pathlib import Path

import click

from service.settings import read_settings
from service.storage.connect import sqlite_file
from service.storage.sqlite import SQLite
from service.trial.trial import open_trial
from stepcue.errors import StepcueError
from stepcue.files import same_file
from stepcue.options import NewFile
from stepcue.output import echo_json, json_option
from stepcue.progress import progress


class NewDatabase(NewFile):
    """It may replace an earlier backup."""

    is_database = True


@click.command()
@click.argument("out", type=NewDatabase(dir_okay=False, writable=True, path_type=Path))
@json_option
def command(out: Path, as_json: bool) -> None:
    """Copy the SQLite database to OUT while the service runs.

    The copy is one file that holds the whole trial, with its secret. To restore it, point STEPCUE_DATABASE_URL at it.
    """
    if (path := sqlite_file(read_settings().database_url)) is None:
        raise StepcueError("this copies SQLite only; back up PostgreSQL with: pg_dump --format=custom --file=OUT URL")
    if same_file(out, path):
        raise StepcueError(f"cannot write {out}: it is the database to be copied; choose another name")
    with open_trial() as trial, progress("Copying"):
        assert isinstance(trial.database, SQLite)
        trial.database.back_up(out)
    if as_json:
        echo_json({"path": str(out), "bytes": out.stat().st_size})
    else:
        click.echo(f"Wrote {out} ({out.stat().st_size:,} bytes).")
