"""Kernel thinning: how its MMD falls, and its speed beside goodpoints.

python -m benchmarks.thinning [rates] [estimate] [peer] [large]
"""

import argparse
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numba
import numpy as np
import pandas as pd
from scipy.stats import gmean

from offline.thinning import mmd, thin
from offline.thinning.discrepancy import discrepancies
from offline.thinning.kernels import Kernel
from offline.thinning.selection import standard_rows


def draw(count, dimensions, seed=0, modes=1):
    """Standard normal points, about `modes` centres on a circle of radius 4."""
    random = np.random.default_rng(seed)
    points = random.normal(size=(count, dimensions))
    if modes > 1:
        angles = 2 * np.pi * random.integers(modes, size=count) / modes
        points[:, :2] += 4 * np.c_[np.cos(angles), np.sin(angles)]
    return points


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def header(title, *names):
    print(f"\n### {title}\n")
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def rates():
    repeats = {64: 20, 256: 20, 1024: 10, 4096: 5, 16_384: 3}
    header(
        "Mean MMD of √n points, n = 64 to 16,384",
        *["Points", "d", "Slope", "Standard slope", "MMD at 16,384", "Standard MMD", "Standard / ours, least over n"],
    )
    for modes, dimensions in (1, 2), (1, 3), (1, 4), (4, 2), (8, 2), (6, 3), (8, 4), (1, 38), (1, 100):
        errors = np.zeros((len(repeats), 2))
        for i, (count, seeds) in enumerate(repeats.items()):
            for seed in range(seeds):
                points = draw(count, dimensions, seed, modes)
                rows = thin(points, seed=seed)
                samples = [points[rows], points[standard_rows(count, len(rows))]]
                errors[i] += discrepancies(points, samples, Kernel.for_points(points, "gaussian", None), exact=True)
            errors[i] /= seeds
        slopes = np.polyfit(np.log(list(repeats)), np.log(errors), 1)[0]
        row(
            f"Mixture of {modes}" if modes > 1 else "Gaussian",
            dimensions,
            *(f"{slope:.2f}" for slope in slopes),
            *(f"{error:.4f}" for error in errors[-1]),
            f"{(errors[:, 1] / errors[:, 0]).min():.1f}",
        )


def estimate():
    header("The estimated MMD of √n among 65,536 points", "Points", "d", "Kernel", "Exact", "Estimate", "Error")
    for name, points, kernel in [
        ("Mixture of 8", draw(65_536, 2, modes=8), "gaussian"),
        ("Gaussian", draw(65_536, 10), "matern"),
        ("Student's t, 2 df", np.random.default_rng(0).standard_t(2, (65_536, 4)), "gaussian"),
        ("Gaussian", draw(65_536, 38), "gaussian"),
    ]:
        rows = thin(points, kernel=kernel)
        exact, estimated = (mmd(points, rows, kernel=kernel, exact=exact) for exact in (True, False))
        row(name, points.shape[1], kernel, f"{exact:.6f}", f"{estimated:.6f}", f"{estimated / exact - 1:+.2%}")


def peer():
    from goodpoints.compress import compresspp_kt

    header(
        "Beside goodpoints' compresspp_kt (g = 4), which uses one thread",
        *["n", "d", "Seeds", "goodpoints, s", "Ours, s", "Speed-up", "On one thread", "Mean MMD, ours / theirs"],
    )
    speedups = []
    for count, seeds in (4096, 8), (16_384, 2), (65_536, 1):
        for dimensions in 4, 38, 100:
            points, bandwidth = draw(count, dimensions), np.sqrt(2 * dimensions)
            options = {"k_params": np.array([2 * bandwidth**2]), "g": 4}
            theirs = [timed(compresspp_kt, points, b"gaussian", **options, seed=seed) for seed in range(seeds)]
            ours = [timed(thin, points, bandwidth=bandwidth, seed=seed) for seed in range(max(seeds, 3))]
            with patch.object(numba.config, "NUMBA_NUM_THREADS", 1):
                alone = [timed(thin, points, bandwidth=bandwidth, seed=seed) for seed in range(seeds)]
            slow, fast, single = (np.median([seconds for _, seconds in runs]) for runs in (theirs, ours, alone))
            kernel = Kernel.for_points(points, "gaussian", bandwidth)
            errors = discrepancies(points, [points[rows] for rows, _ in theirs + ours], kernel, exact=True)
            speedups.append([slow / fast, slow / single])
            row(
                *[f"{count:,}", dimensions, seeds, f"{slow:.2f}", f"{fast:.3f}"],
                *(f"{speedup:.1f}×" for speedup in speedups[-1]),
                f"{np.mean(errors[seeds:]) / np.mean(errors[:seeds]):.2f}",
            )
    row("Geometric mean", *[""] * 4, *(f"{speedup:.1f}×" for speedup in gmean(speedups)), "")


def _thin_alone(count, dimensions, size):
    points = draw(count, dimensions)
    rows, seconds = timed(thin, points, size)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{len(set(rows)):,}", f"{seconds:.2f}", f"{peak:,.0f}", f"{points.nbytes / 2**20:,.0f}"


def large():
    header("Large inputs, each in a new process", "n", "d", "Size", "Seconds", "Peak MB", "Of which input")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as process:
        for case in (100_000, 100, None), (100_000, 38, None), (1_000_000, 38, None), (100_000, 38, 10_000):
            row(f"{case[0]:,}", case[1], *process.submit(_thin_alone, *case).result())
    header("The whole command, with both MMDs", "n", "d", "File", "Seconds", "Its report")
    with tempfile.TemporaryDirectory() as folder:
        for count, dimensions, name in (10_000, 10, "small.csv"), (1_000_000, 38, "large.parquet"):
            path, table = Path(folder, name), pd.DataFrame(draw(count, dimensions)).add_prefix("x")
            (table.to_csv if path.suffix == ".csv" else table.to_parquet)(path, index=False)
            command = [sys.executable, "-m", "stepcue", "thin", path, "--out", Path(folder, "kept.csv")]
            done, seconds = timed(subprocess.run, command, check=True, capture_output=True, text=True)
            row(f"{count:,}", dimensions, path.suffix[1:], f"{seconds:.1f}", done.stdout.splitlines()[0])


if __name__ == "__main__":
    studies = {study.__name__: study for study in (rates, estimate, peer, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    thin(draw(100, 2))  # compile
    for name in parser.parse_args().studies:
        studies[name]()
