"""Error and interval coverage of the counterfactual estimators."""

from collections.abc import Iterator
from itertools import count, product

import numpy as np
import pandas as pd

import offline
from benchmarks.measuring import expect, real_trial, show
from offline.counterfactual import Counterfactuals, LatentFactorTrial, latent_factor_trial
from offline.counterfactual.estimation import CHOICES, compare
from offline.counterfactual.logged import ACTIONS, Logged
from offline.counterfactual.simulation import DESIGNS
from policy import load_study

# Mean squared error × 1000 on unobserved cells of independent implementations, by N = T. The last is told the rank.
REFERENCE = pd.DataFrame(
    {"user": [16.2, 10.1, 6.0, 3.7], "dr": [14.3, 7.5, 3.7, 1.8], "least squares": [5.2, 2.0, 0.9, 0.4]},
    [64, 128, 256, 512],
)
QUANTITIES = (*ACTIONS, "effect")
# Effects of a participant × time context. Only the last differs between participants in the same circumstances.
EFFECTS = {
    "constant": lambda context, random: 0.1,
    "linear in the context": lambda context, random: 0.5 * context,
    "curved in the context": lambda context, random: 0.5 * context + 0.2 * context**2,
    "a step in the context": lambda context, random: 1.0 * (context > 0),
    "the same for all at each time": lambda context, random: 0.5 * random.normal(size=context.shape[1]),
    "linear, and each participant's own": lambda context, random: (
        0.5 * (context + random.normal(size=(len(context), 1)))
    ),
}


def every_method(trial: LatentFactorTrial) -> Iterator[tuple[str, Counterfactuals]]:
    """What each `method` gives, from one round of tuning."""
    logged = Logged.from_matrices(trial.outcome, trial.action, trial.probability, None)
    comparison = compare(logged, "auto", 0)
    for choice in CHOICES:
        estimates = comparison.estimates(comparison.best if choice == "auto" else choice)
        yield choice, Counterfactuals(logged, estimates, choice == "auto", 0)


def scores(trial: LatentFactorTrial, result: Counterfactuals) -> dict[str, float]:
    truths = {"control": trial.control, "treated": trial.treated, "effect": trial.treated - trial.control}
    misses = {name: result.matrix(name) - truth for name, truth in truths.items()}
    margins = {name: result.matrix(f"{name}_high") - result.matrix(name) for name in truths}
    average, table = truths["effect"].mean(axis=1), result.participants
    # The talk's interval, ±1.96 σ̂ / √n, with the held-out error for σ̂.
    rmse = result.errors.set_index("method").at[result.method, "control_rmse"]
    talk = 1.96 * rmse / np.sqrt(np.maximum(result.matrix("control_neighbours"), 1))
    return {
        "error": 1000 * np.mean(np.where(trial.action, misses["control"], misses["treated"]) ** 2),
        **{name: 100 * np.mean(np.abs(misses[name]) <= margins[name]) for name in truths},
        "width": margins["control"].mean() + margins["treated"].mean(),
        "effect_width": 2 * margins["effect"].mean(),
        "averages": 100 * np.mean((table["low"] <= average) & (average <= table["high"])),
        "averages_width": (table["high"] - table["low"]).mean(),
        "talk": 100 * np.mean(np.abs(misses["control"]) <= talk),
    }


def mean_scores(trials: list[LatentFactorTrial]) -> pd.DataFrame:
    rows = [{"method": name, **scores(trial, result)} for trial in trials for name, result in every_method(trial)]
    return pd.DataFrame(rows).groupby("method", sort=False).mean()


def told_the_rank(trial: LatentFactorTrial) -> float:
    """Plain alternating least squares at rank 4: it shows whether this simulation is as hard as the reference's."""

    def solve(values: np.ndarray, mask: np.ndarray, factors: np.ndarray) -> np.ndarray:
        grams = np.einsum("it,ta,tb->iab", mask, factors, factors, optimize=True)
        return np.linalg.solve(grams + 1e-9 * np.eye(4), (values @ factors)[..., None])[..., 0]

    error = 0.0
    for action, truth in enumerate((trial.control, trial.treated)):
        mask = 1.0 * (trial.action == action)
        values = trial.outcome * mask
        times = np.linalg.svd(values).Vh[:4].T
        for _ in range(25):
            times = solve(values.T, mask.T, users := solve(values, mask, times))
        error += np.mean((users @ times.T - truth) ** 2 * (1 - mask))
    return 1000 * error


