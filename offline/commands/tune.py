from pathlib import Path
from typing import Any

import click

from offline.commands.options import TrialFile, present
from offline.commands.replay_options import replay_options, search_options
from offline.tuning.cross_validation import tune
from stepcue.errors import StepcueError
from stepcue.options import NEW_FILE

DEFAULT_OUT = Path("tuned.toml")


@click.command()
@click.option(
    "--write-study", "--out", "out", type=NEW_FILE, help=f"The study file to write.  [default: {DEFAULT_OUT}]"
)
@click.option("--tune-dosage", is_flag=True, help="Also tune dosage feedback. Give --burden or --habituation with it.")
@click.option("--adopt-tuned", is_flag=True, help="Write the tuned values even where their gain is not clear.")
@search_options
@replay_options
def command(
    trial: TrialFile,
    as_json: bool,
    report: Path | None,
    out: Path | None,
    **options: Any,
) -> None:
    """Tune a study file on TRIAL, and report how the tuning does on held-out participants.

    The file written keeps your settings unless a change is a clear gain. An interrupted run resumes when the same
    command is given again.
    """
    if out is None and DEFAULT_OUT.exists():
        raise StepcueError(f"{DEFAULT_OUT} exists; name the file to write, or to replace, with --write-study")
    if out is None:
        NEW_FILE(DEFAULT_OUT, None, click.get_current_context())  # refuses a path that cannot be written
    result = tune(trial.read(), trial.study, **options)
    result.write(out or DEFAULT_OUT)
    present(result, as_json, report)
