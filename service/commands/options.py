"""What the commands on a database share."""

import click

from policy import load_study
from stepcue.options import EXISTING_FILE

stored_study_option = click.option(
    "--study",
    type=EXISTING_FILE,
    callback=lambda ctx, param, path: path and load_study(path),
    help="The study file. It must be the one that the database holds, which is the default.",
)
