"""`effect` and the design tests: false claims, coverage, and the speed of a ratio."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import ndtr

from benchmarks.inference import like_an_export
from benchmarks.measuring import command_cost, expect, show
from benchmarks.worlds import STUDY, World
from offline import effect, sample_trial
from offline.inference.design import delayed_effects
from offline.tables.writing import write_frame
from policy import revise_study
from stepcue.errors import StepcueError

TRIALS = 1000
OPTIONS = {"tip": 0.0, "story": 0.15, "challenge": 0.4}
DELAYED = {1: -0.1, 2: 0.0, 5: 0.05}  # a send's effect so many points later
IMMEDIATE = 0.5
estimated = partial(effect, controls=["x"], trust_probabilities=True)  # refusals are counted in `false_claims`


def plain_trial(
    people: int,
    points: int,
    seed: int,
    adaptive: bool,
    effects: dict[str, float],
    later: dict[int, float],
    rate: float = 0,
) -> pd.DataFrame:
    """A trial whose participants differ in baseline and effect, and are available four times in five.

    The adaptive rule is Thompson sampling at every point, within 0.1 and 0.8, which holds back hard after a send and
    favours the option that has done best. With a `rate` the outcome is binary, and `effects` are logs of ratios.
    """
    random, names, size = np.random.default_rng(seed), list(effects), (points, people)
    x, available, draws = random.normal(size=size), random.random(size) < 0.8, random.random(size)
    own = np.append(0, list(effects.values())) + np.c_[np.zeros(people), random.normal(0, 0.1, (people, len(names)))]
    noise, level = random.random(size) if rate else random.normal(size=size), random.uniform(-0.4, 0.4, people)
    action, outcome, chances = np.zeros(size, int), np.zeros(size), np.zeros((*size, len(names)))
    (sums, counts), everybody = np.zeros((2, people, 1 + len(names))), np.arange(people)
    for point in range(points):
        chance = np.full((people, len(names)), 0.6 / len(names))
        if adaptive:
            means = sums / (counts + 5)
            gain = (means[:, 1:] - means[:, :1]) / np.sqrt(1 / (counts[:, 1:] + 5) + 1 / (counts[:, :1] + 5))
            shares = 0.3 / len(names) + 0.7 * np.exp(gain) / np.exp(gain).sum(axis=1, keepdims=True)
            chance = shares * ndtr(gain.mean(axis=1) - (action[point - 1] > 0)).clip(0.1, 0.8)[:, None]
        chances[point] = chance * available[point, :, None]
        action[point] = taken = ((draws[point, :, None] >= chances[point].cumsum(axis=1)).sum(axis=1) + 1) % len(own.T)
        if rate:
            outcome[point] = noise[point] < rate * (1 + level) * np.exp(own[everybody, taken] - 0.005 * (taken > 0))
        else:
            earlier = sum(amount * (action[point - lag] > 0) for lag, amount in later.items() if point >= lag)
            outcome[point] = level + 0.5 * x[point] + own[everybody, taken] + earlier + noise[point]
        sums[everybody, taken] += outcome[point] * available[point]
        counts[everybody, taken] += available[point]
    table = {"participant": np.tile(everybody, (points, 1)), "day": np.indices(size)[0], "available": available * 1}
    table |= {"probability": chances.sum(axis=2), "action": action, "outcome": outcome, "x": x}
    table |= {f"probability_{name}": chances[:, :, k] for k, name in enumerate(names) if len(names) > 1}
    trial = pd.DataFrame({name: values.ravel("F") for name, values in table.items()}).assign(slot=1)
    return trial.assign(option=np.array([None, *names])[trial["action"]]) if len(names) > 1 else trial


def _holds(row: pd.Series, truth: float) -> bool:
    return bool(row["low"] <= truth <= row["high"])


def _shares(measure: Callable[..., dict[str, bool]], designs: dict[str, tuple]) -> pd.DataFrame:
    def one(design: tuple) -> pd.Series:
        return pd.DataFrame([measure(*design, seed) for seed in range(TRIALS)]).mean()

    return pd.concat(Parallel(-1)(map(delayed(one), designs.values())), axis=1, keys=designs)


def _show_coverage(title: str, table: pd.DataFrame) -> None:
    expect(table.stack().between(0.92, 0.98).all(), f"{title}: 92–98%")
    show(f"{title}, over {TRIALS:,} trials", table.map("{:.1%}".format).reset_index(names="Interval"))


def claims(world: World, adaptive: bool, people: int, seed: int) -> dict[str, bool]:
    """What is claimed of a trial that Stepcue's sampler ran, in which there is an effect and nothing else to find."""
    trial = world.trial(STUDY if adaptive else revise_study(STUDY, policy={"clip": (0.6, 0.6)}), people, seed)
    trial["outcome"] = trial["outcome"].mask(np.random.default_rng(seed).random(len(trial)) < 0.1)
    try:
        result = effect(trial, controls=["steps_prev_30min"], moderators=["day", "location"])
    except StepcueError:
        return {"Refused": True}
    return {
        "Refused": False,
        "Moderation": (result.differences.moderation["p_adjusted"] < 0.05).any(),
        "Delayed effects": delayed_effects(trial, trial["outcome"].to_numpy()).found,
        "Uneven missingness": result.missing.uneven,
    }


