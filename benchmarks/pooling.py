"""Regret with and without pooling on held-out HeartSteps participants, with the variances estimated."""

from pathlib import Path

from benchmarks.measuring import expect, real_trial, show
from benchmarks.published import FOLDS
from offline import read_trial, simulate
from offline.replay.runs import average
from offline.reward.model import least_squares
from offline.tuning.experiment import make_folds
from offline.tuning.parameters import with_prior
from policy import load_study

POLICIES = ("fixed 0.6", "ac pc", "ac pc pooled")
TARGETS = {(91, 0): 0.5, (91, 0.1): 0.5, (91, 0.2): 0.8}  # pooled over unpooled, by cohort and heterogeneity


def held_out_regret(walking: Path, cohort: int, heterogeneity: float, users: int) -> list[dict[str, float]]:
    """The MUER of each of `POLICIES`, with the truth fitted on each fold and the prior mean on the others."""
    study = load_study()
    folds = []
    for index, fold in enumerate(make_folds(read_trial(walking, study), FOLDS, seed=0)):
        fitted = with_prior(study, least_squares(fold.training, study))
        options = {"cohort": cohort, "heterogeneity": heterogeneity, "users": users, "seed": index}
        folds.append(simulate(fold.held_out, fitted, variant="ac pc", **options).summaries)
    return [average(folds)[policy]["muer"] for policy in POLICIES]


def regret() -> None:
    rows = []
    for cohort in (91, 10):
        for heterogeneity in (0, 0.1, 0.2, 0.5):
            regrets = held_out_regret(real_trial("walking.csv"), cohort, heterogeneity, users=9100)
            _, alone, pooled = regrets
            limit = TARGETS.get((cohort, heterogeneity), 1.05)
            met = pooled["mean"] <= limit * alone["mean"] and (limit > 1 or pooled["sd"] < alone["sd"])
            expect(met, f"pooled regret for a cohort of {cohort} at h = {heterogeneity}")
            cells = [f"{regret['mean']:.3f} ({regret['sd']:.3f})" for regret in regrets]
            rows.append(
                {"Cohort": cohort, "h": heterogeneity}
                | dict(zip(("Fixed 0.6", "Unpooled", "Pooled"), cells, strict=True))
                | {"Pooled / unpooled": f"{pooled['mean'] / alone['mean']:.2f}"}
            )
    show("MUER (SD across users)", rows)
