"""`stepcue import-heartsteps`."""

from pathlib import Path
from typing import Literal

import click

from offline.commands.trial_output import NEW_TABLE, save_trial
from offline.tables.heartsteps import import_heartsteps
from stepcue.options import EXISTING_FILE
from stepcue.output import json_option


@click.command("import-heartsteps")
@click.argument("suggestions", type=EXISTING_FILE)
@click.option("--steps", type=EXISTING_FILE, help="jbsteps.csv, or daily totals. Without it steps_yesterday is empty.")
@click.option(
    "--treatment",
    type=click.Choice(["walking", "any"]),
    default="walking",
    help="Walking suggestions against none, or any suggestion against none.",
)
@click.option(
    "--all-available", is_flag=True, help="Count unavailable points as controls, only to reproduce the thesis."
)
@click.option("--out", type=NEW_TABLE, required=True, metavar="TRIAL", help="The trial table to write.")
@json_option
def command(
    suggestions: Path,
    steps: Path | None,
    treatment: Literal["walking", "any"],
    all_available: bool,
    out: Path,
    as_json: bool,
) -> None:
    """Convert SUGGESTIONS, the suggestions.csv of github.com/klasnja/HeartStepsV1, to a trial table."""
    save_trial(import_heartsteps(suggestions, steps, treatment=treatment, all_available=all_available), out, as_json)
