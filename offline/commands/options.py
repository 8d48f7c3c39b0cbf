"""Arguments and options that the analysts' commands share, so that they mean the same everywhere."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click
import pandas as pd

from offline.commands.presenting import present as present
from offline.commands.presenting import report_option as report_option
from offline.tables.trial import Reading, read_trial
from policy import Study, load_study
from stepcue.options import EXISTING_FILE, comma_separated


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
trust_option = click.option(
    "--trust-probabilities", is_flag=True, help="Go on even if sends did not occur at the logged probabilities."
)
seed_option = click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, help="Fixes every random choice.")

Command = Callable[..., Any]


def _probabilities(ctx: click.Context, param: click.Parameter, value: tuple[str, ...]) -> list[float]:
    chance = click.FloatRange(0, 1, min_open=True, max_open=True)
    return [chance(text, param, ctx) for text in comma_separated(ctx, param, value) or ()]


# Each is named as the choice of `read_trial` that it gives.
READING_OPTIONS = (
    click.option("--component", metavar="NAME", help="Which of several components.  [default: the study's first]"),
    column_option,
    click.option(
        "--category",
        "categories",
        multiple=True,
        callback=comma_separated,
        metavar="COLUMNS",
        help="Columns whose numbers are only codes, such as a site's.",
    ),
    click.option(
        "--missing-outcome",
        multiple=True,
        callback=comma_separated,
        metavar="CODES",
        help="Numbers or words that stand for no outcome, such as -99.",
    ),
    click.option(
        "--constant-probability",
        multiple=True,
        callback=_probabilities,
        metavar="P",
        help="The chance of sending, where the table has no column for it. With options, one each: 0.3,0.3.",
    ),
    click.option(
        "--probability-of-action",
        is_flag=True,
        help="The table's probability is the chance of the action taken, not that of sending.",
    ),
    click.option(
        "--first-day",
        type=click.IntRange(-(10**9), 10**9),
        metavar="N",
        help="The table's number for the first day.  [default: 0, or 1 if it starts there]",
    ),
)


@dataclass(frozen=True)
class TrialFile:
    """A command's table and study, and how the table is to be read. `study` is focused on `--component`."""

    path: Path
    study: Any  # a Study, or None where the study is optional and was not given
    reading: dict[str, Any]

    def read(self, others: Iterable[str] | None = None) -> pd.DataFrame:
        """Read the table. Naming the `others` that are needed lets a large file's remaining columns be skipped."""
        return read_trial(self.path, self.study, others=others, **self.reading)


def _trial_options(command: Command, study_option: Callable[[Command], Command]) -> Command:
    @wraps(command)
    def gathered(trial: Path, study: Study | None = None, **others: Any) -> Any:
        reading = {choice.name: others.pop(choice.name) for choice in fields(Reading)}
        if study and len(study.names) > 1:
            study = study.focus(reading["component"])
        return command(trial=TrialFile(trial, study, reading), **others)

    for option in reversed((trial_argument, study_option, *READING_OPTIONS)):
        gathered = option(gathered)  # type: ignore[assignment]
    return gathered


trial_options = partial(_trial_options, study_option=study_option)
trial_options_study_optional = partial(_trial_options, study_option=optional_study_option)
trial_options_no_study = partial(_trial_options, study_option=lambda command: command)