def errors() -> None:
    rows, covered = [], []
    for memory, (size, seeds) in product((1, None), ((64, 12), (128, 8), (256, 4), (512, 2))):
        trials = [latent_factor_trial(size, size, memory=memory, seed=100 + seed) for seed in range(seeds)]
        table, reference = mean_scores(trials), REFERENCE.loc[size]
        error = {**table["error"], "least squares": np.median([told_the_rank(trial) for trial in trials])}
        texts = {
            name: f"{value:.1f}" + (f" ({reference[name]})" if name in reference else "")
            for name, value in error.items()
        }
        rows.append({"N = T": size, "memory": memory or "all", "seeds": seeds, **texts})
        coverage = table[list(QUANTITIES)]
        covered.append(
            (
                size,
                memory or "all",
                *(f"{x:.1f}" for x in (coverage.min(axis=None), coverage.max(axis=None), table.at["user", "talk"])),
            )
        )
        expect(92 <= coverage.min(axis=None) <= coverage.max(axis=None) <= 99, f"coverage at {size}, memory {memory}")
        for name in ("user", "dr"):
            expect(memory is None or error[name] <= 1.15 * reference[name], f"error of {name} at {size}")
        expect(size != 256 or error["auto"] <= error["dr"] / 2, "auto has half of DR-NN's error")
    show(
        "Mean squared error × 1000 on unobserved cells (reference in brackets; least squares is a median)",
        pd.DataFrame(rows),
    )
    columns = ["N = T", "memory", "lowest", "highest", "the talk's interval, user-NN"]
    show(
        "Coverage (%) there, over all methods and `control`, `treated` and `effect`",
        pd.DataFrame(covered, columns=columns),
    )


def coverage() -> None:
    rows = []
    seeds = count(200)
    for design, noise, (size, trials) in product(DESIGNS, (0.1, 0.5), (((64, 64), 6), ((91, 450), 4))):
        table = mean_scores(
            [latent_factor_trial(*size, design=design, noise=noise, seed=next(seeds)) for _ in range(trials)]
        )
        expect(table[[*QUANTITIES, "averages"]].min(axis=None) >= 92, f"coverage for {design}, {noise}, {size}")
        row = {"design": design, "noise": noise, "panel": "{} × {}".format(*size)}
        for name, one in table.iterrows():
            covered = f"{min(one.control, one.treated):.0f}, {one.effect:.0f}"
            row[name] = f"{covered} ({one.width:.2f}, {one.effect_width:.2f})"
        rows.append(row | {"averages": f"{table['averages'].min():.0f} ({table.at['auto', 'averages_width']:.2f})"})
    show(
        "Coverage (%) of the worse of `control` and `treated`, and of `effect`, with their mean widths in brackets. "
        "For participants' averages: the lowest coverage of any method, and the width under `auto`",
        pd.DataFrame(rows),
    )
    table = mean_scores([latent_factor_trial(100, 100, factors=12, noise=0.5, seed=seed) for seed in range(3)])
    lowest = table[list(QUANTITIES)].min(axis=None)
    print(f"\nThe known limit, 12 barely detectable factors (100 × 100, noise 0.5): {lowest:.0f}% at worst.")


def findings(truth: str, trials: int, people: int = 40, times: int = 60) -> pd.Series:
    """The share of trials with each finding. Participants differ in their outcomes, and in their usual context."""
    found = []
    for seed in range(trials):
        random, noise = np.random.default_rng(seed), (0.1, 0.5)[seed % 2]
        trial = latent_factor_trial(people, times, noise=noise, seed=seed)
        context = random.normal(size=(people, 1)) + random.normal(size=(people, times))
        effect = EFFECTS[truth](context, random)
        outcome = trial.outcome + trial.action * (trial.control + effect - trial.treated)
        result = offline.counterfactuals_from_matrices(
            outcome, trial.action, trial.probability, context=context, trust_probabilities=True
        )
        found.append(result.finding)
    return pd.Series(found).value_counts(normalize=True).reindex(["none", "context", "individual"], fill_value=0.0)


def support(trials: int = 40) -> None:
    table = pd.DataFrame({truth: findings(truth, trials) for truth in EFFECTS}).T
    expect((table["individual"].iloc[:-1] <= 0.05).all(), "false claims of individual effects")
    expect(table["individual"].iloc[-1] >= 0.9, "individual effects are found")
    show(f"Findings in {trials} trials of 40 × 60", table.map("{:.0%}".format).reset_index(names="True effect"))


def real() -> None:
    heartsteps = load_study()
    trial = offline.read_trial(real_trial("walking.csv"), heartsteps)
    results = [offline.counterfactuals(trial, heartsteps, seed=seed) for seed in range(3)]
    table = pd.DataFrame([one.errors.set_index("method")["control_rmse"] for one in results], range(3))
    table["auto"] = [table.at[seed, one.method] for seed, one in enumerate(results)]
    expect((table["auto"] <= 0.93 * table["dr"]).all(), "auto 7% below DR-NN on HeartSteps")
    expect((table["auto"] <= 1.01 * table["context"]).all(), "auto within 1% of the regression on HeartSteps")
    table = table.map("{:.3f}".format).assign(chosen=[one.method for one in results])
    show(
        "HeartSteps V1 walking suggestions: held-out RMSE for action 0",
        table.add_prefix("seed ", axis=0).T.reset_index(),
    )
