"""`stepcue personalization`."""

from pathlib import Path
from typing import Any

import click

from offline.commands import options
from offline.inference.personalization import MIN_RERUNS, personalization
from stepcue.output import json_option


@click.command("personalization")
@options.trial_options
@click.option("--feature", metavar="NAME", help="Test one effect term of the study, not the whole effect.")
@click.option("--reruns", type=click.IntRange(MIN_RERUNS), default=500, help="How many times to rerun the trial.")
@click.option("--arm", metavar="NAME", help="Use only this arm.  [default: those with the study's own policy]")
@options.trust_option
@options.seed_option
@options.report_option
@json_option
def command(trial: options.TrialFile, report: Path | None, as_json: bool, **choices: Any) -> None:
    """Test whether what the sampler learned about each participant of TRIAL is more than chance."""
    options.present(personalization(trial.read(others=["date"]), trial.study, **choices), as_json, report)
