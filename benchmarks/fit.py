"""What `fit` makes of pilots whose truth is known."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.measuring import expect, show
from offline import check, fit
from tests.offline.reward.pilots import PLAIN, RULES, pilot

PEOPLE = 30
BURDEN, HABITUATION = -0.02, -0.04


def _written(rule: str, days: int, variance: float, trials: int) -> dict[str, object]:
    rows = []
    for seed in range(trials):
        result = fit(pilot(PEOPLE, days, rule, seed, variance=variance), PLAIN)
        spread, average = result.estimates.heterogeneity, result.estimates.clustered(np.eye(2)[1:]).iloc[0]
        written = result.to_study().prior.effect["intercept"].variance / variance
        held = average["low"] < 0 < average["high"], spread.low < variance**0.5 < spread.high
        rows.append((average["estimate"], written, *held))
    effect, written, effect_held, spread_held = np.array(rows).T
    error = effect.std() / trials**0.5
    return {
        "Randomization": rule,
        "Days": days,
        "True variance": variance,
        "Pilots": trials,
        "Bias of the effect": f"{effect.mean():+.3f} ± {error:.3f}",
        "Its interval holds": f"{effect_held.mean():.0%}",
        "Written variance over the truth, median": round(float(np.median(written)), 2),
        "Within a factor of two": f"{((written > 0.5) & (written < 2)).mean():.0%}",
        "The SD's interval holds": f"{spread_held.mean():.0%}",
        "unbiased": abs(effect.mean()) < 3.5 * error,
    }


def written_priors() -> None:
    designs = [(rule, days, 1.0, {20: 1000, 200: 300, 1000: 100}[days]) for rule in RULES for days in (20, 200, 1000)]
    designs += [("adaptive", days, 0.1, 200) for days in (20, 200)]
    table = pd.DataFrame(Parallel(-1)(delayed(_written)(*design) for design in designs))
    expect(table.pop("unbiased").all(), "fit's effect is unbiased")
    expect(table["Written variance over the truth, median"].between(0.5, 2).all(), "written variances within twofold")
    claimed = [fit(pilot(20, 40, "adaptive", seed), PLAIN).estimates.heterogeneity.low > 0 for seed in range(1000)]
    expect(np.mean(claimed) <= 0.07, "effects that do not differ are said to in at most 7% of pilots")
    show("Of 1,000 adaptive pilots of 20 with one shared effect", [{"Said to differ": f"{np.mean(claimed):.1%}"}])
    show(f"The effect and its written prior, from pilots of {PEOPLE}", table)


def _fatigue(rule: str, trials: int) -> dict[str, object]:
    truth = {"effect": 0.5, "variance": 0.1, "burden": BURDEN, "habituation": HABITUATION}
    tables = pd.concat(fit(pilot(PEOPLE, 200, rule, seed, **truth), PLAIN).fatigue for seed in range(trials))
    row: dict[str, object] = {"Randomization": rule}
    for term, table in tables.groupby(level=0):
        held = ((table["low"] < truth[term]) & (truth[term] < table["high"])).mean()
        expect(0.92 <= held <= 0.98, f"intervals of {term} cover 92–98%")
        row |= {
            f"Mean {term}": f"{table['estimate'].mean():.4f}",
            f"{term.capitalize()}'s interval holds": f"{held:.1%}",
        }
    return row


def fatigue_coverage() -> None:
    title = f"Burden of {BURDEN} and habituation of {HABITUATION}, over 1,000 pilots of {PEOPLE} for 200 days"
    show(title, [_fatigue(rule, 1000) for rule in RULES])


def _doubted(rule: str, seed: int) -> bool:
    trial, random = pilot(20, 60, rule, seed, effect=0.5, variance=0.1), np.random.default_rng(seed + 10**6)
    before = trial.groupby("participant")["outcome"].shift()
    rare, skewed = random.random(len(trial)) < 0.02, random.lognormal(0, 1.5, len(trial))
    lost = random.random(len(trial)) < 0.1
    return bool(
        check(trial.assign(before=before, rare=rare, skewed=skewed, outcome=trial["outcome"].mask(lost))).problems
    )


def false_problems() -> None:
    shares = {rule: np.mean([_doubted(rule, seed) for seed in range(1000)]) for rule in RULES}
    expect(max(shares.values()) <= 0.07, "check finds a problem in at most 7% of sound trials")
    show("Sound trials of 20 in which `check` finds a problem, of 1,000", [{r: f"{s:.1%}" for r, s in shares.items()}])
