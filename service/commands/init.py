"""`stepcue init`"""

from pathlib import Path

import click

from policy.study_file import default_study_text
from stepcue.errors import StepcueError
from stepcue.files import replacing
from stepcue.options import NEW_FILE
from stepcue.output import echo_json, json_option


@click.command()
@click.argument("out", type=NEW_FILE, default="study.toml")
@click.option("--force", is_flag=True, help="Replace OUT if it exists.")
@json_option
def command(out: Path, force: bool, as_json: bool) -> None:
    """Write the built-in HeartSteps study to OUT (by default study.toml), to edit into your own."""
    if out.exists() and not force:
        raise StepcueError(f"{out} exists already; choose another name, or replace it with --force")
    with replacing(out) as partial:
        partial.write_text(default_study_text(), encoding="utf-8")
    if as_json:
        echo_json({"path": str(out)})
    else:
        click.echo(f"Wrote {out}. Edit it, then start the trial with: stepcue serve --study {out}")
