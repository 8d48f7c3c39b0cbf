"""`stepcue evaluate`."""

from pathlib import Path

import click

from offline.commands import options
from offline.inference.evaluation import FIXED, evaluate
from policy import load_study
from stepcue.options import EXISTING_FILE, comma_separated
from stepcue.output import json_option


def _probabilities(ctx: click.Context, param: click.Parameter, value: tuple[str, ...]) -> list[float]:
    texts = comma_separated(ctx, param, value) or ()
    return [click.FloatRange(0, 1)(text, param, ctx) for text in texts]


@click.command("evaluate")
@options.trial_options_study_optional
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
@click.option("--arm", metavar="NAME", help="Whose log to estimate from.  [default: the study's own policy's]")
@options.participants_option
@options.trust_option
@options.seed_option
@options.report_option
@json_option
def command(
    trial: options.TrialFile,
    candidates: tuple[Path, ...],
    probabilities: list[float],
    arm: str | None,
    participants: list[str] | None,
    trust_probabilities: bool,
    seed: int,
    report: Path | None,
    as_json: bool,
) -> None:
    """Estimate the mean outcome that other policies would have had in TRIAL, against the one that ran.

    The --study file is one of them. Without it, a table with the inputs of the built-in HeartSteps study is taken to
    be of that study. A trial's arms are also compared with each other.
    """
    studies = {str(path): load_study(path) for path in candidates}
    inputs = [
        name for each in (trial.study or load_study(), *studies.values()) for name in (*each.inputs, *each.history)
    ]
    result = evaluate(
        trial.read(others=["date", *inputs]),
        trial.study,
        probabilities=probabilities,
        candidates=studies,
        arm=arm,
        participants=participants,
        trust_probabilities=trust_probabilities,
        seed=seed,
    )
    options.present(result, as_json, report)
