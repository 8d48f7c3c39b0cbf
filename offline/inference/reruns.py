"""Putting a real trial's participants through the replay engine."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from common.errors import StepcueError
from offline.inference.clusters import Floats
from offline.inference.scale import rewards
from offline.replay.crowd import Crowd
from offline.replay.tape import Tape, record
from policy import Sampler, Study

TRACED_AT_ONCE = 256  # participants


class Followed(NamedTuple):
    """For each available point: a policy's probability, and its posterior means of the effect and of each term."""

    probability: Floats
    effect: Floats
    coefficients: Floats


def available_points(trial: pd.DataFrame) -> pd.DataFrame:
    points = trial[trial["available"] == 1].reset_index(drop=True)
    if points["outcome"].isna().all():
        raise StepcueError("no available decision point has an outcome")
    return points


def tape_of(points: pd.DataFrame, study: Study, effect: ArrayLike = 0.0) -> Tape:
    """The points with their logged rewards, in a world where a suggestion adds `effect`."""
    effect = np.broadcast_to(effect, len(points))
    baseline = rewards(points, study) - points["action"].to_numpy() * effect
    return record(points, study, baseline, effect, _days_behind(points) if study.policy.pooling else 0)


def crowd_of(tape: Tape, study: Study, copies: int = 1, **rules: Any) -> Crowd:
    """Every participant, `copies` times over. Under pooling each copy of the cohort learns together."""
    people = len(tape.cells)
    return Crowd(tape, np.tile(np.arange(people), copies), cohort=people if study.policy.pooling else None, **rules)


def follow(points: pd.DataFrame, study: Study, seed: int) -> Followed:
    """What a study's sampler would have decided at each point, having learned from the log up to the night before.

    Its dosage counts its own suggestions, whose draws agree with the logged ones: where it gives the logged
    probabilities, it sends just what was sent.
    """
    crowd, settings = (
        crowd_of(tape_of(points, study), study, seed=seed, logged=True, own_dosage=True),
        Sampler(study).settings,
    )
    size, parts = crowd.cohort or TRACED_AT_ONCE, []
    for first in range(0, len(crowd.sources), size):
        trace = crowd.trace(settings, crowd.sources[first : first + size])
        channels = (trace.channels["probability"], trace.channels["estimate"])
        parts.append(np.column_stack([*channels, trace.coefficients[:, : settings.effects]]))
    columns = np.concatenate(parts)
    return Followed(columns[:, 0], columns[:, 1], columns[:, 2:])


def _days_behind(points: pd.DataFrame) -> Any:
    """How far each point's date is past its day. A pooled cohort learns by the calendar, so latecomers know more."""
    if "date" not in points:
        return 0
    dates = pd.to_datetime(points["date"], format="ISO8601", errors="coerce")
    days = (dates - dates.min()).dt.days
    same_person = points["participant"] == points["participant"].shift()
    wrong = days.isna() | same_person & (np.sign(days.diff()) != np.sign(points["day"].diff()))
    if wrong.any():
        point = points[wrong].iloc[0]
        raise StepcueError(
            f"participant {point['participant']}, day {point['day']}: date is {point['date']}; pooling goes by the "
            "calendar, and needs dates such as 2024-01-31 that rise with the day. Without a date column, everybody "
            "starts together"
        )
    return (days - points["day"]).to_numpy(np.int64)
