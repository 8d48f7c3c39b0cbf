"""Speed of the counterfactual estimators beside nsquared, and of the whole command."""

import tempfile
import warnings
from contextlib import chdir

import numpy as np
from nsquared import col_col, dr_nn, row_row

import offline
from benchmarks.measuring import command_cost, expect, show, timed
from offline import counterfactual
from offline.counterfactual.panel import Floats, Mask

THEIRS = {"user": row_row, "time": col_col, "dr": dr_nn}
OURS = {"user": counterfactual.user_nn, "time": counterfactual.time_nn, "dr": counterfactual.dr_nn}
SPEED_UPS = {"user": 1000, "time": 300, "dr": 100}


def _compare(name: str, outcome: Floats, observed: Mask, thresholds: tuple[float, ...]) -> tuple[float, dict[str, str]]:
    """The speed-up, and a row of the table. The estimates must agree."""
    imputer = THEIRS[name](*thresholds, is_percentile=False)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # its means of no neighbours
        theirs, slow = timed(imputer.impute_all, np.where(observed, outcome, np.nan), observed.astype(int))
    fits, seconds = zip(*(timed(OURS[name], outcome, observed, *thresholds) for _ in range(8)), strict=True)
    fit, fast = fits[0], np.median(seconds[1:])
    difference = np.abs(fit.estimate - theirs)[~observed & (fit.neighbours > 0)].max()
    expect(difference < 1e-10, f"{name} equals nsquared on a {outcome.shape} panel")
    return slow / fast, {
        "Estimator": name,
        "Median neighbours": f"{np.median(fit.neighbours):,.0f}",
        "nsquared": f"{slow:.1f} s",
        "Stepcue": f"{fast * 1e3:.1f} ms",
        "Ratio": f"{slow / fast:,.0f}",
        "Largest difference": f"{difference:.0e}",
    }


def peer() -> None:
    random = np.random.default_rng(0)
    for _ in range(10):  # small panels with gaps: only the agreement matters
        shape = random.integers(8, 16, 2)
        outcome, observed = random.normal(size=shape), random.random(shape) < random.uniform(0.4, 0.8)
        for name, thresholds in {"user": (2.0,), "time": (2.0,), "dr": (2.0, 2.5)}.items():
            _compare(name, outcome, observed, thresholds)
    trial, rows = offline.latent_factor_trial(91, 450, epsilon=1), []
    # 0.05 is about what tuning picks here; 0.07 takes in half of all participants and times.
    for name, thresholds in (("user", (0.05,)), ("time", (0.05,)), ("dr", (0.05, 0.05)), ("dr", (0.07, 0.07))):
        ratio, row = _compare(name, trial.outcome, trial.action == 0, thresholds)
        expect(ratio >= SPEED_UPS[name], f"{name} is {SPEED_UPS[name]} times as fast as nsquared")
        rows.append(row)
    show("Filling a half-observed 91 × 450 panel, distances included", rows)


def commands() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        command_cost("init")
        for size, limit_seconds, extra in ((91, 10, "--report out.html"), (10_000, 300, "--method dr")):
            offline.write_trial(offline.latent_factor_trial(size, 450).table(), "latent.csv")
            offline.write_trial(offline.sample_trial(participants=size, days=90), "sample.csv")
            for line in ("latent.csv", "sample.csv --study study.toml", f"sample.csv {extra}"):
                arguments = ["counterfactuals", *line.split(), "--out", "out.csv"]
                if size == 91:
                    command_cost(*arguments)  # compiles
                cost = command_cost(*arguments)
                expect(cost.seconds < limit_seconds and cost.megabytes < 2000, f"counterfactuals {line} for {size}")
                rows.append({"Panel": f"{size:,} × 450", "Arguments": f"`{line}`", **cost.cells()})
    show("`stepcue counterfactuals`, CSV in and out", rows)
