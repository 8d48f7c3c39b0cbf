"""Arguments and options that the analysts' commands share, so that they mean the same everywhere."""

from pathlib import Path

import click

from offline.results.result import Result
from policy import load_study
from stepcue.options import EXISTING_FILE, NEW_FILE, comma_separated
from stepcue.output import echo_json


def _renames(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r}; expected NAME=HEADER, such as participant=user_id")
    return dict(pair.split("=", 1) for pair in pairs)


trial_argument = click.argument("trial", type=EXISTING_FILE)
column_option = click.option(
    "--column",
    "columns",
    multiple=True,
    callback=_renames,
    metavar="NAME=HEADER",
    help="Read a column under another header, such as participant=user_id. Repeatable.",
)
study_option = click.option(
    "--study",
    type=EXISTING_FILE,
    callback=lambda ctx, param, path: load_study(path),
    help="The study file.  [default: the built-in HeartSteps study]",
)
optional_study_option = click.option(
    "--study",
    type=EXISTING_FILE,
    callback=lambda ctx, param, path: path and load_study(path),
    help="The study file, for its features and outcome transform. Without it the outcome is taken as it stands.",
)
participants_option = click.option(
    "--participants", callback=comma_separated, metavar="IDS", help="Use only these participants, comma-separated."
)
seed_option = click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, help="Fixes every random choice.")
report_option = click.option("--report", type=NEW_FILE, metavar="OUT.html", help="Write a self-contained page.")


def present(result: Result, as_json: bool, report: Path | None = None) -> None:
    if report:
        result.report(report)
    if as_json:
        echo_json({"conclusion": result.conclusion, **result.to_dict()})
    else:
        click.echo(str(result))
