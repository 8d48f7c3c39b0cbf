"""`stepcue power`."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from offline.commands import options
from offline.commands.replay_options import world_options
from offline.sizing import power
from offline.sizing.formula import SHAPES
from offline.tables.trial import Reading, read_trial
from policy import Study, load_study
from stepcue.options import EXISTING_FILE, comma_separated
from stepcue.output import json_option

Decorator = Callable[[options.Command], options.Command]


def _numbers(ctx: click.Context, param: click.Parameter, text: str | None) -> list[float] | None:
    return [click.FLOAT(item, param, ctx) for item in comma_separated(ctx, param, text) or ()] or None


def _numbers_option(name: str, metavar: str, help: str) -> Decorator:
    return click.option(name, callback=_numbers, metavar=metavar, help=help)


def _names_option(name: str, help: str) -> Decorator:
    return click.option(f"--{name}", f"{name}s", multiple=True, callback=comma_separated, metavar="NAMES", help=help)


def _reading_options(command: options.Command) -> options.Command:
    for option in reversed(options.READING_OPTIONS):
        command = option(command)
    return command


@click.command("power")
@click.option("--participants", type=int, help="Find the power of so many. With --power, find the smallest effect.")
@click.option("--power", type=float, help="Find the participants that give this power.  [default: 0.8]")
@click.option("--level", default=0.05, help="Of the two-sided test.")
@click.option("--days", type=int, help="The trial's length.  [default with --study: the pilot's, or 42]")
@click.option("--slots", type=int, help="Decision points a day.")
@_numbers_option("--probability", "P", "The chance of sending at an available point; or one for each day.")
@_numbers_option("--availability", "SHARE", "Of decision points; or one for each day.  [default: 1; with --study, 0.8]")
@_numbers_option("--effect", "SDS", "The average effect, in SDs of the outcome. With --study, one for each option.")
@click.option("--shape", type=click.Choice(SHAPES, case_sensitive=False), help="Of the effect over the days.")
@click.option("--initial", type=float, metavar="SDS", help="A linear or quadratic effect on day 0.  [default: 0]")
@click.option("--peak", type=float, metavar="DAY", help="When a quadratic effect turns, counted from 0.")
@click.option("--rate", type=float, help="A binary outcome's rate when nothing is sent.")
@_numbers_option("--ratio", "R", "What a send multiplies that rate by.")
@click.option("--dropout", default=0.0, help="The share of participants who leave, at a steady rate, by the end.")
@click.option("--missing", default=0.0, help="The share of the remaining outcomes that are not recorded.")
@click.option(
    "--study",
    type=EXISTING_FILE,
    callback=lambda ctx, param, path: path and load_study(path),
    help="Simulate whole trials of this study file, in place of the formula. The options below need it.",
)
@click.option("--pilot", type=EXISTING_FILE, help="A past trial, for contexts, noise and effects.  [default: made up]")
@_names_option("control", "Features for which each trial's analysis controls.")
@_names_option("moderator", "Features, day or slot, whose moderation is tested too.")
@click.option(
    "--test", metavar="NAME", help="Size the trial for this test, such as 'moderator day'.  [default: average]"
)
@click.option("--trials", default=1000, help="Simulated trials of each size.")
@click.option("--trade", is_flag=True, help="Compare other clip limits too, as a report does.")
@world_options
@_reading_options
@options.seed_option
@options.report_option
@json_option
def command(study: Study | None, pilot: Path | None, report: Path | None, as_json: bool, **asked: Any) -> None:
    """Find how many participants a trial needs, the power of so many, or the smallest effect that they detect."""
    reading = {choice.name: asked.pop(choice.name) for choice in fields(Reading)}
    table = read_trial(pilot, study, **reading) if pilot else None
    options.present(power(study, table, component=reading["component"], **asked), as_json, report)
