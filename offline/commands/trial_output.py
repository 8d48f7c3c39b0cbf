"""What the commands that make a trial table have in common."""

from pathlib import Path
from typing import Any

import click
import pandas as pd

from offline.tables.writing import write_frame
from stepcue.options import NewFile
from stepcue.output import counted, echo_json
from stepcue.tables import check_format


class NewTable(NewFile):
    """A table to write. Its format is checked now, not after the work is done."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        check_format(value)
        return super().convert(value, param, ctx)


NEW_TABLE = NewTable(dir_okay=False, writable=True, path_type=Path)


def save_trial(trial: pd.DataFrame, out: Path, as_json: bool) -> None:
    write_frame(trial, out)
    rows, participants = len(trial), trial["participant"].nunique()
    if as_json:
        echo_json({"out": str(out), "rows": rows, "participants": participants})
    else:
        click.echo(f"Wrote {counted(rows, 'decision point')} of {counted(participants, 'participant')} to {out}.")
