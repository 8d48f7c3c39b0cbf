"""`stepcue effect`."""

from pathlib import Path

import click

from offline.commands import options
from offline.inference.effect import effect
from offline.tables.trial import read_trial
from policy import Study
from stepcue.options import comma_separated
from stepcue.output import json_option


@click.command("effect")
@options.trial_argument
@options.optional_study_option
@click.option(
    "--control",
    "controls",
    multiple=True,
    callback=comma_separated,
    metavar="NAMES",
    help="Features or columns that predict the outcome, comma-separated. They narrow the interval.",
)
@click.option(
    "--moderator",
    "moderators",
    multiple=True,
    callback=comma_separated,
    metavar="NAMES",
    help="Features or columns on which the effect may depend.",
)
@click.option(
    "--reference-probability",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="The probability on which actions are centred.  [default: the mean logged one]",
)
@options.participants_option
@options.column_option
@options.report_option
@json_option
def command(
    trial: Path,
    study: Study | None,
    controls: list[str] | None,
    moderators: list[str] | None,
    reference_probability: float | None,
    participants: list[str] | None,
    columns: dict[str, str],
    report: Path | None,
    as_json: bool,
) -> None:
    """Estimate what a suggestion did to the next outcome in TRIAL: the causal excursion effect."""
    result = effect(
        read_trial(trial, study, columns=columns, others=[*(controls or ()), *(moderators or ())]),
        study,
        controls=controls or (),
        moderators=moderators or (),
        participants=participants,
        reference_probability=reference_probability,
    )
    options.present(result, as_json, report)
