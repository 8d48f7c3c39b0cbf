"""The options that `simulate`, `tune` and `compare` share."""

from collections.abc import Callable
from typing import Any

import click

from offline.commands.options import participants_option, report_option, seed_option, trial_options
from stepcue.output import json_option

Command = Callable[..., Any]


def _all_of(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _folds(ctx: click.Context, param: click.Parameter, text: str) -> int | list[list[str]]:
    if text.strip().isdecimal():
        return int(text)
    return [[one for one in fold.split(",") if one.strip()] for fold in text.split("/") if fold.strip()]


def _numbers(ctx: click.Context, param: click.Parameter, text: str | None) -> list[float] | None:
    return [click.FLOAT(one, param, ctx) for one in text.split(",")] if text else None


world_options = _all_of(
    click.option("--heterogeneity", default=0.0, help="SD of each user's own deviation in the effect coefficients."),
    click.option("--burden", default=0.0, help="What each recent send adds to later outcomes, such as -0.02."),
    click.option(
        "--habituation", default=0.0, help="What each recent send adds to the next one's effect, such as -0.04."
    ),
    click.option(
        "--decay", default=0.95, help="The share of a send that still counts as recent one decision point later."
    ),
)
replay_options = _all_of(
    trial_options,
    participants_option,
    click.option("--users", default=2500, help="Simulated users, drawn from the participants with replacement."),
    click.option("--update-every", default=1, metavar="DAYS", help="Days between batch updates."),
    click.option(
        "--truth",
        type=click.Choice(["linear", "nonlinear"], case_sensitive=False),
        default="linear",
        help="The true reward model; nonlinear adds squares and products of features to the effect.",
    ),
    click.option("--cohort", type=int, help="Users who learn together. Shows results with and without pooling."),
    world_options,
    click.option(
        "--effect",
        "effects",
        callback=_numbers,
        metavar="E[,E…]",
        help="The true average effect in place of the fitted one: one number, or one for each option.",
    ),
    click.option("--days", type=int, help="Repeat each participant's contexts to this many days."),
    seed_option,
    json_option,
    report_option,
)
search_options = _all_of(
    click.option(
        "--folds",
        default="3",
        callback=_folds,
        metavar="K|IDS/IDS/…",
        help="How many folds, or each fold's held-out participants, such as 1,2,3/4,5,6.",
    ),
    click.option("--cycles", default=4, help="How often to sweep the parameters in turn."),
    click.option("--values", default=160, help="Values tried in each sweep."),
    click.option("--sd-cutoff", type=float, help="Allow only this multiple of the least SD of MUER, such as 1.1."),
    click.option(
        "--prior",
        type=click.Choice(["split", "zero"], case_sensitive=False),
        default="split",
        help="The prior mean while tuning: fitted on the other half of the training participants, or 0.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Spread each sweep over this Dask scheduler's workers."),
)
