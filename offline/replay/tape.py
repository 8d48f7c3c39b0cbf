"""A trial's available decision points, laid out for the engine."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from offline.tables.features import feature_table
from policy import Study
from policy.algorithm import Floats, Integers
from stepcue.errors import StepcueError

# A cell's columns. The study's features follow.
TIME, EFFECT, BASELINE, ACTION, PROBABILITY, FEATURES = range(6)
MAX_NUMBERS = 2**31 - 1  # the engine's indexes have 32 bits


class Tape(NamedTuple):
    cells: Floats  # (participants, steps, columns); a step with no decision has an effect of NaN
    lengths: Integers  # each participant's steps, up to their last decision
    decisions: Integers  # each participant's available decision points
    earliest: Floats  # (participants, times): the first step at or after each time
    slots_per_day: int

    @property
    def decided(self) -> NDArray[np.bool_]:
        """Which steps of each participant hold a decision."""
        return ~np.isnan(self.cells[:, :, EFFECT])


def record(points: pd.DataFrame, study: Study, baseline: ArrayLike, effect: ArrayLike, joined: ArrayLike = 0) -> Tape:
    """Lay out available decision points with their true rewards: `baseline`, plus `effect` if a suggestion is sent.

    `points` are rows of a trial table in its own order, by participant and then time, and participants keep that
    order. A baseline of NaN is a missing outcome: the point is decided, and teaches nothing. Under pooling, `joined`
    gives for each point the day on which its participant started, where they did not all start together.
    """
    owner = pd.factorize(points["participant"])[0]
    time = (points["day"].to_numpy() + np.asarray(joined)) * study.slots_per_day + points["slot"].to_numpy() - 1
    decisions = np.bincount(owner)
    ends = np.cumsum(decisions)
    # Participants who learn alone need not keep in step, so their gaps are closed up and cost nothing.
    step = time if study.policy.pooling else np.arange(len(time)) - (ends - decisions)[owner]
    times, shape = time.max() + 1, (len(decisions), step.max() + 1, FEATURES + 1 + len(study.features))
    if shape[0] * max(shape[1] * shape[2], times) > MAX_NUMBERS:
        raise StepcueError(f"{shape[0]:,} participants over {times:,} decision points are too many to replay at once")

    cells = np.zeros(shape)
    cells[:, :, EFFECT] = cells[:, :, BASELINE] = np.nan
    cells[:, :, TIME] = np.arange(shape[1]) if study.policy.pooling else time[ends - 1, None]
    columns = (time, effect, baseline, points["action"], points["probability"], feature_table(points, study))
    cells[owner, step] = np.column_stack(columns)

    earliest = np.full((shape[0], times), float(shape[1]))
    earliest[owner, time] = step
    earliest = np.minimum.accumulate(earliest[:, ::-1], axis=1)[:, ::-1].copy()
    if study.policy.pooling:
        earliest[:] = np.arange(times)
    return Tape(cells, step[ends - 1] + 1, decisions, earliest, study.slots_per_day)
