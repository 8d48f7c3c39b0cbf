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
    """Change the policy, prior or features in mid-trial, or add inputs, as a new recorded version.

    Every posterior is rebuilt from the log; then all servers switch at once, with no restart. Earlier decisions stay
    explained by the version that made them. The slots, the outcome's range and existing inputs cannot change.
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
