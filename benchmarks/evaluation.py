"""Whether `evaluate` is right where sends have delayed effects, outcomes are yes or no, and a trial has arms."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.measuring import expect, show
from offline import evaluate
from offline.inference.evaluation.arms import compare_arms
from offline.tables.description import Description, described

TRIALS = 1000


@dataclass(frozen=True)
class Habit:
    """A send adds `effect` + `habituation` × x now, and `burden` × x is added anyway; x weights the earlier sends."""

    weights: tuple[float, ...] = ()
    burden: float = 0.0
    habituation: float = 0.0
    effect: float = 0.5
    points: int = 60

    def trial(self, people: int, seed: int, adaptive: bool = False, probability: float = 0.5) -> pd.DataFrame:
        """The adaptive policy sends more where sending has seemed to pay, and holds back after many sends."""
        random, weights = np.random.default_rng(seed), np.pad(self.weights, (0, self.points))
        level, lead = random.normal(0, 0.5, people), np.zeros(people)
        chance, action, mean, outcome = np.zeros((4, people, self.points))
        for t in range(self.points):
            recent = (action[:, max(t - 10, 0) : t] - 0.5).sum(axis=1)
            chance[:, t] = expit(lead / (t + 1) ** 0.5 - 0.3 * recent).clip(0.2, 0.8) if adaptive else probability
            action[:, t], x = random.random(people) < chance[:, t], action[:, :t] @ weights[:t][::-1]
            mean[:, t] = self.burden * x + action[:, t] * (self.effect + self.habituation * x)
            outcome[:, t] = level + mean[:, t] + random.normal(size=people)
            lead += (action[:, t] - chance[:, t]) * outcome[:, t]
        person, day = np.divmod(np.arange(mean.size), self.points)
        columns = {"probability": chance, "action": action.astype(int), "outcome": outcome, "mean": mean}
        return pd.DataFrame({"participant": person, "day": day, "slot": 1} | {k: v.ravel() for k, v in columns.items()})

    def value(self, adaptive: bool = False, probability: float = 0.5) -> float:
        return float(self.trial(10_000, 0, adaptive, probability)["mean"].mean())


WORLDS = {
    "A cost at each of the next 5 points": Habit((1,) * 5, burden=-0.2),
    "A cost at each of the next 11 points": Habit((1,) * 11, burden=-0.15),
    "A burden that fades by 7% a point": Habit(tuple(0.93 ** np.arange(120)), burden=-0.12, points=120),
    "Burden and habituation, fading by 15%": Habit(tuple(0.85 ** np.arange(60)), burden=-0.1, habituation=-0.15),
}


def judged(world: Habit, people: int, adaptive: bool, trials: int, missing: float = 0.0) -> pd.Series:
    """How often each claim is made, and how often the intervals of two differences hold the truth."""
    logged = world.value(adaptive)
    truths, found = {"never": -logged, "fixed 0.9": world.value(probability=0.9) - logged}, []
    for seed in range(1, trials + 1):
        trial = world.trial(people, seed, adaptive)
        trial.loc[np.random.default_rng([1, seed]).random(len(trial)) < missing, "outcome"] = np.nan
        result = evaluate(trial, probabilities=[0.9], trust_probabilities=True)
        limits = result.differences.loc["doubly_robust"]
        claims = {
            "Refused": bool(result.premises.distrust),
            "Uneven missingness": result.premises.missing.uneven,
            "Delayed effects": bool(result.delayed.shapes),
        }
        found.append(claims | {f"Covers {k}": limits["low"][k] <= v <= limits["high"][k] for k, v in truths.items()})
    return pd.DataFrame(found).mean()


def _percentages(rows: dict[tuple[object, ...], pd.Series], *names: str) -> pd.DataFrame:
    return pd.DataFrame(rows).T.map("{:.1%}".format).rename_axis(names).reset_index()


def false_claims(trials: int = TRIALS) -> None:
    designs = [(people, policy) for people in (20, 200) for policy in ("fixed", "adaptive")]
    rows = {
        (n, policy): judged(Habit(points=40), n, policy == "adaptive", trials, missing=0.1) for n, policy in designs
    }
    for design, shares in rows.items():
        expect(shares["Refused"] <= 0.002, f"refusals of sound trials: {design}")
        expect(shares[["Uneven missingness", "Delayed effects"]].max() <= 0.07, f"false claims: {design}")
    show(f"{trials:,} sound trials each, a tenth of outcomes missing", _percentages(rows, "Participants", "Policy"))


def delayed(trials: int = 300) -> None:
    rows = {
        (name, policy): judged(world, 40, policy == "adaptive", trials).iloc[2:]
        for name, world in WORLDS.items()
        for policy in ("fixed", "adaptive")
    }
    expect(all(shares.iloc[1:].min() >= 0.92 for shares in rows.values()), "coverage under delayed effects")
    show(f"{trials} trials each of 40 participants", _percentages(rows, "World", "Policy"))


def ratio_coverage(people: int, rate: float, trials: int) -> float:
    """Of the ratio of never sending to the log, where a send multiplies each participant's own rate by 1.5."""
    covered = []
    for seed in range(trials):
        random, trial = np.random.default_rng([1, seed]), Habit().trial(people, seed)
        rates = rate * random.uniform(0.5, 1.5, people)[trial["participant"]] * 1.5 ** trial["action"]
        trial["outcome"] = 1 * (random.random(len(trial)) < rates)
        limits = evaluate(trial, probabilities=[], trust_probabilities=True).ratios.loc["doubly_robust", "never"]
        covered.append(limits["low"] <= 1 / 1.25 <= limits["high"])
    return float(np.mean(covered))


def ratios(trials: int = 500) -> None:
    rows = {(40, rate): pd.Series({"Covered": ratio_coverage(40, rate, trials)}) for rate in (0.03, 0.4)}
    expect(all(0.92 <= shares["Covered"] <= 0.98 for shares in rows.values()), "coverage of ratios")
    show(f"Ratios of a binary outcome, in {trials} trials each", _percentages(rows, "Participants", "Rate"))


def arm_coverage(sizes: tuple[int, int, int], trials: int) -> pd.Series:
    """Of each pair of an adaptive, a uniform and a control arm, where sends have a later cost."""
    world = Habit((1,) * 5, burden=-0.05, points=30)
    arms = {"adaptive": (True, 0.5), "uniform": (False, 0.5), "control": (False, 0.0)}
    truths, covered = {name: world.value(*policy) for name, policy in arms.items()}, []
    for seed in range(1, trials + 1):
        parts = [
            world.trial(size, 3 * seed + index, *policy).assign(arm=name)
            for index, (size, (name, policy)) in enumerate(zip(sizes, arms.items(), strict=True))
        ]
        rows = described(pd.concat(parts, ignore_index=True), Description(arms=tuple(arms)))
        limits = compare_arms(rows, rows["outcome"].to_numpy(), ratios=False).differences[["low", "high"]]
        covered.append(
            {f"{a} − {b}": low <= truths[a] - truths[b] <= high for (a, b), low, high in limits.itertuples()}
        )
    return pd.DataFrame(covered).mean()


def arms(trials: int = TRIALS) -> None:
    rows = {(", ".join(map(str, sizes)),): arm_coverage(sizes, trials) for sizes in ((10, 5, 5), (46, 23, 22))}
    expect(all(shares.between(0.92, 0.98).all() for shares in rows.values()), "coverage of arms' differences")
    show(f"Coverage of arms' differences in {trials:,} trials", _percentages(rows, "Participants"))
