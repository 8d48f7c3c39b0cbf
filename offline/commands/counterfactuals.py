"""`stepcue counterfactuals`."""

from pathlib import Path

import click
import pyarrow as pa

from offline.commands.options import (
    column_option,
    optional_study_option,
    participants_option,
    present,
    report_option,
    seed_option,
    trial_argument,
)
from offline.commands.trial_output import NEW_TABLE
from offline.counterfactual.analysis import analyse
from offline.counterfactual.estimation import CHOICES
from offline.counterfactual.logged import Logged
from offline.counterfactual.neighbourhood import MAX_TRAJECTORIES, check_focus
from offline.tables.trial import read_trial, select_participants
from offline.tables.writing import write_frame
from policy.study import Study
from stepcue.output import json_option


@click.command()
@trial_argument
@click.option("--out", type=NEW_TABLE, help="Write a row for each participant and time.")
@click.option("--averages", type=NEW_TABLE, help="Write each participant's average effect.")
@click.option(
    "--method",
    type=click.Choice(CHOICES),
    default="auto",
    help="User-NN, time-NN, doubly robust NN or low rank; auto takes the best on held-out cells.",
)
@optional_study_option
@click.option("--focus", metavar="ID", help="The participant whose timeline the report shows.")
@click.option(
    "--trajectories",
    type=click.IntRange(0, MAX_TRAJECTORIES),
    default=0,
    help="Thin that participant's neighbourhood to this many representatives under each action.",
)
@participants_option
@column_option
@seed_option
@report_option
@json_option
def command(
    trial: Path,
    out: Path | None,
    averages: Path | None,
    method: str,
    study: Study | None,
    focus: str | None,
    trajectories: int,
    participants: list[str] | None,
    columns: dict[str, str],
    seed: int,
    report: Path | None,
    as_json: bool,
) -> None:
    """Estimate every participant's outcome at every time, with and without a suggestion."""
    paths = [path.resolve() for path in (trial, out, averages, report) if path]
    if len(set(paths)) < len(paths):
        raise click.UsageError("TRIAL, --out, --averages and --report must be different files")
    logged = Logged.from_trial(select_participants(read_trial(trial, study, columns=columns), participants), study)
    pa.default_memory_pool().release_unused()  # Arrow would keep the size of the file, unused, to the end
    if focus:
        check_focus(logged, focus, trajectories)  # before the work, not after it
    result = analyse(logged, method, seed)
    result = result.focus(focus or result.focus_id, trajectories)
    if out:
        result.write(out)
    if averages:
        write_frame(result.participants, averages)
    present(result, as_json, report)
