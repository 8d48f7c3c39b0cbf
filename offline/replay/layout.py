"""A world's rows as one array for the kernel, and the places that their columns take in a point."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np
import pandas as pd

from offline.replay.kernel.point import BASELINE, LOGGED_ACTION, NAMED, TIME, Point
from offline.replay.memory import require_memory
from offline.tables.features import feature_table
from policy import Study
from policy.algorithm import Floats, Integers
from policy.features import Features
from policy.lanes import batches
from stepcue.errors import StepcueError

MAX_NUMBERS = 2**31 - 1  # the kernel's indexes have 32 bits


class Places:
    """The row of a point that holds each option's effect and logged chance, each feature and each source."""

    def __init__(self, study: Study) -> None:
        options = study.option_count
        self.effects = range(NAMED, NAMED + options)
        self.logged_chances = range(NAMED + options, NAMED + 2 * options)
        self.features = {name: row for row, name in enumerate(["intercept", *study.features], NAMED + 2 * options)}
        self.sources = {
            name: row for row, name in enumerate(study.sources, self.features["intercept"] + len(self.features))
        }

    def new_point(self, terms: int, room: int) -> Point:
        options = len(self.effects)
        bounds = [*accumulate([NAMED, options, options, len(self.features), len(self.sources), options, terms, room])]
        rows = batches(1, bounds[-1])[0]
        rows[self.features["intercept"]] = 1.0
        return Point(rows, *(rows[first:stop] for first, stop in pairwise(bounds)))


@dataclass(frozen=True, eq=False)
class Layout:
    """One participant's steps after another's, each followed by a blank row at which their users wait for the rest.

    A step with no decision has effects of NaN. A last participant with no steps stands for anybody who has no rows.
    """

    cells: Floats  # (rows, columns). The first column is the time
    places: Integers  # the row of a point that each column fills
    first: Integers  # each participant's first row
    steps: Integers  # and how many they have, without the blank one
    longest_gap: int  # between the times of two steps
    _window_starts: dict[int, Floats] = field(default_factory=dict)

    def ring(self, window: int) -> int:
        """How many counts of earlier sends a dosage window needs, as a power of two."""
        return 1 << min(window, int(self.steps.max())).bit_length()

    def window_starts(self, window: int) -> Floats:
        """For each row, the participant's first step within the window before it, as a place in the `ring`."""
        if (starts := self._window_starts.get(window)) is None:
            owner, time = np.repeat(np.arange(len(self.first)), self.steps + 1), self.cells[:, 0].astype(np.int64)
            key = owner * (time.max() + window + 1) + time
            starts = ((np.searchsorted(key, key - window) - self.first[owner]) % self.ring(window)).astype(float)
            self._window_starts.clear()  # a search tries many windows, one after another
            self._window_starts[window] = starts
        return starts


def context_terms(study: Study, terms: Iterable[str]) -> list[str]:
    """Those of some terms that are made from no history, and so are the same whichever policy plays."""
    features = Features(study)
    return [term for term in terms if study.history.keys().isdisjoint(features.needs([term]))]


def lay_out(
    study: Study,
    rows: pd.DataFrame,
    *,
    owner: Integers,
    participants: int,
    time: Integers,
    baseline: Floats,
    effects: Floats,
    on_grid: bool,
    logged: bool,
    stored_history: bool,
) -> Layout:
    """With `on_grid` every point in time is a step, so that users keep in step. Otherwise gaps cost nothing."""
    places = Places(study)
    columns = {TIME: time, BASELINE: baseline} | {
        place: effects[:, option % effects.shape[1]] for option, place in enumerate(places.effects)
    }
    if logged:
        chances = [f"probability_{option}" for option in study.options] or ["probability"]
        columns[LOGGED_ACTION] = rows["action"].to_numpy()
        columns |= {place: rows[name].to_numpy() for place, name in zip(places.logged_chances, chances, strict=True)}
    names = list(places.features) if stored_history else context_terms(study, places.features)
    columns |= {places.features[name]: values.to_numpy() for name, values in feature_table(rows, study, names).items()}
    columns |= {places.sources[name]: values for name, values in _sources(study, rows, stored_history).items()}

    counts = np.bincount(owner, minlength=participants + 1)
    step = time if on_grid else np.arange(len(time)) - (np.cumsum(counts) - counts)[owner]
    steps = np.zeros(participants + 1, np.int64)
    np.maximum.at(steps, owner, step + 1)
    first, size = np.cumsum(steps + 1) - steps - 1, int(steps.sum()) + len(steps)
    what = f"{participants:,} participants over as many as {steps.max():,} decision points"
    if size * len(columns) > MAX_NUMBERS:
        raise StepcueError(f"{what} are too many to replay at once")
    require_memory(8 * size * (len(columns) + 4), f"replaying {what}")

    cells, unknown = np.empty((size, len(columns))), {BASELINE, *places.effects, *places.sources.values()}
    cells[:] = [np.nan if place in unknown else 0.0 for place in columns]
    filled = first[owner] + step
    for column, values in enumerate(columns.values()):
        cells[filled, column] = values
    if on_grid:
        cells[:, 0] = np.arange(size) - np.repeat(first, steps + 1)
    else:
        cells[first + steps, 0] = cells[first + (steps - 1).clip(0), 0]
    gap = np.diff(cells[:, 0], prepend=0).max(initial=cells[first, 0].max())
    return Layout(cells, np.array(list(columns)), first, steps, int(gap))


def _sources(study: Study, rows: pd.DataFrame, stored_history: bool) -> dict[str, Floats]:
    """The sources that are read as they are, and not only through features."""
    names = {"day": "", "slot": ""}
    if remaining := study.policy.allocation.remaining:
        names[remaining] = "policy.allocation.remaining"
    for name, history in study.history.items():
        if stored_history or history.of in study.inputs:
            names[name if stored_history else history.of] = f"history.{name}"
    for name, key in names.items():
        if name not in rows:
            raise StepcueError(
                f"the trial has no column {name}, which {key} needs; name it with --column {name}=HEADER"
            )
    return {name: rows[name].to_numpy(float) for name in names}
