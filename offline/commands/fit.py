"""`stepcue fit`."""

from pathlib import Path
from typing import Literal

import click

from offline.commands import options
from offline.reward.fitting import fit
from policy import write_study
from stepcue.options import NEW_FILE
from stepcue.output import json_option


@click.command("fit")
@options.trial_options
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
@options.report_option
@json_option
def command(
    trial: options.TrialFile,
    participants: list[str] | None,
    model: Literal["full", "small", "stepwise"],
    out: Path | None,
    diagnostics: bool,
    report: Path | None,
    as_json: bool,
) -> None:
    """Fit the study's reward model to TRIAL by least squares."""
    result = fit(trial.read(others=()), trial.study, participants=participants, model=model)
    if out:
        write_study(result.to_study(), out)
    options.present(result, as_json, report)
    if diagnostics:
        click.echo(f"\n{result.diagnostics()}", err=as_json)
