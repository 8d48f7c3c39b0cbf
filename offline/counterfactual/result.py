"""What `counterfactuals` returns."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from offline.counterfactual.estimation import Estimates
from offline.counterfactual.logged import ACTIONS, Logged
from offline.counterfactual.neighbourhood import Neighbourhood, check_focus, thinned_neighbourhood
from offline.counterfactual.tuning import BASELINES, METHODS
from offline.results.result import Result
from stepcue.errors import StepcueError
from stepcue.progress import progress
from stepcue.tables import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Z = 1.959963984540054
BATCH_CELLS = 200_000
COLUMNS = (
    *(quantity + part for quantity in (*ACTIONS, "effect") for part in ("", "_low", "_high")),
    *("control_neighbours", "treated_neighbours", "no_neighbours", "available"),
)


@dataclass(frozen=True, repr=False)
class Counterfactuals(Result):
    """Mean outcomes under both actions for every participant and time.

    `cells` is the table and `matrix` any column of it as a participant × time array. `participants` has each one's
    average effect, and `errors` each method's held-out error.
    """

    title = "What did each suggestion do for each person?"

    logged: Logged
    estimates: Estimates
    automatic: bool
    seed: int
    focus_row: int | None = None
    neighbourhoods: dict[str, Neighbourhood] = field(default_factory=dict)

    @property
    def method(self) -> str:
        """The method behind the estimates: one of those in `errors`."""
        return self.estimates.method

    @property
    def participants(self) -> pd.DataFrame:
        """Each participant's mean effect over their randomized points; NaN without two outcomes under each action."""
        return self.estimates.participants

    @property
    def supports_individual_effects(self) -> bool:
        """Whether, on held-out cells, the estimated effects clearly beat one effect for everyone at all times."""
        return self.estimates.gain.low > 0

    @cached_property
    def errors(self) -> pd.DataFrame:
        """Each method's root mean squared error on the same held-out cells, under each action."""
        arms = dict(zip(ACTIONS, self.estimates.arms, strict=True))
        names = list(arms["control"].tuned)
        rmse = {f"{action}_rmse": [arm.tuned[name].error ** 0.5 for name in names] for action, arm in arms.items()}
        return pd.DataFrame({"method": names, **rmse})

    @cached_property
    def cells(self) -> pd.DataFrame:
        """One row for each participant and time."""
        return self._table(slice(None))

    def matrix(self, column: str, rows: slice = slice(None)) -> Any:
        """A column of `cells` as a participant × time array, for all participants or a slice of them."""
        if column not in COLUMNS:
            raise StepcueError(f"column is {column!r}; expected one of {', '.join(COLUMNS)}")
        control, treated = self.estimates.arms
        if column == "available":
            return self.logged.available[rows].astype(np.int8)
        if column == "no_neighbours":
            return ((control.neighbours[rows] == 0) | (treated.neighbours[rows] == 0)).astype(np.int8)
        quantity, _, part = column.partition("_")
        arm = treated if quantity == "treated" else control
        if part == "neighbours":
            return arm.neighbours[rows].copy()
        estimate, se = arm.estimate[rows], arm.se[rows]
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

    def focus(self, participant: object, trajectories: int = 0) -> Self:
        """The same result, with this participant's timeline in its report.

        With `trajectories`, their neighbourhood under each action is also thinned to that many representatives,
        which the report shows and `neighbourhoods` holds.
        """
        row = check_focus(self.logged, participant, trajectories)
        neighbourhoods = {
            ACTIONS[action]: thinned_neighbourhood(self.logged, action, arm.estimate, row, trajectories, self.seed)
            for action, arm in enumerate(self.estimates.arms)
            if trajectories
        }
        return replace(self, focus_row=row, neighbourhoods=neighbourhoods)

    @property
    def conclusion(self) -> str:
        source = f"{self.method} (chosen for the lowest held-out error)" if self.automatic else self.method
        if self.supports_individual_effects:
            return (
                f"The data support individual effects: on held-out cells, those estimated by {source} "
                "do clearly better than one effect for everyone at all times."
            )
        return (
            f"The data cannot support individual effects: on held-out cells, those estimated by {source} "
            "do not clearly beat one effect for everyone at all times, so differences between cells may be noise."
        )

    def notes(self) -> list[str]:
        errors = (
            self.errors.set_index("method").pow(2).dot([arm.tuned[self.method].cells for arm in self.estimates.arms])
        )
        baseline = errors[errors.index.isin(BASELINES)].idxmin()
        notes = []
        if self.method != baseline and errors[baseline]:
            change = np.sqrt(errors[self.method] / errors[baseline]) - 1
            side = "below" if change < 0 else "above"
            notes.append(f"Its held-out error is {abs(change):.1%} {side} that of the best plain baseline, {baseline}.")
        if share := self._share_without_neighbours():
            notes.append(f"{share:.1%} of cells have no neighbours under an action, and hold a plain mean for it.")
        if self.logged.context is None:
            notes.append("No context was used. A study file adds a regression on its features, which often helps most.")
        return [
            *notes,
            "The 95% intervals of the cells hold on average over cells, not for each one. Participants' averages are "
            "corrected by their own randomized outcomes, so they differ from the mean of their cells.",
        ]

    def tables(self) -> dict[str, pd.DataFrame]:
        settings = pd.DataFrame([{"action": action, **self._summary(index)} for index, action in enumerate(ACTIONS)])
        tables = {
            "Held-out error": self.errors.assign(used=np.where(self.errors["method"] == self.method, "yes", "")),
            f"Settings of {self.method}": settings,
            "Participants' average effects": self.participants,
        }
        if self.neighbourhoods:
            tables[f"Representatives of participant {self.focus_id}'s neighbourhood"] = self._representatives()
        return tables

    def to_dict(self) -> dict[str, Any]:
        numbers = {
            "method": self.method,
            "rows": self.logged.outcome.size,
            "supports_individual_effects": self.supports_individual_effects,
            "gain": asdict(self.estimates.gain),
            "share_without_neighbours": self._share_without_neighbours(),
            **{action: self._summary(index) for index, action in enumerate(ACTIONS)},
            "errors": self.errors.to_dict("records"),
            "participants": len(self.participants),
            "participant_effects": self.participants.to_dict("records"),
        }
        if self.neighbourhoods:
            numbers |= {"participant": self.focus_id, "representatives": self._representatives().to_dict("records")}
        return numbers

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from offline.counterfactual.plots import figures

        return figures(self)

    @property
    def focus_id(self) -> Any:
        """The participant whose timeline the report shows: by default, the one with the most outcomes."""
        row = self.participants["rows"].argmax() if self.focus_row is None else self.focus_row
        return self.logged.participants[row]

    def _table(self, rows: slice) -> pd.DataFrame:
        ids, times = self.logged.participants[rows], self.logged.times
        keys = {"participant": ids.repeat(len(times))} | {name: np.tile(times[name], len(ids)) for name in times}
        return pd.DataFrame(keys | {name: self.matrix(name, rows).ravel() for name in COLUMNS})

    def _summary(self, action: int) -> dict[str, Any]:
        arm = self.estimates.arms[action]
        setting = dict(zip(METHODS[self.method].estimator.parameters, arm.tuned[self.method].setting, strict=True))
        return {**setting, "noise_sd": arm.noise_sd, "held_out_cells": arm.tuned[self.method].cells}

    def _share_without_neighbours(self) -> float:
        return float(self.matrix("no_neighbours").mean())

    def _representatives(self) -> pd.DataFrame:
        return pd.DataFrame(
            [
                (action, one, near.distance[one], near.neighbours.loc[one].mean(), len(near.neighbours))
                for action, near in self.neighbourhoods.items()
                for one in near.representatives
            ],
            columns=["action", "participant", "distance", "mean_outcome", "neighbours"],
        )
