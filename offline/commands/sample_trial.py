"""`stepcue sample-trial`."""

from pathlib import Path

import click

from offline.commands.options import seed_option, study_option
from offline.commands.trial_output import NEW_TABLE, save_trial
from offline.tables.sample import sample_trial
from policy import Study
from stepcue.output import json_option


@click.command("sample-trial")
@click.argument("out", type=NEW_TABLE)
@study_option
@click.option("--participants", type=click.IntRange(1), default=37, help="How many participants.")
@click.option("--days", type=click.IntRange(1), default=42, help="How many days each takes part.")
@seed_option
@json_option
def command(out: Path, study: Study, participants: int, days: int, seed: int, as_json: bool) -> None:
    """Write a synthetic trial table to OUT (.csv, .tsv, .parquet or .xlsx), to try any analysis on."""
    save_trial(sample_trial(study, participants=participants, days=days, seed=seed), out, as_json)
