"""`stepcue effect`."""

from pathlib import Path
from typing import Any

import click

from offline.commands import options
from offline.inference.effect import effect
from offline.inference.effect.formulas import listed, names_in
from stepcue.options import comma_separated
from stepcue.output import json_option


def _formulas(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return listed(given)


def _whole_numbers(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[int]:
    return [click.INT(text, param, ctx) for text in comma_separated(ctx, param, given) or ()]


def _number_or_name(ctx: click.Context, param: click.Parameter, text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


@click.command("effect")
@options.trial_options_study_optional
@click.option(
    "--control",
    "controls",
    multiple=True,
    callback=_formulas,
    metavar="TERMS",
    help="Features, columns or formulas that predict the outcome, comma-separated. They narrow the interval.",
)
@click.option(
    "--moderator",
    "moderators",
    multiple=True,
    callback=_formulas,
    metavar="TERMS",
    help="Features, columns or formulas on which the effect may depend, such as day or 'location * poly(day, 2)'.",
)
@click.option(
    "--contrast",
    "contrasts",
    multiple=True,
    callback=_formulas,
    metavar="SUM",
    help="A sum of the effect's terms to estimate, such as 'intercept + 20 * day'. Repeatable.",
)
@click.option(
    "--scale",
    type=click.Choice(["difference", "ratio"], case_sensitive=False),
    help="[default: a ratio for a binary or count outcome, else a difference]",
)
@click.option(
    "--lag",
    "lags",
    multiple=True,
    callback=_whole_numbers,
    metavar="N,…",
    help="Also the effect on the outcome so many decision points later, such as 1,2,5.",
)
@click.option(
    "--sum",
    "sums",
    multiple=True,
    callback=_whole_numbers,
    metavar="N,…",
    help="Also the effect on the sum of so many outcomes, starting with the send's own.",
)
@click.option(
    "--reference-probability",
    callback=_number_or_name,
    metavar="P|COLUMN|moderators",
    help="The probability on which actions are centred.  [default: the mean logged one]",
)
@click.option("--weight-missing", is_flag=True, help="Weight for missing outcomes, as the controls predict them.")
@options.trust_option
@options.participants_option
@options.report_option
@json_option
def command(trial: options.TrialFile, report: Path | None, as_json: bool, **asked: Any) -> None:
    """Estimate what a suggestion did to the next outcome in TRIAL: the causal excursion effect."""
    needed = names_in([*asked["controls"], *asked["moderators"], str(asked["reference_probability"])])
    options.present(effect(trial.read(others=needed), trial.study, **asked), as_json, report)
