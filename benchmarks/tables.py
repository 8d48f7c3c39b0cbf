"""Reading, checking and fitting trial tables, beside pandas and statsmodels."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm

from benchmarks.measuring import best_seconds, show
from offline import fit, read_trial, sample_trial, write_trial
from offline.reward.model import Regression
from policy import load_study


def _compare(participants: int, days: int, path: Path) -> list[dict[str, Any]]:
    study, trial = load_study(), sample_trial(participants=participants, days=days)
    trial["probability"] *= np.random.default_rng(0).uniform(0.2, 1.3, len(trial))  # as long as a sampler's

    def with_statsmodels() -> Any:
        rows = Regression(trial, study)
        return sm.WLS(rows.rewards, rows.design(slice(None)), rows.weights).fit().summary()

    jobs = {
        "Check and write CSV; pandas only writes": (
            lambda: write_trial(trial, path),
            lambda: trial.to_csv(path.with_stem("pandas"), index=False),
        ),
        "Read and check CSV; pandas only reads, to the same precision": (
            lambda: read_trial(path, study),
            lambda: pd.read_csv(path, dtype={"participant": "str"}, float_precision="round_trip"),
        ),
        "Check, fit and select terms; statsmodels only fits": (lambda: fit(trial), with_statsmodels),
    }
    rows = []
    for job, pair in jobs.items():
        ours, theirs = map(best_seconds, pair)
        seconds = {"Stepcue, s": f"{ours:.3f}", "Baseline, s": f"{theirs:.3f}", "Ratio": f"{theirs / ours:.1f}"}
        rows.append({"Job": job, "Rows": f"{len(trial):,}", **seconds})
    return rows


def beside_pandas() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trial.csv")
        show("Trial tables", _compare(37, 42, path) + _compare(2000, 90, path))
