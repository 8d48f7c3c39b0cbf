"""Thinning a table, and how well that went beside standard thinning."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from offline.results import Result, Section, Table
from offline.results.content import Plots
from offline.results.numbers import number
from offline.thinning.discrepancy import discrepancies, is_estimated
from offline.thinning.draws import Draws, listed
from offline.thinning.kernels import Kernel
from offline.thinning.points import Rows, as_points
from offline.thinning.selection import choose, standard_rows
from stepcue.output import counted
lazy from offline.thinning.plots import kept_points

MAX_PAIRS = 5 * 10**9  # points × size; past this, even an estimate of the MMD takes minutes
FOLDED_PAST = 20  # columns
UNEVEN = 10  # the ratio of two columns' SDs at which the narrower one hardly counts


@dataclass(repr=False)
class Thinning(Result):
    """The rows chosen from a table. The MMDs are NaN where they were too costly to measure."""

    title = "Kernel thinning"

    draws: Draws
    rows: Rows
    kernel: Kernel
    standardized: bool
    mmd: float
    standard_mmd: float
    estimated: bool
    columns: pd.DataFrame

    @property
    def conclusion(self) -> str:
        kept = f"Kept {len(self.rows):,} of {len(self.draws.table):,} points"
        if math.isnan(self.mmd):
            return f"{kept}; that is too many to measure the MMD unless asked, with --exact-mmd."
        about = "about " * self.estimated
        ours, standard = (f"{about}{number(mmd)}" for mmd in (self.mmd, self.standard_mmd))
        return f"{kept}, with an MMD of {ours}; standard thinning gives {standard}."

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": len(self.draws.table),
            "size": len(self.rows),
            "mmd": self.mmd,
            "standard_mmd": self.standard_mmd,
            "mmd_estimated": self.estimated,
            "kernel": self.kernel.name,
            "bandwidth": self.kernel.bandwidth,
            "standardized": self.standardized,
            "columns": self.columns.to_dict("records"),
            "left_out": self.draws.left_out,
            "warm_up": self.draws.warm_up,
            "indices": self.rows + self.draws.warm_up,
        }

    def sections(self) -> Iterator[Section]:
        methods = {"method": ["Kernel thinning", "Standard thinning"], "mmd": [self.mmd, self.standard_mmd]}
        compared = pd.DataFrame(methods).assign(rows=len(self.draws.table), size=len(self.rows))
        headers = {"method": "Method", "rows": "Points", "size": "Kept", "mmd": "MMD" + " (estimated)" * self.estimated}
        table = Table("How well the points kept stand for all", compared[list(headers)], headers, {"mmd": number})
        yield Section("The points kept", tables=[table], plots=self._plots)
        headers = {"column": "Column", "mean": "Mean", "kept_mean": "Mean kept", "sd": "SD", "kept_sd": "SD kept"}
        table = Table("Each column, over all points and over those kept", self.columns, headers)
        yield Section("The columns", tables=[table], folded=len(self.columns) > FOLDED_PAST)

    @property
    def methods(self) -> str:
        warm_up = f", after {self.draws.warm_up:,} of warm-up," * bool(self.draws.warm_up)
        return (
            f"Of {len(self.draws.table):,} points{warm_up} in {counted(len(self.columns), 'dimension')}, "
            f"{len(self.rows):,} were chosen by kernel thinning, with the {self.kernel.name} kernel and a bandwidth of "
            f"{self.kernel.bandwidth:.4g}{' on standardized columns' * self.standardized}."
        )

    def glosses(self) -> dict[str, str]:
        return {
            "Bandwidth": "The distance within which the kernel counts two points as alike.",
            "Kernel thinning": "Choosing a few points whose distribution is as near as can be to that of them all.",
            "MMD": "Maximum mean discrepancy: how far the points kept are from standing for all. Lower is better.",
            "SD": "Standard deviation: the typical distance of a column's values from their mean.",
            "Standard thinning": "Keeping points at even steps through the table, such as every tenth.",
        }

    def notes(self) -> list[str]:
        same = f"the same kernel ({self.kernel.name}) and bandwidth ({self.kernel.bandwidth:.4g})"
        notes = [f"These MMDs can be compared only with others under {same}."]
        if self.draws.warm_up:
            notes.append(f"Left out: the first {counted(self.draws.warm_up, 'row')}, which Stan drew while warming up.")
        if self.draws.left_out:
            notes.append(f"Written out but not compared: {listed(self.draws.left_out)}.")
        sd = self.columns.set_index("column")["sd"].loc[lambda sd: sd > 0]
        if not self.standardized and sd.max() > UNEVEN * sd.min():
            notes.append(
                f"{sd.idxmax()} varies {sd.max() / sd.min():,.0f} times as much as {sd.idxmin()}, and so counts for "
                "far more. --standardize gives the columns equal say."
            )
        return notes

    def _plots(self) -> Plots:
        return kept_points(self.draws.table[self.draws.compared], self.rows)


def thin_draws(
    draws: Draws,
    size: int | None,
    *,
    kernel: str,
    bandwidth: float | None,
    standardize: bool,
    exact_mmd: bool,
    seed: int,
) -> Thinning:
    points = as_points(draws.table[draws.compared].astype(float))
    # The rounding of a mean would give a constant column a tiny SD.
    mean, sd = points.mean(axis=0), np.array([column.std() if np.ptp(column) else 0.0 for column in points.T])
    scaled = (points - mean) / np.where(sd > 0, sd, 1) if standardize else points
    fitted = Kernel.for_points(scaled, kernel, bandwidth)
    rows = choose(scaled, size, fitted, seed)
    kept, standard = math.nan, math.nan
    if exact_mmd or len(points) * len(rows) <= MAX_PAIRS:
        samples = [scaled[rows], scaled[standard_rows(len(points), len(rows))]]
        kept, standard = discrepancies(scaled, samples, fitted, exact_mmd)
    estimated = not exact_mmd and is_estimated(len(points), len(rows))
    columns = pd.DataFrame(
        {
            "column": draws.compared,
            "mean": mean,
            "kept_mean": points[rows].mean(axis=0),
            "sd": sd,
            "kept_sd": points[rows].std(axis=0) * (sd > 0),
        }
    )
    return Thinning(draws, rows, fitted, standardize, kept, standard, estimated, columns)
