"""`stepcue counterfactuals`."""

from pathlib import Path

import click
import pyarrow as pa

from offline.commands import options
from offline.commands.trial_output import NEW_TABLE
from offline.counterfactual.analysis import analyse, laid_out
from offline.counterfactual.estimation import CHOICES
from offline.counterfactual.neighbourhood import MAX_TRAJECTORIES, check_focus
from offline.tables.analysis import analysis_rows
from offline.tables.writing import write_frame
from stepcue.output import json_option


@click.command("counterfactuals")
@options.trial_options_study_optional
@click.option("--out", type=NEW_TABLE, help="Write a row for each participant and time.")
@click.option("--averages", type=NEW_TABLE, help="Write each participant's average effect.")
@click.option(
    "--method",
    type=click.Choice(CHOICES),
    default="auto",
    help="User-NN, time-NN, doubly robust NN or low rank; auto takes the best on held-out cells.",
)
@click.option("--option", metavar="NAME", help="Set this option against nothing.  [default: sending any]")
@click.option("--arm", metavar="NAME", help="Use only this arm.")
@click.option("--focus", metavar="ID", help="The participant whose timeline the report shows.")
@click.option(
    "--trajectories",
    type=click.IntRange(0, MAX_TRAJECTORIES),
    default=0,
    help="Thin that participant's neighbourhood to this many representatives under each action.",
)
@options.participants_option
@options.trust_option
@options.seed_option
@options.report_option
@json_option
def command(
    trial: options.TrialFile,
    out: Path | None,
    averages: Path | None,
    method: str,
    option: str | None,
    arm: str | None,
    focus: str | None,
    trajectories: int,
    participants: list[str] | None,
    trust_probabilities: bool,
    seed: int,
    report: Path | None,
    as_json: bool,
) -> None:
    """Estimate every participant's outcome at every time, with and without a suggestion."""
    rows, study = analysis_rows(trial.read(), trial.study, participants=participants)
    logged, subject = laid_out(rows, study, option, arm, trust_probabilities)
    del rows
    pa.default_memory_pool().release_unused()  # Arrow would keep the size of the file, unused, to the end
    if focus:
        check_focus(logged, focus, trajectories)  # before the work, not after it
    result = analyse(logged, subject, method, seed)
    result = result.focus(focus or result.focus_id, trajectories)
    if out:
        result.write(out)
    if averages:
        write_frame(result.participants, averages)
    options.present(result, as_json, report)
