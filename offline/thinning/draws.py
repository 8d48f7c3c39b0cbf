"""Reading a table of samples, and telling the columns that describe a sample from those that only label it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from offline.tables.cells import header_key
from offline.tables.reading import read_cells
from offline.thinning.stan import warm_up_rows
from stepcue.errors import StepcueError
from stepcue.progress import progress

BOOKKEEPING = {"chain", "draw", "iter", "iteration"}  # as posterior, ArviZ and coda write them; Stan's end in __
NUMBER_LIKE = r"[-+−($€£]*[.,]?\d[\d.,' ]*([eE][-+]?\d+)?[-)%]?"
SHORTEST_COUNTER = 20  # rows; in a shorter table 1, 2, 3, … may well be data


@dataclass(frozen=True)
class Draws:
    table: pd.DataFrame
    compared: list[str]
    left_out: dict[str, str]  # column -> why
    warm_up: int = 0  # the rows of the file above `table`


def read_draws(path: str | Path, only: Sequence[str] = (), ignore: Sequence[str] = ()) -> Draws:
    """Read a table, to be compared on the columns in `only`, or else on those that hold the samples' values.

    Columns without a header, such as R's row names, are left out, and so is a warm-up that Stan has saved.
    """
    with progress(f"Reading {path}"):
        cells = read_cells(path)
        cells.require([*cells.frame.columns[cells.frame.columns.duplicated()], *only, *ignore])
        warm_up = warm_up_rows(path) if Path(path).suffix.lower() in (".csv", ".tsv", ".txt") else 0
        if warm_up >= len(cells.frame):
            raise StepcueError(f"{path} has only warm-up draws; has the sampler finished?")
        cells = cells.take(np.arange(warm_up, len(cells.frame))) if warm_up else cells
        wanted, ignored = ({cells.find(name) for name in names} for names in (only, ignore))
        table = pd.DataFrame(
            {name: cells.guessed(name) if cells.is_calculated(name) else np.nan for name in cells.frame},
            cells.frame.index,
            copy=False,
        )

    def reason(name: str) -> str | None:
        if name in ignored or (only and name not in wanted):
            return "as asked"
        return None if only or not cells.is_calculated(name) else _label(table[name])

    reasons = {name: reason(name) for name in table}
    if all(reasons.values()):  # 1, 2, 3, … is data after all where there is nothing else
        reasons = {name: None if reason == "row numbers" else reason for name, reason in reasons.items()}
    compared = [name for name, reason in reasons.items() if not reason]
    left_out = {name: reason for name, reason in reasons.items() if reason}
    if not compared:
        raise StepcueError(f"{path} has no column of numbers to compare; left out: {listed(left_out)}")
    for name in compared:
        if not pd.api.types.is_numeric_dtype(table[name]) or not np.isfinite(table[name]).all():
            table[name] = cells.numbers(name)
            cells.refuse(table[name].isna().to_numpy(), name, "a number; remove the row, or --ignore the column")
    return Draws(table, compared, left_out, warm_up)


def _label(column: pd.Series) -> str | None:
    """Why a column holds no values of the samples, if it does not. One mistyped cell does not make it text."""
    name = str(column.name)
    if column.isna().all():
        return "empty"
    if header_key(name) in BOOKKEEPING or name.endswith("__"):
        return "bookkeeping"
    if pd.api.types.is_datetime64_any_dtype(column):
        return "dates"
    if pd.api.types.is_numeric_dtype(column):
        return "row numbers" if len(column) >= SHORTEST_COUNTER and column.diff().iloc[1:].eq(1).all() else None
    start = column.dropna().iloc[:1000].astype("str")
    is_code = start.str.fullmatch(r"0\d+").any()
    return "text" if is_code or start.str.fullmatch(NUMBER_LIKE).mean() < 0.5 else None


def listed(left_out: dict[str, str]) -> str:
    groups = {reason: [name for name in left_out if left_out[name] == reason] for reason in left_out.values()}
    return "; ".join(f"{', '.join(names)} ({reason})" for reason, names in groups.items())
