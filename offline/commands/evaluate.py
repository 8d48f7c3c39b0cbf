"""`stepcue evaluate`."""

from pathlib import Path

import click

from offline.commands import options
from offline.inference.evaluation import FIXED, evaluate
from offline.tables.trial import read_trial
from policy import load_study
from stepcue.options import EXISTING_FILE, comma_separated
from stepcue.output import json_option


def _probabilities(ctx: click.Context, param: click.Parameter, value: tuple[str, ...]) -> list[float]:
    texts = comma_separated(ctx, param, value) or ()
    return [click.FloatRange(0, 1)(text, param, ctx) for text in texts]


@click.command("evaluate")
@options.trial_argument
@click.option(
    "--study",
    "study_path",
    type=EXISTING_FILE,
    help="The study file to evaluate, which also gives the outcome's scale.  "
    "[default: the built-in HeartSteps study, if the table has its inputs]",
)
@click.option("--candidate", "candidates", type=EXISTING_FILE, multiple=True, help="Another study file. Repeatable.")
@click.option(
    "--probability",
    "probabilities",
    multiple=True,
    default=[str(probability) for probability in FIXED],
    callback=_probabilities,
    metavar="NUMBERS",
    help="Fixed probabilities of sending, comma-separated.",
)
@options.participants_option
@options.seed_option
@options.column_option
@options.report_option
@json_option
def command(
    trial: Path,
    study_path: Path | None,
    candidates: tuple[Path, ...],
    probabilities: list[float],
    participants: list[str] | None,
    seed: int,
    columns: dict[str, str],
    report: Path | None,
    as_json: bool,
) -> None:
    """Estimate the mean outcome that other policies would have had in TRIAL, against the one that ran."""
    study = load_study(study_path) if study_path else None
    studies = {str(path): load_study(path) for path in candidates}
    inputs = [name for each in (study or load_study(), *studies.values()) for name in each.inputs]
    result = evaluate(
        read_trial(trial, study, columns=columns, others=["date", *inputs]),
        study,
        probabilities=probabilities,
        candidates=studies,
        participants=participants,
        seed=seed,
    )
    options.present(result, as_json, report)
