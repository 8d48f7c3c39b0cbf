"""From the public HeartSteps V1 files (Klasnja et al. 2019, CC BY 4.0) to a trial table."""

from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from offline.tables.cells import Cells, folded
from offline.tables.reading import read_cells
from offline.tables.trial import as_trial
from stepcue.errors import StepcueError
from stepcue.progress import progress

DAYS = 42
SD_ROWS = 7
# The protocol sent each kind of suggestion with probability 0.3, and nothing with 0.4.
PROBABILITY = {"any": 0.6, "walking": 3 / 7}
_NUMBERS = {
    "participant": "user.index",
    "decision": "decision.index",
    "decision_at_home": "decision.index.nogap",
    "slot": "sugg.select.slot",
    "available": "avail",
    "action": "send",
    "walking": "send.active",
    "outcome": "jbsteps30.zero",
    "steps_prev_30min": "jbsteps30pre.zero",
    "temperature": "dec.temperature",
}
_LOCATION = "dec.location.category"
_STEPS = {"participant": "user.index", "day": "study.day.nogap", "steps": "steps"}


def import_heartsteps(
    suggestions: str | Path,
    steps: str | Path | None = None,
    *,
    treatment: Literal["walking", "any"] = "walking",
    all_available: bool = False,
) -> pd.DataFrame:
    """Build a trial table from the files at github.com/klasnja/HeartStepsV1.

    Parameters
    ----------
    suggestions
        The public ``suggestions.csv``.
    steps
        The public ``jbsteps.csv``, or daily totals under its headers. Without it `steps_yesterday` is missing.
    treatment
        ``"any"`` sets any suggestion against none. ``"walking"`` leaves out the anti-sedentary suggestions.
    all_available
        Count unavailable points as controls, as Xia's thesis does. This biases the effect, and serves only to
        reproduce that thesis.

    Examples
    --------
    >>> trial = import_heartsteps("suggestions.csv", "jbsteps.csv", treatment="any")  # doctest: +SKIP
    """
    if treatment not in PROBABILITY:
        raise StepcueError(f"treatment is {treatment!r}; expected walking or any")
    with progress("Importing HeartSteps"):
        table = _decision_points(suggestions)
        table["steps_yesterday"] = _steps_yesterday(table, steps) if steps else np.nan
        table["steps_sd_7d"] = _steps_sd(table)
    if treatment == "walking":
        table = table[(table["action"] == 0) | (table["walking"] == 1)]
    if all_available:
        table["available"] = 1
    table["probability"] = PROBABILITY[treatment]
    inputs = ["location", "steps_prev_30min", "steps_yesterday", "steps_sd_7d", "temperature"]
    return as_trial(table[["participant", "day", "slot", "available", "probability", "action", "outcome", *inputs]])


def _read(path: str | Path, numbers: dict[str, str], *others: str) -> tuple[pd.DataFrame, Cells]:
    headers = [*numbers.values(), *others]
    cells = read_cells(path, headers)
    cells.require(headers, ". Expected a file of the HeartSteps V1 release")
    cells.adopt({header: header for header in headers})
    return pd.DataFrame({name: cells.numbers(header) for name, header in numbers.items()}), cells


def _decision_points(path: str | Path) -> pd.DataFrame:
    table, cells = _read(path, _NUMBERS, _LOCATION)
    codes, places = cells.categories(_LOCATION)
    table["location"] = np.array([p if p in ("home", "work") else "other" for p in map(folded, places)])[codes]
    at_home = table["decision_at_home"].notna()
    for name in ("participant", "decision", "slot", "available"):
        cells.refuse((at_home & table[name].isna()).to_numpy(), _NUMBERS[name], "a value")
    repeated = at_home & table.duplicated(["participant", "decision"])
    cells.refuse(repeated.to_numpy(), _NUMBERS["decision"], "each of a participant's decisions once")

    table = table[at_home].sort_values(["participant", "decision"])
    new_day = table.groupby("participant")["slot"].diff() <= 0
    table["day"] = new_day.groupby(table["participant"]).cumsum()
    table["action"] = table["action"].fillna(0)
    off_protocol = (table["action"] == 1) & ((table["available"] == 0) | table["walking"].isna())
    return table[(table["day"] < DAYS) & ~off_protocol]


def _steps_yesterday(table: pd.DataFrame, path: str | Path) -> pd.Series:
    totals = _read(path, _STEPS)[0].groupby(["participant", "day"])["steps"].sum()
    yesterday = pd.MultiIndex.from_arrays([table["participant"], table["day"] - 1.0])
    return totals.reindex(yesterday, fill_value=0).set_axis(table.index)


def _steps_sd(table: pd.DataFrame) -> pd.Series:
    """The SD of the steps in the hour around a slot, over that slot's last seven rows if they end yesterday."""
    slots = [table["participant"], table["slot"]]
    hour = table["steps_prev_30min"] + table["outcome"]
    earlier = np.column_stack([hour.groupby(slots).shift(back) for back in range(1, SD_ROWS + 1)])
    return pd.Series(earlier.std(axis=1, ddof=1), table.index).where(table["day"].groupby(slots).diff() == 1)
