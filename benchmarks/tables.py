"""Reading, checking and fitting trial tables, beside pandas and statsmodels.

python -m benchmarks.tables
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

from offline import fit, read_trial, sample_trial, write_trial
from offline.reward.model import regression_rows
from policy import load_study


def print_table(title: str, table: pd.DataFrame, style: str) -> None:
    print(f"\n{title}\n\n| | {' | '.join(table.columns)} |\n|---|{'---:|' * table.shape[1]}")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join('' if np.isnan(value) else style.format(value) for value in row)} |")


def command_cost(*arguments: object) -> tuple[float, float]:
    """Seconds and peak gigabytes of one `stepcue` command."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "stepcue", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - began, usage.ru_maxrss / 2**20


def seconds(run, *arguments, **options) -> float:
    began = time.perf_counter()
    run(*arguments, **options)
    return time.perf_counter() - began


def compare(participants: int, days: int, path: Path) -> dict[str, tuple[float, float]]:
    study, trial = load_study(), sample_trial(participants=participants, days=days)
    trial["probability"] *= np.random.default_rng(0).uniform(0.2, 1.3, len(trial))  # as long as a sampler's

    def with_statsmodels():
        rows = regression_rows(trial, study)
        return sm.OLS(rows[:, -1], rows[:, :-1]).fit().summary()

    size = f"{len(trial):,} rows"
    return {
        f"Check and write CSV, {size}; pandas only writes": (
            seconds(write_trial, trial, path),
            seconds(trial.to_csv, path.with_stem("pandas"), index=False),
        ),
        f"Read and check CSV, {size}; pandas only reads, to the same precision": (
            seconds(read_trial, path, study),
            seconds(pd.read_csv, path, dtype={"participant": "str"}, float_precision="round_trip"),
        ),
        f"Check, fit and select terms, {size}; statsmodels only fits": (seconds(fit, trial), seconds(with_statsmodels)),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trial.csv")
        compare(5, 10, path)  # imports and compiles
        times = compare(37, 42, path) | compare(2000, 90, path)
    table = pd.DataFrame.from_dict(times, "index", columns=["Stepcue, s", "Baseline, s"])
    print_table("Trial tables", table.assign(Ratio=table.iloc[:, 1] / table.iloc[:, 0]), "{:.3g}")


if __name__ == "__main__":
    main()
