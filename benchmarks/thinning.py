"""Kernel thinning: how its MMD falls, and its speed beside goodpoints."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numba
import numpy as np
import pandas as pd
from goodpoints.compress import compresspp_kt
from scipy.stats import gmean

from benchmarks.measuring import command_cost, expect, show, timed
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


def rates():
    repeats, table = {64: 20, 256: 20, 1024: 10, 4096: 5, 16_384: 3}, []
    for modes, dimensions in (1, 2), (1, 3), (1, 4), (4, 2), (8, 2), (6, 3), (8, 4), (1, 38), (1, 100):
        errors = np.zeros((len(repeats), 2))
        for i, (count, seeds) in enumerate(repeats.items()):
            for seed in range(seeds):
                points = draw(count, dimensions, seed, modes)
                rows = thin(points, seed=seed)
                samples = [points[rows], points[standard_rows(count, len(rows))]]
                errors[i] += discrepancies(points, samples, Kernel.for_points(points, "gaussian", None), exact=True)
            errors[i] /= seeds
        ours, standard = np.polyfit(np.log(list(repeats)), np.log(errors), 1)[0]
        expect((errors[:, 0] < errors[:, 1]).all() and (dimensions > 4 or ours < -0.4), f"the MMD in {dimensions}-d")
        table.append(
            {
                "Points": f"Mixture of {modes}" if modes > 1 else "Gaussian",
                "d": dimensions,
                "Slope": f"{ours:.2f}",
                "Standard slope": f"{standard:.2f}",
                "MMD at 16,384": f"{errors[-1, 0]:.4f}",
                "Standard MMD": f"{errors[-1, 1]:.4f}",
            }
        )
    show("Mean MMD of √n points, n = 64 to 16,384", table)


def estimate():
    table = []
    for name, points, kernel in [
        ("Mixture of 8", draw(65_536, 2, modes=8), "gaussian"),
        ("Gaussian", draw(65_536, 10), "matern"),
        ("Student's t, 2 df", np.random.default_rng(0).standard_t(2, (65_536, 4)), "gaussian"),
        ("Gaussian", draw(65_536, 38), "gaussian"),
    ]:
        rows = thin(points, kernel=kernel)
        exact, estimated = (mmd(points, rows, kernel=kernel, exact=exact) for exact in (True, False))
        errors = {"Exact": f"{exact:.6f}", "Error of the estimate": f"{estimated / exact - 1:+.2%}"}
        table.append({"Points": name, "d": points.shape[1], "Kernel": kernel, **errors})
    show("The estimated MMD of √n among 65,536 points", table)


def peer():
    speedups, table = [], []
    thin(draw(4096, 2))  # compiles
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
            error = np.mean(errors[seeds:]) / np.mean(errors[:seeds])
            expect(error <= 1.05 and slow >= 2 * fast, f"beside goodpoints at n = {count}, d = {dimensions}")
            speedups.append([slow / fast, slow / single])
            table.append(
                {"n": f"{count:,}", "d": str(dimensions), "goodpoints, s": f"{slow:.2f}", "Stepcue, s": f"{fast:.3f}"}
                | _ratios(*speedups[-1])
                | {"MMD, ours / theirs": f"{error:.2f}"}
            )
    expect(gmean(speedups)[0] >= 5, "5 times as fast as goodpoints")
    show("Beside goodpoints' compresspp_kt (g = 4)", [*table, {"n": "Geometric mean", **_ratios(*gmean(speedups))}])


def _ratios(threaded, single):
    return {"Ratio": f"{threaded:.0f}", "On one thread": f"{single:.0f}"}


def large():
    table = []
    with tempfile.TemporaryDirectory() as folder:
        path, kept = Path(folder, "points.parquet"), Path(folder, "kept.csv")
        for count, dimensions in (10_000, 10), (100_000, 100), (1_000_000, 38):
            points = draw(count, dimensions)
            pd.DataFrame(points).add_prefix("x").to_parquet(path)
            seconds, cost = timed(thin, points)[1], command_cost("thin", path, "--out", kept)
            expect(count > 100_000 or (cost.seconds < 10 and cost.megabytes < 1000), f"thinning {count} points")
            table.append({"n": f"{count:,}", "d": dimensions, "`offline.thin`, s": f"{seconds:.2f}", **cost.cells()})
    show("The function, and then the whole command on Parquet with both MMDs", table)
