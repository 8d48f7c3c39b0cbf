"""Speed of the counterfactual estimators beside nsquared, and of the whole command.

python -m benchmarks.counterfactuals [peer] [command] [large]
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from importlib.resources import files
from pathlib import Path

import click
import numpy as np

import offline
from offline.counterfactual import dr_nn, latent_factor_trial, time_nn, user_nn
from offline.counterfactual.panel import Fit, Floats, Mask
from policy import load_study

PARTS = ("peer", "command", "large")
STUDY = str(files("policy") / "heartsteps.toml")


def _nsquared(name: str, outcome: Floats, observed: Mask, thresholds: tuple[float, ...]) -> tuple[Floats, float]:
    from nsquared import col_col, dr_nn, row_row

    imputer = {"user": row_row, "time": col_col, "dr": dr_nn}[name](*thresholds, is_percentile=False)
    values, mask = np.where(observed, outcome, np.nan), observed.astype(int)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # its means of no neighbours
        start = time.perf_counter()
        return imputer.impute_all(values, mask), time.perf_counter() - start


def _stepcue(name: str, outcome: Floats, observed: Mask, thresholds: tuple[float, ...]) -> tuple[Fit, float]:
    estimator, seconds = {"user": user_nn, "time": time_nn, "dr": dr_nn}[name], []
    for _ in range(8):
        start = time.perf_counter()
        fit = estimator(outcome, observed, *thresholds)
        seconds.append(time.perf_counter() - start)
    return fit, float(np.median(seconds[1:]))


def _compared(name: str, outcome: Floats, observed: Mask, thresholds: tuple[float, ...]) -> str:
    theirs, their_seconds = _nsquared(name, outcome, observed, thresholds)
    fit, seconds = _stepcue(name, outcome, observed, thresholds)
    cells = ~observed & (fit.neighbours > 0)
    difference = np.abs(fit.estimate - theirs)[cells].max()
    if not difference < 1e-10:
        sys.exit(f"{name} differs from nsquared by {difference} on a {outcome.shape} panel")
    sizes = f"{thresholds[0]} | {np.median(fit.neighbours):.0f}"
    times = f"{their_seconds:.1f} s | {seconds * 1e3:.1f} ms | {their_seconds / seconds:,.0f}"
    return f"| {name} | {sizes} | {times} | {difference:.0e} on {cells.sum():,} cells |"


def peer() -> None:
    random = np.random.default_rng(0)
    for _ in range(10):  # small panels with gaps: only the agreement matters
        shape = random.integers(8, 16, 2)
        outcome, observed = random.normal(size=shape), random.random(shape) < random.uniform(0.4, 0.8)
        for name, thresholds in {"user": (2.0,), "time": (2.0,), "dr": (2.0, 2.5)}.items():
            _compared(name, outcome, observed, thresholds)
    trial = latent_factor_trial(91, 450, epsilon=1)
    print("Filling a half-observed 91 × 450 panel, distances included\n")
    print("| Estimator | Threshold | Median neighbours | nsquared | Stepcue | Ratio | Largest difference |")
    print("|---" * 7 + "|")
    # 0.05 is about what tuning picks here; 0.07 takes in half of all participants and times.
    for name, thresholds in (("user", (0.05,)), ("time", (0.05,)), ("dr", (0.05, 0.05)), ("dr", (0.07, 0.07))):
        print(_compared(name, trial.outcome, trial.action == 0, thresholds), flush=True)


def _run(label: str, trial: Path, *options: str, cache: Path | None = None) -> None:
    line = [sys.executable, "-m", "stepcue", "counterfactuals", trial, "--out", trial.with_stem("out"), *options]
    environment = os.environ | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
    start = time.perf_counter()
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label}: the command failed")
    print(f"| {label} | {time.perf_counter() - start:.1f} s | {usage.ru_maxrss / 1e6:.2f} GB |", flush=True)


def _write(expression: str, path: Path) -> None:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    code = f"import offline; offline.write_trial(offline.{expression}, {str(path)!r})"
    subprocess.run([sys.executable, "-c", code], check=True, stderr=subprocess.DEVNULL)


def commands(participants: int, folder: Path) -> None:
    latent, sample = folder / "latent.csv", folder / "sample.csv"
    _write(f"latent_factor_trial({participants}, 450).table()", latent)
    _write(f"sample_trial(participants={participants}, days=90)", sample)
    print(
        f"\n| `stepcue counterfactuals`, {participants:,} × 450, CSV in and out | Time | Peak memory |\n|---|---|---|"
    )
    small = participants < 1000
    if small:
        _run("Latent factors, first run, compiling", latent, cache=folder)
    _run("Latent factors", latent, cache=folder if small else None)
    _run("Sample trial, `--study`", sample, "--study", STUDY)
    if small:
        _run("Sample trial, `--study --report`", sample, "--study", STUDY, "--report", str(folder / "report.html"))
    else:
        _run("Sample trial, `--method dr`", sample, "--method", "dr")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(parts: tuple[str, ...]) -> None:
    offline.counterfactuals(offline.sample_trial(participants=5, days=5), load_study())  # compile
    for part in parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            peer() if part == "peer" else commands(91 if part == "command" else 10_000, Path(folder))


if __name__ == "__main__":
    main()
