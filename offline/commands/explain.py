"""`stepcue explain`"""

from pathlib import Path

import click

from offline.protocol.explanation import explain
from policy import load_study
from stepcue.options import EXISTING_FILE
from stepcue.output import echo_json, json_option


@click.command()
@click.argument("study", type=EXISTING_FILE)
@json_option
def command(study: Path, as_json: bool) -> None:
    """Check the study file STUDY, and say in plain sentences what it will do."""
    protocol = explain(load_study(study))
    if as_json:
        echo_json(protocol.to_dict())
    else:
        click.echo(str(protocol))
