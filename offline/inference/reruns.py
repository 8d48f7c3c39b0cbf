"""Putting a real trial's participants through the replay engine."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from offline.inference.least_squares import Floats
from offline.inference.randomization import Randomization
from offline.inference.scale import require_variation, rewards
from offline.replay.users import SimulatedUsers
from offline.replay.world import World
from offline.tables.description import describe, option_probabilities
from offline.tables.trial import participant_starts
from policy import Component, Study
from stepcue.errors import StepcueError

TRACED_AT_ONCE = 256  # participants
# Late outcomes, fallback decisions and time zones leave a real log a little off its replay; another policy is far off.
MAX_MISMATCH = 0.02
JACKKNIFE_GROUPS = 8


class Followed(NamedTuple):
    """For each available point: each option's chance, and the posterior means of the effect and of each effect term.

    A term's mean is averaged over the options.
    """

    chances: Floats
    effect: Floats
    coefficients: Floats
    mismatch: float  # the mean distance from the logged chances, summed over the options


def available_points(trial: pd.DataFrame) -> pd.DataFrame:
    points = trial[trial["available"] == 1].reset_index(drop=True)
    if points["outcome"].isna().all():
        raise StepcueError("no available decision point has an outcome")
    require_variation(points["outcome"].to_numpy())
    return points


def require_same_options(rows: pd.DataFrame, study: Study) -> None:
    """A policy can follow only a log whose actions mean what its own do."""
    logged = describe(rows).options
    if study.options != logged and max(len(study.options), len(logged)) > 1:
        raise StepcueError(
            f"the study {study.name!r} has the options: {', '.join(study.options) or 'none'}; "
            f"expected those of the trial: {', '.join(logged) or 'none'}"
        )


def world_of(points: pd.DataFrame, study: Study, effects: ArrayLike = 0.0) -> World:
    """The points with their logged rewards, in a world where each option adds its column of `effects`."""
    drawn = Randomization.of(points, describe(points).options)
    effects = np.broadcast_to(effects, drawn.chances.shape)
    baseline = rewards(points, study) - np.einsum("ik,ik->i", drawn.centred(np.zeros(1)), effects)
    joined = _days_behind(points) if study.policy.pooling else 0
    return World(study, points, baseline, effects, joined, stored_history=True)


def users_of(world: World, copies: int = 1, **rules: Any) -> SimulatedUsers:
    """Every participant, `copies` times over. Under pooling each copy of the cohort learns together."""
    people = len(world.participants)
    return SimulatedUsers(world, np.tile(np.arange(people), copies), cohort=people, **rules)


def follow(points: pd.DataFrame, study: Study, seed: int) -> Followed:
    """What a study's sampler would have decided at each point, having learned from the log up to the night before.

    Its dosage, cap and histories count its own sends, whose draws agree with the logged ones: where it gives the logged
    probabilities, it sends just what was sent.
    """
    starts, policy, parts = participant_starts(points), Component(study), []
    for first, last in pairwise([*starts[: -1 : len(starts) if study.policy.pooling else TRACED_AT_ONCE], len(points)]):
        world = world_of(points.iloc[first:last], study)
        trace = users_of(world, seed=seed ^ int(first), logged=True, own_dosage=True).trace(policy)
        terms = trace.coefficients[:, : study.option_count * len(study.prior.effect)]
        means = terms.reshape(len(terms), study.option_count, -1).mean(axis=1)
        parts.append((trace.chances.copy(), trace.channels["estimate"].copy(), means))  # copies let the trace go
    chances, effect, coefficients = map(np.concatenate, zip(*parts, strict=True))
    return Followed(chances, effect, coefficients, float(np.abs(chances - option_probabilities(points)).sum(1).mean()))


def pooling_variance(points: pd.DataFrame, study: Study, effects: Floats, seed: int) -> float:
    """How much a pooled policy's mean gain varies from cohort to cohort through what participants teach each other.

    Clustering by participant misses this. Each of a few groups is left out in turn, and the policy follows the log
    again; the jackknife is over the change in everybody else's probabilities, times the `effects` at each point.
    """
    users = users_of(world_of(points, study, effects), seed=seed, logged=True, own_dosage=True)
    policy, groups, changes = Component(study), min(JACKKNIFE_GROUPS, len(users.sources)), []
    whole = users.totals(policy)["expected_regret"]
    for group in range(groups):
        others = users.sources[users.sources % groups != group]
        change = users.totals(policy, others)["expected_regret"] - whole[others]
        changes.append(change.sum() / users.decisions[others].sum())
    return float((groups - 1) * np.var(changes))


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
