"""`stepcue fit`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import click
from click.core import ParameterSource

from offline.commands import options
from offline.reward.draft import outline
from offline.reward.fatigue import DECAY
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
@click.option(
    "--draft-study", "draft", type=NEW_FILE, metavar="OUT", help="Write a first study file, from the table alone."
)
@click.option(
    "--decay",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=DECAY,
    help="For burden and habituation: the share of a send that is left after each decision point.",
)
@click.option("--diagnostics", is_flag=True, help="Also print the likelihood and tests of the residuals.")
@options.report_option
@json_option
def command(
    trial: options.TrialFile,
    participants: list[str] | None,
    model: Literal["full", "small", "stepwise"],
    out: Path | None,
    draft: Path | None,
    decay: float,
    diagnostics: bool,
    report: Path | None,
    as_json: bool,
) -> None:
    """Fit the study's reward model to TRIAL, with how participants differ and whether they tire of it."""
    context = click.get_current_context()
    if not draft:
        study, table = trial.study, trial.read(others=())
    elif out or context.get_parameter_source("study") is not ParameterSource.DEFAULT:
        raise click.UsageError("--draft-study starts from the table alone; to refit a study file, give --write-study")
    else:
        study, table = outline(replace(trial, study=None).read())
        context.params["study"] = study  # for the report's account of what made it
    result = fit(table, study, participants=participants, model=model, decay=decay)
    if path := out or draft:
        write_study(result.to_study(), path)
        advice = (
            " Read it before use: every input must be known before the decision, ranges must hold whatever a phone "
            "may send, and prior.effect needs a term for each context that should change the sending."
        )
        result.written = (f"Wrote {path}.{advice * bool(draft)}",)
    options.present(result, as_json, report)
    if diagnostics:
        click.echo(f"\n{result.diagnostics()}", err=as_json)
