"""What a decision knows of the past: histories, dosage, the budget spent and the cap.

All of it is worked out from a *log*: an array with a row for each of a participant's decision points, in any order
and of every component. Its columns are COMPONENT (an index), DAY, SLOT, ACTION, PROBABILITY (that anything is sent),
OUTCOME (NaN if missing), and then the inputs that a history follows.

A history is laid out on the grid of the deciding component as a value and a count of known values at each point. The
replay keeps such a grid as it goes, and calls the same `own_time`, `fold`, `window_value` and `summary`.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from policy.algorithm import Floats, Integers, Settings
from policy.allocation import is_capped
from policy.compiling import compiled, inlined
from policy.lanes import Column, Value, where
from policy.study import History, Study

COMPONENT, DAY, SLOT, ACTION, PROBABILITY, OUTCOME, INPUTS = range(7)
# The columns of a history's recipe. WINDOW is 0 if it has none. From COUNTED on, 1 marks each component that counts.
OF, IS_MEAN, DECAY, WINDOW, REACH, COUNTED = range(6)
_NEGLIGIBLE = 1e-17  # a weight that is lost in rounding beside that of the latest point


class Memory:
    """Which parts of a participant's log a study's decisions can use."""

    def __init__(self, study: Study) -> None:
        followed = {history.of for history in study.history.values()}
        self.inputs = [name for name in study.inputs if name in followed]
        self.follows_outcomes = "outcome" in followed
        self.width = INPUTS + len(self.inputs)
        self.slots = np.array([keys.slots_per_day for keys in study.components.values()], dtype=np.int64)
        self._study = study
        self._missing = [{None, *study.inputs[name].missing} for name in self.inputs]

        # How many days before a decision's own a send can matter, and how many any other point can. -1 is never.
        sends = others = -1.0
        for keys in study.components.values():
            policy, slots = keys.policy, keys.slots_per_day
            if policy.dosage:
                sends = max(sends, np.ceil(policy.dosage.window / slots))
            if policy.cap:
                sends = max(sends, np.ceil(policy.cap.gap / slots))
            if policy.allocation.rule == "budget":
                others = max(others, 0)
            for history in study.history.values():
                days = np.ceil(_reach(history) / slots)
                sends, others = (max(sends, days), others) if history.of == "sent" else (sends, max(others, days))
        self._send_days, self._other_days = float(max(sends, others)), float(others)
        self.days = None if math.isinf(self._send_days) else max(int(self._send_days), 0)

    def point(
        self,
        component: int,
        day: int,
        slot: int,
        action: int,
        probability: float,
        outcome: float | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> list[float]:
        """A row of the log."""
        given = ((context or {}).get(name) for name in self.inputs)
        inputs = (math.nan if value in missing else value for value, missing in zip(given, self._missing, strict=True))
        return [component, day, slot, action, probability, math.nan if outcome is None else outcome, *inputs]  # type: ignore[list-item]

    def as_log(self, rows: ArrayLike) -> Floats:
        """Rows as compiled code needs them."""
        return np.asarray(rows, dtype=float, order="C").reshape(-1, self.width)

    def needed(self, log: ArrayLike, day: int) -> Floats:
        """The rows that a decision on this day or a later one can use. None lies more than `days` before it."""
        return _needed(self.as_log(log), day, self._send_days, self._other_days)

    def recipes(self, component: str) -> Floats:
        """A row for each history, as a component sees it."""
        columns = {name: INPUTS + index for index, name in enumerate(self.inputs)} | {
            "sent": ACTION,
            "outcome": OUTCOME,
        }
        rows = [
            [columns[history.of], history.kind == "mean", history.decay, history.window or 0, _reach(history)]
            + [name in (history.components or [component]) for name in self._study.components]
            for history in self._study.history.values()
        ]
        return np.array(rows, dtype=float).reshape(-1, COUNTED + len(self.slots))


def _reach(history: History) -> float:
    """How many points back a history can be moved by. A mean of a few known values can rest on very old ones."""
    if history.window:
        return history.window
    if history.decay == 1 or (history.kind == "mean" and history.of != "sent"):
        return math.inf
    return math.ceil(math.log(_NEGLIGIBLE) / math.log(history.decay))


@inlined
def own_time(day: int, slot: int, slots: int, own_slots: int) -> int:
    """The latest point on a grid of `own_slots` a day at or before a point of a component with `slots` a day.

    Slot s of S stands at (s − ½) / S of its day. What comes before the first point of all is at −1.
    """
    return day * own_slots + ((2 * slot - 1) * own_slots - slots) // (2 * slots)


@inlined
def count_of_sends(time: int, sends: Value) -> Value:
    """The count that goes with the sends at a point. Every point of the grid is known, whether it was asked or not."""
    return max(1.0 * (sends > 0.0), 1.0 * (time >= 0))


@inlined
def fold(decay: float, total: Value, weight: Value, value: Value, count: Value) -> tuple[Value, Value]:
    """Move a weighted sum, and the sum of its weights, on by one point."""
    return decay * total + value, decay * weight + count


@inlined
def summary(is_mean: float, total: Value, weight: Value) -> Value:
    return where(weight > 0.0, total / weight, math.nan) if is_mean else total


@inlined
def window_value(decay: float, is_mean: float, values: Column, counts: Column, first: int, stop: int) -> Value:
    """A history over the points from `first` up to `stop`. Summed afresh, so that no rounding outlives the window."""
    total = weight = 0.0 * counts[first]
    for point in range(first, stop):
        total, weight = fold(decay, total, weight, values[point], counts[point])
    return summary(is_mean, total, weight)


@compiled
def fill_histories(recipes: Floats, slots: Integers, own: int, log: Floats, times: Integers, out: Floats) -> None:
    """Each history at some rising `times` on the grid of component `own`, into `out` of shape (times, histories)."""
    for index in range(len(recipes)):
        column, window, decay = int(recipes[index, OF]), int(recipes[index, WINDOW]), recipes[index, DECAY]
        first = int(max(times[0] - recipes[index, REACH], -1.0))
        values, counts = np.zeros(times[-1] - first + 1), np.zeros(times[-1] - first + 1)
        for row in range(len(log)):
            component, value = int(log[row, COMPONENT]), log[row, column]
            time = own_time(int(log[row, DAY]), int(log[row, SLOT]), slots[component], slots[own])
            if recipes[index, COUNTED + component] and first <= time < times[-1] and value == value:
                values[time - first] += 1.0 * (value > 0) if column == ACTION else value
                counts[time - first] += 1.0
        if column == ACTION:
            for point in range(len(counts)):
                counts[point] = count_of_sends(first + point, values[point])

        total, weight, folded = 0.0, 0.0, 0
        for at in range(len(times)):
            stop = times[at] - first
            if window:
                out[at, index] = window_value(
                    decay, recipes[index, IS_MEAN], values, counts, max(stop - window, 0), stop
                )
                continue
            for point in range(folded, stop):
                total, weight = fold(decay, total, weight, values[point], counts[point])
            out[at, index], folded = summary(recipes[index, IS_MEAN], total, weight), stop


@compiled(nogil=False)  # a request takes microseconds, and a thread may wait milliseconds to get the GIL back
def recall(
    settings: Settings, recipes: Floats, slots: Integers, own: int, log: Floats, day: int, slot: int
) -> tuple[Floats, int, float, bool]:
    """The histories, the dosage, the budget spent and whether the cap holds, at one point.

    Points may be decided out of order, so the last three also count later points that are in the log already. The
    dosage is that of the fullest window with this point in it.
    """
    time = day * slots[own] + slot - 1
    history = np.empty((1, len(recipes)))
    if len(recipes):
        fill_histories(recipes, slots, own, log, np.full(1, time), history)
    sends, count, sent_today, spent, distance = np.empty(len(log)), 0, 0, 0.0, math.inf
    for row in range(len(log)):
        other = log[row, DAY] * slots[own] + log[row, SLOT] - 1
        if log[row, COMPONENT] != own or other == time:
            continue
        if log[row, DAY] == day:
            spent += log[row, PROBABILITY]
            sent_today += log[row, ACTION] > 0
        if log[row, ACTION] > 0:
            distance = min(distance, abs(other - time))
            if abs(other - time) <= settings.window:
                sends[count] = other
                count += 1
    dosage = _sends_up_to(sends, count, time, settings.window)
    for later in range(count):
        if sends[later] > time:
            dosage = max(dosage, _sends_up_to(sends, count, sends[later], settings.window))
    return history[0], dosage, spent, is_capped(settings, sent_today, distance) > 0


@inlined
def _sends_up_to(sends: Floats, count: int, end: float, window: int) -> int:
    total = 0
    for index in range(count):
        total += end - window <= sends[index] <= end
    return total


@compiled(nogil=False)
def _needed(log: Floats, day: int, send_days: float, other_days: float) -> Floats:
    kept, count = np.empty_like(log), 0
    for row in range(len(log)):
        days = send_days if log[row, ACTION] > 0 else other_days
        if days >= 0 and log[row, DAY] >= day - days:
            for column in range(log.shape[1]):
                kept[count, column] = log[row, column]
            count += 1
    return kept[:count]
