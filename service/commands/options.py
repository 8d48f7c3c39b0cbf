"""What the commands on a database share."""

from pathlib import Path

import click

from policy import load_study

NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
STUDY_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

stored_study_option = click.option(
    "--study",
    type=STUDY_FILE,
    callback=lambda ctx, param, path: path and load_study(path),
    help="The study file. It must be the one that the database holds, which is the default.",
)
