"""Regret with and without pooling on held-out HeartSteps participants, with the variances estimated."""

from pathlib import Path

from benchmarks.measuring import expect, real_trial, show
from benchmarks.published import FOLDS
from offline import read_trial, simulate
from offline.replay.runs import Run, average
from offline.replay.scenario import Scenario
from offline.replay.variants import fixed_policy
from offline.reward.model import least_squares
from offline.tuning.experiment import make_folds
from offline.tuning.parameters import with_prior
from policy import Component, load_study, revise_study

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


def option_regrets(walking: Path, cohorts: int) -> dict[str, float]:
    """The MUER of pooled cohorts of 91 and of uniform randomization, with options whose effects are 0, 0.15 and 0.4."""
    study = load_study()
    effect = {term: {"mean": 0, "variance": 0.1} for term in study.prior.effect}
    study = revise_study(
        study, options=["a", "b", "c"], prior={"effect": effect}, policy={"pooling": True, "dosage": None}
    )
    users = Scenario(users=91 * cohorts, cohort=91, effects=[0, 0.15, 0.4]).draw(read_trial(walking, study), study)
    policies = {
        "Pooled": Component(study),
        "0.2 for each option": fixed_policy(study, 0.6, 0.6),
        "0.25 for each action": fixed_policy(study, 0.75, 0.75),
    }
    return {name: float(Run.of(users, policy).muer.mean()) for name, policy in policies.items()}


def options() -> None:
    found = option_regrets(real_trial("walking.csv"), cohorts=100)
    pooled, *uniform = found.values()
    expect(pooled <= 0.5 * min(uniform), "with three options, pooling halves the regret of uniform randomization")
    show("MUER with three options", [{name: f"{regret:.3f}" for name, regret in found.items()}])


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
