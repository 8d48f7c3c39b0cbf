"""`stepcue init`"""

from pathlib import Path

import click

from policy.study_file import SHIPPED, shipped_study_text
from stepcue.errors import StepcueError
from stepcue.files import replacing
from stepcue.options import NEW_FILE
from stepcue.output import echo_json, json_option


@click.command()
@click.argument("out", type=NEW_FILE, default="study.toml")
@click.option(
    "--from",
    "name",
    type=click.Choice(SHIPPED, case_sensitive=False),
    default=SHIPPED[0],
    help="The trial to start from.",
)
@click.option("--force", is_flag=True, help="Replace OUT if it exists.")
@json_option
def command(out: Path, name: str, force: bool, as_json: bool) -> None:
    """Write a study file to OUT (by default study.toml), to edit into your own."""
    if out.exists() and not force:
        raise StepcueError(f"{out} exists already; choose another name, or replace it with --force")
    with replacing(out, private=False) as partial:
        partial.write_text(shipped_study_text(name), encoding="utf-8")
    if as_json:
        echo_json({"path": str(out)})
    else:
        click.echo(f"Wrote {out}. Edit it, check it with `stepcue explain {out}`, then: stepcue serve --study {out}")
