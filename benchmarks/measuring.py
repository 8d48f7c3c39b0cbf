"""What the benchmarks share: timing a call or a command, printing a table, and holding a figure to its target."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

DATA_VARIABLE = "STEPCUE_BENCHMARK_DATA"
RELEASE_COMMIT = "36dd881"  # version 0.1.0
# A process's peak memory starts from its parent's, so a small one stands between the benchmark and the command.
_LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(status, time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
missed: list[str] = []


class NoData(Exception):
    """The benchmark needs the HeartSteps V1 tables."""


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def cells(self) -> dict[str, str]:
        return {"Seconds": f"{self.seconds:.1f}", "Peak MB": f"{self.megabytes:,.0f}"}


def run(name: str) -> list[str]:
    """Run the benchmark `module.function`, and give the targets that it missed."""
    module, _, function = name.rpartition(".")
    try:
        getattr(import_module(f"benchmarks.{module}"), function)()
    except NoData:
        print("\nLeft out, since it needs --data.")
    except Exception:
        traceback.print_exc()
        missed.append(f"{name}, which broke off")
    return missed


def real_trial(name: str) -> Path:
    if DATA_VARIABLE not in os.environ:
        raise NoData
    return Path(os.environ[DATA_VARIABLE], name)


@cache
def release() -> dict[str, str]:
    """The variables under which a Python started with -P imports the last release, taken from git, and not this tree.

    For example `command_cost("audit", **release())`, or `Server(url, folder, environment=release())`. Its kernels are
    compiled at their first use, so run it once before timing it.
    """
    folder = tempfile.mkdtemp(prefix="stepcue-release-")
    atexit.register(shutil.rmtree, folder)
    archive = subprocess.check_output(["git", "archive", RELEASE_COMMIT], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return {"PYTHONPATH": folder}


def release_python(script: str, *arguments: Any) -> str:
    """Run Python source against the last release, whose `benchmarks` and `tests` it may import. Gives its output."""
    command = [sys.executable, "-P", "-c", script, *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | release(), text=True)


def expect(met: bool, target: str) -> None:
    """A missed target fails the run, once the rest has been measured."""
    if not met:
        missed.append(target)


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - began


def best_seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    return min(timed(work)[1] for _ in range(repeats))


def command_cost(*arguments: Any, check: bool = True, **environment: Any) -> Cost:
    """Run `stepcue` with these further variables, and give its wall time and peak memory."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, "-P", "-m", "stepcue", *map(str, arguments)]
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    status, *cost = map(float, done.stdout.split())
    if status and check:
        raise RuntimeError(f"stepcue {arguments} failed: {done.stderr}")
    return Cost(*cost)


def show(title: str, rows: Any) -> None:
    table = pd.DataFrame(rows).fillna("")
    print(f"\n{title}\n\n| {' | '.join(map(str, table.columns))} |\n|{'---|' * len(table.columns)}")
    for row in table.itertuples(index=False):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
