"""`stepcue check`."""

from pathlib import Path

import click

from offline.checking.summary import check
from offline.commands import options
from stepcue.output import json_option


@click.command("check")
@options.trial_options_study_optional
@options.participants_option
@options.report_option
@json_option
def command(trial: options.TrialFile, participants: list[str] | None, report: Path | None, as_json: bool) -> None:
    """Describe TRIAL, and test its design: sends against probabilities, balance, and missing outcomes."""
    options.present(check(trial.read(), trial.study, participants=participants), as_json, report)
