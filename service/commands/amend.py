"""`stepcue amend`"""

from pathlib import Path

import click

from policy import load_study
from service.nightly.amend import amend
from service.trial.trial import open_trial
from stepcue.options import EXISTING_FILE
from stepcue.output import counted, echo_json, json_option


@click.command()
@click.option("--study", type=EXISTING_FILE, required=True, help="The study file as it is to be from now on.")
@json_option
def command(study: Path, as_json: bool) -> None:
    """Change the policy, prior or features in mid-trial, or add inputs, histories or components.

    The file is recorded as a new version, and every posterior is rebuilt from the log. Then all servers switch at once,
    with no restart. Earlier decisions stay explained by the version that made them. Slots, options, arms, an outcome's
    range, and existing inputs and histories cannot change.
    """
    amended = load_study(study)
    with open_trial() as trial:
        done = amend(trial, amended)
    if as_json:
        echo_json(done._asdict())
    elif done.difference:
        click.echo(done.difference)
        click.echo(
            f"Version {done.study_version} is in force, with {counted(done.participants, 'participant')} rebuilt."
        )
    else:
        click.echo(f"Nothing to amend: {study} is version {done.study_version}, which is in force.")
