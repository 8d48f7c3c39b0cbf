"""Validity and speed of `effect`, `evaluate` and `personalization`."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.measuring import best_seconds, command_cost, expect, show
from benchmarks.worlds import HEARTSTEPS, POOLED, STUDY, World
from offline import effect, evaluate, personalization, sample_trial, write_trial
from offline.tables.writing import write_frame
from policy import Study, revise_study, write_study

POPULATION, TRIALS = 500, 1000
# Unlike the policy that runs: it starts from no effect, learns faster, and holds back sooner.
CANDIDATE = revise_study(
    STUDY,
    prior={"effect": {term: {"mean": 0, "variance": 0.3} for term in HEARTSTEPS}},
    policy={"dosage": {"window": 35, "target": 10, "strength": 0.1}},
)
# name: (the feature tested, shared coefficients, the size of each participant's own)
NOTHING_PERSONAL = {
    "No effect": (None, {}, {}),
    "The same effect for all": (None, HEARTSTEPS | {"intercept": 0.5}, {}),
    "Location: no part, own effects of ±1": ("other_location", {"study_day": -0.25}, {"intercept": 1}),
    "Location: the same part for all": ("other_location", {"other_location": 0.5}, {"intercept": 0.5}),
}
PERSONAL = {
    "Own effects of ±0.5": (None, {}, {"intercept": 0.5}),
    "Own effects of ±1": (None, {}, {"intercept": 1}),
    "Own effects of ±2": (None, {}, {"intercept": 2}),
    "Location: own parts of ±1": ("other_location", {}, {"other_location": 1}),
}


def covered_shares(population: pd.DataFrame, study: Study, participants: int, trials: int) -> pd.Series:
    """The share of trials in which each 95% interval holds the population's true value."""
    world = World.of(population, HEARTSTEPS, {"intercept": 0.2, "other_location": 0.2})
    values = {"never": world.fixed_value(0), "fixed 0.6": world.fixed_value(0.6)}
    for name, policy in (("logged", study), ("candidate", CANDIDATE)):
        values[name] = world.deployed_value(policy, participants, max(trials // 5, 20))
    average, moderated, covered = world.projection([]), world.projection(["study_day"]), []
    for seed in range(trials):
        trial, truths = world.trial(study, participants, seed), {}
        for label, truth, moderators in (("average", average, []), ("by study_day", moderated, ["study_day"])):
            result = effect(trial, study, controls=["steps_prev_30min"], moderators=moderators).effect
            truths[f"effect, {label}"] = result["low"].iloc[-1] <= truth[-1] <= result["high"].iloc[-1]
        result = evaluate(trial, study, probabilities=[0.6], candidates={"candidate": CANDIDATE})
        for kind, table, offset in (("mean", result.values, 0), ("difference", result.differences, values["logged"])):
            for (estimator, name), low, high in table[["low", "high"]].itertuples():
                if name in values:
                    truths[f"evaluate, {estimator}, {kind}, {name}"] = low <= values[name] - offset <= high
        covered.append(truths)
    return pd.DataFrame(covered).mean()


def reports(population: pd.DataFrame, scenario: str, study: Study, participants: int, trials: int) -> pd.Series:
    """How often `personalization` finds more than chance, and personalization; and the share of participants named."""
    feature, shared, own = (NOTHING_PERSONAL | PERSONAL)[scenario]
    world = World.of(population, shared, own)
    results = (
        personalization(world.trial(study, participants, seed), study, feature=feature, reruns=99, seed=seed)
        for seed in range(trials)
    )
    found = [(result.p <= 0.05, result.personalized, len(result.discoveries) / participants) for result in results]
    return pd.DataFrame(found, columns=["Beyond chance", "Personalized", "Participants named"]).mean()


def dense_effect(trial: pd.DataFrame) -> tuple[float, float]:
    """The textbook estimator, with each participant's hat matrix, controlling for steps_prev_30min."""
    rows = trial[(trial["available"] == 1) & trial["outcome"].notna()]
    action, probability, outcome = (rows[name].to_numpy() for name in ("action", "probability", "outcome"))
    centre = probability.mean()
    weights = np.where(action, centre / probability, (1 - centre) / (1 - probability))
    design = np.column_stack([np.ones(len(rows)), rows["steps_prev_30min"], action - centre])
    bread = np.linalg.inv(design.T * weights @ design)
    coefficients, meat = bread @ (design.T * weights @ outcome), np.zeros((3, 3))
    for own in rows.groupby("participant").indices.values():
        x, w = design[own], weights[own]
        hat = x @ bread @ x.T * w
        score = x.T * w @ np.linalg.solve(np.eye(len(own)) - hat, outcome[own] - x @ coefficients)
        meat += np.outer(score, score)
    return coefficients[-1], (bread @ meat @ bread)[-1, -1] ** 0.5


def like_an_export(trial: pd.DataFrame) -> pd.DataFrame:
    """As wide as a real export, with probabilities of full length. It serves for timing only."""
    return trial.assign(
        probability=trial["probability"] * np.random.default_rng(0).uniform(0.9999, 1.0001, len(trial)),
        date=pd.array([str(np.datetime64("2024-01-01") + day) for day in range(90)]).take(trial["day"].to_numpy()),
        reason=pd.array(["unavailable", "randomized"]).take(trial["available"].to_numpy()),
        delivered=trial["action"],
        dosage=trial["day"] % 20,
        study_version=1,
        posterior_version=trial["day"],
    )


def coverage() -> None:
    population = sample_trial(participants=POPULATION)
    designs = {f"{n}{label}": (s, n) for label, s in (("", STUDY), (" pooled", POOLED)) for n in (37, 91)}
    columns = Parallel(-1)(delayed(covered_shares)(population, *design, TRIALS) for design in designs.values())
    table = pd.concat(columns, axis=1, keys=designs)
    expect(table.stack().between(0.92, 0.98).all(), "every interval covers 92–98% of the time")
    show("Coverage of 95% intervals, by participants", table.map("{:.1%}".format).reset_index(names="Interval"))


def personalization_rates() -> None:
    population = sample_trial(participants=POPULATION)
    runs = [(name, POOLED, 37, TRIALS // 10) for name in ("No effect", "Own effects of ±1")]
    runs += [("No effect", STUDY, 37, TRIALS), ("No effect", STUDY, 91, TRIALS // 2)]
    runs += [(name, STUDY, 37, TRIALS // 2) for name in NOTHING_PERSONAL if name != "No effect"]
    runs += [(name, STUDY, 37, TRIALS // 10) for name in PERSONAL]
    found, rows = Parallel(-1)(delayed(reports)(population, *run) for run in runs), []
    for (name, study, size, trials), shares in zip(runs, found, strict=True):
        expect(name in PERSONAL or shares["Personalized"] <= 0.07, f"false reports of personalization: {name}")
        design = {"Truth": name, "Participants": f"{size}{' pooled' * (study is POOLED)}", "Trials": f"{trials:,}"}
        rows.append(design | shares.map("{:.1%}".format).to_dict())
    show("What personalization reports at the 5% level, with 99 reruns", rows)


def speed() -> None:
    trial, costs = sample_trial(participants=1000, days=90), {}
    ours = best_seconds(lambda: effect(trial, controls=["steps_prev_30min"]))
    dense = best_seconds(lambda: dense_effect(trial), repeats=1)
    print(f"\n`effect` on 1,000 × 450: {ours:.2f} s; with hat matrices {dense:.1f} s; ratio {dense / ours:.0f}")
    with tempfile.TemporaryDirectory() as folder:
        table, study = Path(folder, "trial.csv"), Path(folder, "study.toml")
        world = World.of(sample_trial(participants=91, days=113), HEARTSTEPS, {})  # 450 available points each
        for label, policy in (("", STUDY), (", pooled", POOLED)):
            write_study(policy, study)
            write_trial(world.trial(policy, 91, 0), table)
            command_cost("personalization", table, "--study", study, "--reruns", 99)  # compiles
            for command in ("personalization", "evaluate"):
                costs[command, f"91 × 450{label}"] = command_cost(command, table, "--study", study)
        write_frame(like_an_export(sample_trial(participants=10_000, days=90)), table)
        command_cost("init", study, "--force")
        terms = ("--control", "steps_prev_30min,location", "--moderator", "day")
        costs["effect", "10,000 × 450"] = command_cost("effect", table, "--study", study, *terms)
        costs["evaluate", "10,000 × 450"] = command_cost("evaluate", table)
    for (command, size), cost in costs.items():
        expect(command == "evaluate" or (cost.seconds < 10 and cost.megabytes < 2000), f"{command} on {size}")
    rows = [{"Command": f"`{command}`", "Trial": size, **cost.cells()} for (command, size), cost in costs.items()]
    show("From CSV; personalization makes 500 reruns for each of its two tests", rows)
