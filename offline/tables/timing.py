"""Each row's day and slot, from whatever the table says about time."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.tables.cells import Cells
from offline.tables.dates import Days, read_clock, read_dates
from stepcue.errors import StepcueError

Integers = NDArray[np.int64]

MAX_DAY = 36_500
MAX_SLOT = 1440
MAX_GAP = 3650  # days; a row further than this from all the others is a mistake
_ROWS = "the order of the rows"


@dataclass
class Timing:
    """Reads the days and slots of `cells`.

    `person` numbers each row's participant, and `series` its participant and component together. `slots` is the
    study's number of slots, for all rows or for each, or None. Afterwards `dates` has the dates that the days were
    counted from, if any, and `counted` says which of day and slot nothing but the order of the rows gave.
    """

    cells: Cells
    person: Integers
    series: Integers
    slots: Any
    dates: Days | None = None
    counted: list[str] = field(default_factory=list)

    def read(self, first_day: int | None) -> tuple[Integers, Integers]:
        """`first_day` is the table's own number for the first day. If it is None, 0 and 1 are told apart."""
        day = self._days(first_day)
        if "slot" not in self.cells.frame:
            return self._grid() if day is None else (day, self._slots_in_order(day))
        slot = self._slots()
        return self._days_from_slots(slot) if day is None else day, slot

    def _days(self, first_day: int | None) -> Integers | None:
        cells = self.cells
        if "day" in cells.frame and cells.frame["day"].dtype.kind == "m":  # one date less another
            cells.frame["day"] = cells.frame["day"].dt.days
        for name in filter(cells.frame.__contains__, ("day", "date", "decision_point")):
            if not first_day and (dates := read_dates(cells, name)) is not None:
                self.dates, calendar = dates, np.floor(dates).astype(np.int64)
                self._refuse_strays(calendar, name)
                cells.notes.append(f"Day 0 is each participant's first date in the column {self._header(name)}.")
                return np.asarray(calendar - pd.Series(calendar).groupby(self.person).transform("min"))
            if name != "decision_point":
                return self._numbered_days(name, first_day)
        return None

    def _numbered_days(self, name: str, first_day: int | None) -> Integers:
        start = first_day or 0
        day = self.cells.whole_numbers(name, start, start + MAX_DAY)
        self._refuse_strays(day, name)
        if first_day is None and (earliest := day.min()) == 1:
            start = 1
            self.cells.notes.append(
                f"The column {self._header(name)} starts at 1, which was taken for day 0, the first of the study. "
                "If the table only lacks day 0, give --first-day 0."
            )
        elif first_day is None and earliest > 1:
            self.cells.notes.append(
                f"The column {self._header(name)} starts at {earliest:,}, so day 0 lies before the table. "
                f"If {earliest:,} is the first day of the study, give --first-day {earliest}."
            )
        return day - start if start else day

    def _refuse_strays(self, day: Integers, name: str) -> None:
        if np.ptp(day) > MAX_GAP:
            distinct = np.unique(day)
            if np.diff(distinct).max() > MAX_GAP:
                later = day > distinct[np.diff(distinct).argmax()]
                stray = later if later.mean() <= 0.5 else ~later
                self.cells.refuse(stray, name, "one within ten years of the others; are dates and day numbers mixed?")

    def _slots(self) -> Integers:
        cells, most = self.cells, MAX_SLOT if self.slots is None else self.slots
        if cells.frame["slot"].dtype != np.int64:
            cells.frame["slot"] = cells.numbers("slot")
        slot = cells.frame["slot"].to_numpy()
        if slot.min() == 0 and (slot < most).all():
            cells.notes.append(f"The column {self._header('slot')} starts at 0, which was taken for slot 1.")
            return cells.whole_numbers("slot", 0, most) + 1
        return cells.whole_numbers("slot", 1, most)

    def _slots_in_order(self, day: Integers) -> Integers:
        days = self.series * (day.max() + 1) + day
        order, source = self._order(days)
        slot = _ranks(days, order) + 1
        most = np.broadcast_to(MAX_SLOT if self.slots is None else self.slots, len(slot))
        for row in np.flatnonzero(slot > most)[:1]:
            self.cells.fail(
                row,
                f"this is row {slot[row]:,} of its participant's day {day[row]}, and a day has at most {most[row]:,}; "
                "remove repeated rows, or name the slots' column with --column slot=HEADER",
            )
        if slot.max() > 1:
            self.cells.notes.append(f"There is no column slot, so each day's rows were numbered by {source}.")
        if (
            self.slots is None or (slot == most).sum() < (slot == 1).sum()
        ):  # a day that lacks a row may be numbered wrong
            self.counted.append("slot")
        return slot

    def _days_from_slots(self, slot: Integers) -> Integers:
        order, source = self._order(self.series)
        in_time = np.lexsort((order, self.series))
        begins = np.r_[False, (np.diff(slot[in_time]) <= 0) & (np.diff(self.series[in_time]) == 0)]
        day = np.empty_like(slot)
        day[in_time] = pd.Series(begins).groupby(self.series[in_time]).cumsum()
        self.cells.notes.append(f"There is no column day, so one begins wherever the slots start again, by {source}.")
        return self._within_limit(day)

    def _grid(self) -> tuple[Integers, Integers]:
        order, source = self._order(self.series)
        numbered = source != _ROWS and order.min() >= 0 and (order == np.rint(order)).all()
        point = (order - min(order.min(), 1)).astype(np.int64) if numbered else _ranks(self.series, order)
        day, slot = np.divmod(point, 1 if self.slots is None else self.slots)
        days = "as a day of its own" if slot.max() == 0 else "in the study's slots"
        self.cells.notes.append(f"There is no column day, so decision points were counted by {source}, each {days}.")
        if not numbered or self.slots is None:
            self.counted += ["day", "slot"]
        return self._within_limit(day), slot + 1

    def _order(self, groups: Integers) -> tuple[NDArray[Any], str]:
        """What puts the rows of each group in order of time, and its name."""
        cells = self.cells
        for name in filter(cells.frame.__contains__, ("decision_point", "day" if "day" in cells.frame else "date")):
            order = self._decision_points() if name == "decision_point" else self.dates
            if order is not None:
                repeated = pd.DataFrame({"group": groups, "order": order}).duplicated().to_numpy()
                # Where most repeat, it is something else, such as an hour or a plain date.
                if repeated.sum() <= 0.5 * (len(groups) - len(np.unique(groups))):
                    cells.refuse(repeated, name, "each of a participant's decision points once")
                    return order, f"the column {self._header(name)}"
        return np.arange(len(groups)), _ROWS

    def _decision_points(self) -> NDArray[Any] | None:
        cells, name = self.cells, "decision_point"
        if (moments := read_dates(cells, name)) is not None or (moments := read_clock(cells, name)) is not None:
            return moments
        values = pd.Series(cells.guessed(name))
        if not pd.api.types.is_numeric_dtype(values.dtype):
            return None
        cells.refuse(values.isna().to_numpy(), name, "the number of the decision point")
        return cells.numbers(name)

    def _within_limit(self, day: Integers) -> Integers:
        if day.max() > MAX_DAY:
            raise StepcueError(f"{self.cells.source} has no column day, and its rows count up to over {MAX_DAY:,} days")
        return day

    def _header(self, name: str) -> str:
        return self.cells.headers.get(name, name)


def _ranks(groups: Integers, order: NDArray[Any]) -> Integers:
    """Each row's place in its group, from 0."""
    in_time = np.lexsort((order, groups))
    ranks = np.empty_like(groups)
    ranks[in_time] = np.arange(len(groups)) - np.searchsorted(groups[in_time], groups[in_time])
    return ranks
