"""`stepcue fit`."""

from pathlib import Path
from typing import Literal

import click

from offline.commands import options
from offline.reward.fitting import fit
from offline.tables.trial import read_trial
from policy import Study, write_study
from stepcue.options import NEW_FILE
from stepcue.output import json_option


@click.command("fit")
@options.trial_argument
@options.study_option
@options.participants_option
@click.option(
    "--model",
    type=click.Choice(["full", "small", "stepwise"]),
    default="full",
    help="Every term of the study, the thesis's Small model, or the terms that backward selection keeps.",
)
@click.option(
    "--write-study",
    "out",
    type=NEW_FILE,
    metavar="OUT",
    help="Write the study file with this trial's scales, prior and noise variance.",
)
@click.option("--diagnostics", is_flag=True, help="Also print the likelihood and tests of the residuals.")
@options.column_option
@options.report_option
@json_option
def command(
    trial: Path,
    study: Study,
    participants: list[str] | None,
    model: Literal["full", "small", "stepwise"],
    out: Path | None,
    diagnostics: bool,
    columns: dict[str, str],
    report: Path | None,
    as_json: bool,
) -> None:
    """Fit the study's reward model to TRIAL by least squares."""
    if out and out.exists() and out.samefile(trial):
        raise click.BadParameter(f"{out} is the trial table", param_hint="--write-study")
    result = fit(read_trial(trial, study, columns=columns, others=()), study, participants=participants, model=model)
    if out:
        write_study(result.to_study(), out)
    options.present(result, as_json, report)
    if diagnostics:
        click.echo(f"\n{result.diagnostics()}", err=as_json)
