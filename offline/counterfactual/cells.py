"""Every cell's estimates, as matrices and as a table."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from offline.counterfactual.estimation import Estimates
from offline.counterfactual.logged import ACTIONS, Logged
from stepcue.errors import StepcueError
from stepcue.progress import progress
from stepcue.tables import write_table

Z = 1.959963984540054
BATCH_CELLS = 200_000
COLUMNS = (
    *(quantity + part for quantity in (*ACTIONS, "effect") for part in ("", "_low", "_high")),
    *("control_neighbours", "treated_neighbours", "no_neighbours", "available"),
)


@dataclass(frozen=True, repr=False)
class CellEstimates:
    """`cells` is the table and `matrix` any column of it as a participant × time array."""

    logged: Logged
    estimates: Estimates

    @property
    def method(self) -> str:
        """The method behind the estimates: one of those in `errors`."""
        return self.estimates.method

    @property
    def participants(self) -> pd.DataFrame:
        """Each participant's mean effect over their randomized points; NaN without two outcomes under each action."""
        return self.estimates.participants

    @cached_property
    def errors(self) -> pd.DataFrame:
        """Each method's root mean squared error on the same held-out cells, under each action."""
        actions = dict(zip(ACTIONS, self.estimates.actions, strict=True))
        names = list(actions["control"].tuned)
        rmse = {
            f"{action}_rmse": [under.tuned[name].error ** 0.5 for name in names] for action, under in actions.items()
        }
        return pd.DataFrame({"method": names, **rmse})

    @cached_property
    def cells(self) -> pd.DataFrame:
        """One row for each participant and time."""
        return self._table(slice(None))

    def matrix(self, column: str, rows: slice = slice(None)) -> Any:
        """A column of `cells` as a participant × time array, for all participants or a slice of them."""
        if column not in COLUMNS:
            raise StepcueError(f"column is {column!r}; expected one of {', '.join(COLUMNS)}")
        control, treated = self.estimates.actions
        if column == "available":
            return self.logged.available[rows].astype(np.int8)
        if column == "no_neighbours":
            return ((control.neighbours[rows] == 0) | (treated.neighbours[rows] == 0)).astype(np.int8)
        quantity, _, part = column.partition("_")
        under = treated if quantity == "treated" else control
        if part == "neighbours":
            return under.neighbours[rows].copy()
        estimate, se = under.estimate[rows], under.se[rows]
        if quantity == "effect":
            estimate, se = treated.estimate[rows] - estimate, np.sqrt(se**2 + treated.se[rows] ** 2)
        return estimate + {"": 0, "low": -Z, "high": Z}[part] * se

    def write(self, path: str | Path) -> int:
        """Write `cells` as CSV, TSV, Parquet or xlsx, without holding it in memory. Returns the number of rows."""
        size, step = len(self.participants), max(BATCH_CELLS // len(self.logged.times), 1)
        schema = pa.Schema.from_pandas(self._table(slice(1)), preserve_index=False)
        with progress(f"Writing {path}", size) as advance:

            def batches() -> Iterator[pa.RecordBatch]:
                for start in range(0, size, step):
                    yield from pa.Table.from_pandas(self._table(slice(start, start + step)), schema).to_batches()
                    advance(step)

            return write_table(path, schema, batches())

    def _table(self, rows: slice) -> pd.DataFrame:
        ids, times = self.logged.participants[rows], self.logged.times
        keys = {"participant": ids.repeat(len(times))} | {name: np.tile(times[name], len(ids)) for name in times}
        return pd.DataFrame(keys | {name: self.matrix(name, rows).ravel() for name in COLUMNS})
