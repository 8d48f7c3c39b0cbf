"""Regret with and without pooling on held-out HeartSteps participants, with the variances estimated."""

from pathlib import Path

import click

from benchmarks.measuring import data_option, show
from benchmarks.published import HELD_OUT
from offline import read_trial, simulate
from offline.replay.runs import average
from offline.reward.model import least_squares
from offline.tuning.experiment import make_folds
from offline.tuning.parameters import with_prior
from policy import load_study

POLICIES = ("fixed 0.6", "ac pc", "ac pc pooled")


def held_out_regret(data: Path, cohort: int, heterogeneity: float, users: int) -> list[dict[str, float]]:
    """The MUER of each of `POLICIES`, with the truth fitted on each fold and the prior mean on the others."""
    study = load_study()
    folds = []
    for index, fold in enumerate(make_folds(read_trial(data / "walking.csv", study), HELD_OUT, seed=0)):
        fitted = with_prior(study, least_squares(fold.training, study))
        options = {"cohort": cohort, "heterogeneity": heterogeneity, "users": users, "seed": index}
        folds.append(simulate(fold.held_out, fitted, variant="ac pc", **options).summaries)
    return [average(folds)[policy]["muer"] for policy in POLICIES]


@click.command()
@data_option
def main(data: Path) -> None:
    rows = []
    for cohort in (91, 10):
        for heterogeneity in (0, 0.1, 0.2, 0.5):
            regrets = held_out_regret(data, cohort, heterogeneity, users=9100)
            cells = [f"{regret['mean']:.3f} ({regret['sd']:.3f})" for regret in regrets]
            rows.append(
                {"Cohort": cohort, "h": heterogeneity}
                | dict(zip(("Fixed 0.6", "Unpooled", "Pooled"), cells, strict=True))
                | {"Pooled / unpooled": f"{regrets[2]['mean'] / regrets[1]['mean']:.2f}"}
            )
    show("MUER (SD across users)", rows)


if __name__ == "__main__":
    main()
