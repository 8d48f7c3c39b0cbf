"""What the benchmarks share: timing a call or a command, and printing a table."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click
import pandas as pd

data_option = click.option(
    "--data",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with any.csv, walking.csv and thesis.csv, as `stepcue import-heartsteps` writes them.",
)


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def best_seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def command_cost(*arguments: Any, check: bool = True, **options: Any) -> Cost:
    """Run `stepcue`, and give its wall time and peak memory."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "stepcue", *map(str, arguments)]
    with subprocess.Popen(command, **{"stdout": subprocess.DEVNULL} | options) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status and check:
        raise RuntimeError(f"{' '.join(command)} failed")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def show(title: str, rows: Any) -> None:
    table = pd.DataFrame(rows)
    print(f"\n{title}\n\n| {' | '.join(table.columns)} |\n|{'---|' * len(table.columns)}")
    for row in table.itertuples(index=False):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
