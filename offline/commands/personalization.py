"""`stepcue personalization`."""

from pathlib import Path

import click

from offline.commands import options
from offline.inference.personalization import MIN_RERUNS, personalization
from offline.tables.trial import read_trial
from policy import Study
from stepcue.output import json_option


@click.command("personalization")
@options.trial_argument
@options.study_option
@click.option("--feature", metavar="NAME", help="Test one effect term of the study, not the whole effect.")
@click.option("--reruns", type=click.IntRange(MIN_RERUNS), default=500, help="How many times to rerun the trial.")
@options.seed_option
@options.column_option
@options.report_option
@json_option
def command(
    trial: Path,
    study: Study,
    feature: str | None,
    reruns: int,
    seed: int,
    columns: dict[str, str],
    report: Path | None,
    as_json: bool,
) -> None:
    """Test whether what the sampler learned about each participant of TRIAL is more than chance."""
    table = read_trial(trial, study, columns=columns, others=["date"])
    options.present(personalization(table, study, feature=feature, reruns=reruns, seed=seed), as_json, report)