def false_claims() -> None:
    world = World.of(sample_trial(participants=2000, days=21), {"intercept": 0.5}, {"intercept": 0.2})
    designs = {f"{n} {name}": (world, name == "adaptive", n) for name in ("fixed", "adaptive") for n in (20, 200)}
    table = _shares(claims, designs)
    expect(table.loc["Refused"].max() <= 0.002 and table.max(axis=None) <= 0.07, "false claims and refusals")
    show(f"Over {TRIALS:,} sound trials, by participants", table.map("{:.1%}".format).reset_index(names="Claim"))


def options_covered(adaptive: bool, seed: int) -> dict[str, bool]:
    found = estimated(plain_trial(40, 100, seed, adaptive, OPTIONS, {})).differences.averages
    against = {f"{name} against nothing": _holds(row, OPTIONS[name]) for name, row in found.by_option.iterrows()}
    return against | {
        f"{row['option']} against {row['against']}": _holds(row, OPTIONS[row["option"]] - OPTIONS[row["against"]])
        for _, row in found.pairs.iterrows()
    }


def options_coverage() -> None:
    _show_coverage("Coverage for options", _shares(options_covered, {"Fixed": (False,), "Adaptive": (True,)}))


def lags_covered(adaptive: bool, seed: int) -> dict[str, bool]:
    trial = plain_trial(40, 100, seed, adaptive, {"sent": IMMEDIATE}, DELAYED)
    found = estimated(trial, lags=DELAYED, sums=[3]).differences
    covered = {f"lag {lag}": _holds(found.lags[lag].overall, truth) for lag, truth in DELAYED.items()}
    return covered | {"sum of 3": _holds(found.sums[3].overall, IMMEDIATE + DELAYED[1] + DELAYED[2])}


def lags_coverage() -> None:
    _show_coverage("Coverage for later outcomes", _shares(lags_covered, {"Fixed": (False,), "Adaptive": (True,)}))


def ratio_covered(people: int, rate: float, seed: int) -> dict[str, bool]:
    return {
        name: _holds(estimated(trial).ratio.iloc[0], np.log(1.3))
        for name in ("fixed", "adaptive")
        for trial in [plain_trial(people, 60, seed, name == "adaptive", {"sent": np.log(1.3)}, {}, rate)]
    }


def ratio_coverage() -> None:
    designs = {f"{people} at {rate}": (people, rate) for people in (40, 350) for rate in (0.03, 0.4)}
    _show_coverage("Coverage for ratios, by participants and rate", _shares(ratio_covered, designs))


def ratio_speed() -> None:
    trial = like_an_export(sample_trial(participants=10_000, days=90)).assign(
        probability=lambda t: 0.6 * t["available"]
    )
    with tempfile.TemporaryDirectory() as folder:
        write_frame(trial.assign(outcome=(trial["outcome"] > 100) * 1), table := Path(folder, "trial.csv"))
        costs = {
            " ".join(terms): command_cost("effect", table, *terms)
            for terms in (("--control", "steps_prev_30min"), ("--control", "steps_prev_30min", "--moderator", "day"))
        }
    expect(all(cost.seconds < 15 and cost.megabytes < 2000 for cost in costs.values()), "a ratio on 10,000 × 450")
    show(
        "A ratio on 10,000 × 450, from CSV",
        [{"Options": f"`{terms}`", **cost.cells()} for terms, cost in costs.items()],
    )
