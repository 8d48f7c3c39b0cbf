"""`power`: simulated power against the formula and a plain loop, false findings, and speed."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

from benchmarks.measuring import command_cost, expect, show
from offline import effect, power
from policy import load_study, revise_study, write_study
from policy.study_file import shipped_study

DAYS, SLOTS, PEOPLE, EFFECT, CLIP, PRIOR_VARIANCE = 20, 3, 40, 0.14, (0.1, 0.8), 0.5
HEARTSTEPS = load_study()
POOLED = revise_study(HEARTSTEPS, policy={"pooling": True})


def against_the_formula() -> None:
    plain, rows = shipped_study("plain"), []
    cases = {
        "42 × 5, effect 0.05": (5, {"days": 42, "availability": 0.8, "effect": 0.05, "participants": 80}),
        "The same, with 30% dropout and 10% missing": (
            5,
            {"days": 42, "availability": 0.8, "effect": 0.05, "participants": 80, "dropout": 0.3, "missing": 0.1},
        ),
        "30 × 2, effect 0.2": (2, {"days": 30, "availability": 0.9, "effect": 0.2, "participants": 16}),
        "30 × 1, rate 0.1, ratio 1.3": (
            1,
            {"days": 30, "availability": 1, "rate": 0.1, "ratio": 1.3, "participants": 130},
        ),
    }
    for name, (slots, asked) in cases.items():
        study = revise_study(
            plain, slots_per_day=slots, policy={"allocation": {"rule": "fixed", "probabilities": [0.6]}}
        )
        study = revise_study(study, outcome={"kind": "binary", "range": (0, 1)}) if "rate" in asked else study
        formula, simulated = power(slots=slots, probability=0.6, **asked), power(study, trials=10_000, **asked)
        expect(abs(formula.power - simulated.power) <= 0.03, f"simulated power is near the formula's: {name}")
        powers = {"Formula": f"{formula.power:.3f}", "Simulated": f"{simulated.power:.3f}"}
        rows.append({"Design": name, "Participants": asked["participants"], **powers})
    show("Power with a fixed probability of 0.6, over 10,000 trials", rows)


def plain_trial(random: np.random.Generator) -> pd.DataFrame:
    """Thompson sampling on an intercept and an effect, with action centering and a nightly update, in plain NumPy."""
    precision, target = np.tile(np.eye(2) / PRIOR_VARIANCE, (PEOPLE, 1, 1)), np.zeros((PEOPLE, 2))
    probability, action, outcome = np.empty((3, PEOPLE, DAYS, SLOTS))
    for day in range(DAYS):
        covariance = np.linalg.inv(precision)
        chance = ndtr((covariance[:, 1] * target).sum(axis=1) / np.sqrt(covariance[:, 1, 1])).clip(*CLIP)[:, None]
        probability[:, day], action[:, day] = chance, random.random((PEOPLE, SLOTS)) < chance
        outcome[:, day] = EFFECT * action[:, day] + random.normal(size=(PEOPLE, SLOTS))
        regressors = np.stack([np.ones((PEOPLE, SLOTS)), action[:, day] - chance], axis=1)
        precision += regressors @ regressors.transpose(0, 2, 1)
        target += np.einsum("pis,ps->pi", regressors, outcome[:, day])
    person, days, slot = np.indices(outcome.shape).reshape(3, -1)
    columns = {"probability": probability.ravel(), "action": action.ravel(), "outcome": outcome.ravel()}
    return pd.DataFrame({"participant": person, "day": days, "slot": slot + 1, **columns})


def against_a_plain_loop() -> None:
    random, intercept = np.random.default_rng(0), {"intercept": {"mean": 0, "variance": PRIOR_VARIANCE}}
    study = revise_study(
        shipped_study("plain"),
        slots_per_day=SLOTS,
        outcome={"range": (-100, 100)},
        prior={"baseline": intercept, "effect": intercept},
        policy={"allocation": {"rule": "clip"}, "clip": CLIP, "noise_variance": 1},
    )
    pilot = pd.concat(
        plain_trial(random).assign(participant=lambda t, k=k: t["participant"] + k * PEOPLE) for k in range(10)
    )
    simulated = power(study, pilot, effect=EFFECT, participants=PEOPLE, trials=10_000)
    found = [effect(plain_trial(random), trust_probabilities=True).average["p"] < 0.05 for _ in range(2000)]
    looped, error = np.mean(found), np.std(found) / np.sqrt(len(found))
    expect(abs(simulated.power - looped) <= 2 * np.hypot(error, simulated.tests["se"]["average"]), "a plain loop")
    rows = [
        {
            "Method": "`power`, 10,000 trials",
            "Power": f"{simulated.power:.3f} ± {simulated.tests['se']['average']:.3f}",
        },
        {"Method": "NumPy and `effect`, 2,000 trials", "Power": f"{looped:.3f} ± {error:.3f}"},
    ]
    show(f"Power under a bandit, for {PEOPLE} participants × {DAYS * SLOTS} points", rows)


def false_findings() -> None:
    arms = {"adaptive": {"share": 2}, "control": {"probability": 0}}
    fuller = revise_study(HEARTSTEPS, options=["tip", "story"], arms=arms)
    columns = {
        name: power(study, participants=size, moderators=["study_day"], trials=2000).tests["false_findings"]
        for name, study, size in (
            ("20", HEARTSTEPS, 20),
            ("91", HEARTSTEPS, 91),
            ("37 pooled", POOLED, 37),
            ("60, options and arms", fuller, 60),
        )
    }
    table = pd.DataFrame(columns)
    expect(table.stack().dropna().between(0.03, 0.07).all(), "false findings are 3–7%")
    shown = table.map("{:.1%}".format, na_action="ignore").reset_index(names="Test")
    show("False findings under the built-in sampler, over 2,000 trials, by participants", shown)


def speed() -> None:
    """Each command also simulates as many trials again with no effect."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, study, limits in (("Unpooled", HEARTSTEPS, (5, 30)), ("Pooled", POOLED, (20, 120))):
            write_study(study, path := Path(folder, "study.toml"))
            common = ("power", "--study", path, "--days", 90, "--effect", 0.037)
            command_cost(*common, "--participants", 8, "--trials", 50)  # compiles
            tasks = {"1,000 trials of 91 × 450, twice": ("--participants", 91), "The search for a size": ()}
            for (task, options), limit in zip(tasks.items(), limits, strict=True):
                cost = command_cost(*common, *options)
                expect(cost.seconds < limit * (2 if options else 1), f"{name}: {task}")
                rows.append({"Study": name, "Task": task, **cost.cells()})
    show("The whole `power` command", rows)
