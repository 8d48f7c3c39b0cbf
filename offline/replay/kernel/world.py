"""The world: what a user's context is, and what reward follows an action."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offline.replay.kernel.draws import NOISE, OUTCOMES, deviation, poisson, uniform, user_key, whole
from offline.replay.kernel.point import (
    ACTION,
    ACTUAL_GAIN,
    ALIKE,
    AVAILABLE,
    BASELINE,
    CARRIED,
    CELL,
    DRAW,
    EFFECT,
    GAIN,
    REWARD,
    TIME,
    Point,
)
from policy.algorithm import Floats, Integers
from policy.compiling import compiled, inlined
from policy.lanes import WIDTH, Value, gather, lanes, where

CONTINUOUS, BINARY, COUNT = range(3)  # the kinds of outcome


class WorldState(NamedTuple):
    """See `offline.replay.world.World` and `offline.replay.layout.Layout`."""

    cells: Floats
    loads: Integers  # pairs of a column of `cells` and the row of a point that it fills
    varied: Integers  # the features whose effect coefficients differ from user to user
    noise: Floats
    kind: int
    highest: float  # the greatest mean that a binary outcome or a count can have
    floor: float  # the least share of sends that the best policy gives an option
    burden: float
    habituation: float
    decay: float
    onset: float

    # These have a block for each batch.
    keys: Integers
    spans: Floats  # each user's first row of `cells`, and how many rows they have
    alike: NDArray[np.bool_]  # whether all its users are drawn from one participant
    deviations: Floats  # for each option and each of `varied`
    exposure: Floats  # the decaying sum of sends, which tires a user


@compiled
def draw_users(seed: int, users: Integers, sds: Floats, streams: Integers, keys: Integers, deviations: Floats) -> None:
    """Fill in each user's key, and their deviations, which have these SDs and these streams of random numbers."""
    for batch in range(len(users)):
        for lane in range(WIDTH):
            key = keys[batch, lane] = user_key(seed, users[batch, lane])
            for index in range(len(sds)):
                deviations[batch, index, lane] = sds[index] * deviation(key, streams[index])


@inlined
def load(world: WorldState, batch: int, step: int, point: Point) -> None:
    """Copy each user's row of the table into the point."""
    rows, spans = lanes(point.rows), lanes(world.spans[batch])
    cell = rows[CELL] = spans[0] + min(spans[1], step)
    point.rows[ALIKE, 0] = world.alike[batch]
    if world.alike[batch]:
        shared = int(point.rows[CELL, 0])
        for index in range(len(world.loads)):
            rows[world.loads[index, 1]] = world.cells[shared, world.loads[index, 0]]
    else:
        start = cell * world.cells.shape[1]
        for index in range(len(world.loads)):
            rows[world.loads[index, 1]] = gather(world.cells, world.loads[index, 0], start)


@inlined
def arrive(world: WorldState, batch: int, step: int, point: Point) -> None:
    """Set out a decision point: its context, its random number, and what each action would bring."""
    load(world, batch, step, point)
    rows, effects, features = lanes(point.rows), lanes(point.effects), lanes(point.features)
    deviations, keys, times, draws = (
        lanes(world.deviations[batch]),
        world.keys[batch],
        point.rows[TIME],
        point.rows[DRAW],
    )
    for lane in range(WIDTH):
        draws[lane] = uniform(keys[lane], whole(times[lane]))

    available = rows[AVAILABLE] = effects[0] == effects[0]
    carried = dulled = 0.0 * available
    if world.burden or world.habituation:
        exposure = lanes(world.exposure[batch])[0]
        carried, dulled = world.burden * max(exposure - world.onset, 0.0), world.habituation * exposure
    if world.kind != CONTINUOUS:
        rows[BASELINE] = where(rows[BASELINE] < 0.0, 0.0, min(world.highest, rows[BASELINE]))
        carried = _possible(world, rows[BASELINE], carried)
    rows[BASELINE] += carried
    rows[CARRIED] = carried * available

    options, total, best = len(point.effects), 0.0 * available, 0.0 * available
    for option in range(options):
        effect = effects[option] + dulled
        for index, feature in enumerate(world.varied):
            effect += deviations[option * len(world.varied) + index] * features[feature]
        if world.kind != CONTINUOUS:
            effect = _possible(world, rows[BASELINE], effect)
        effect = effects[option] = where(available, effect, 0.0)
        total, best = total + effect, max(best, effect) if option else effect
    rows[EFFECT] = best + world.floor * (total - options * best)


@inlined
def _possible(world: WorldState, mean: Value, change: Value) -> Value:
    """As much of a change as keeps the mean of a binary outcome or a count within its range."""
    return min(world.highest - mean, max(0.0 - mean, change))  # a missing mean limits nothing


@inlined
def respond(world: WorldState, batch: int, point: Point) -> None:
    """Give the reward for the action taken."""
    rows, effects, chances = lanes(point.rows), lanes(point.effects), lanes(point.chances)
    action = rows[ACTION]
    expected = actual = 0.0 * action
    for option in range(len(point.effects)):
        expected += chances[option] * effects[option]
        actual = where(action == option + 1.0, effects[option], actual)
    rows[GAIN], rows[ACTUAL_GAIN] = rows[CARRIED] + expected, rows[CARRIED] + actual
    rows[REWARD] = rows[BASELINE] + actual
    if world.burden or world.habituation:
        exposure = lanes(world.exposure[batch])
        exposure[0] = world.decay * exposure[0] + (action > 0.0)

    keys, times, rewards = world.keys[batch], point.rows[TIME], point.rows[REWARD]
    if len(world.noise):
        for lane in range(WIDTH):
            noise = world.noise[np.uint64(uniform(keys[lane], NOISE + whole(times[lane])) * len(world.noise))]
            rewards[lane] = rewards[lane] * noise if world.kind == COUNT else rewards[lane] + noise
    if world.kind == BINARY:
        for lane in range(WIDTH):
            rewards[lane] = np.ceil(rewards[lane] - uniform(keys[lane], OUTCOMES + whole(times[lane]))) + 0.0
    elif world.kind == COUNT:
        for lane in range(WIDTH):
            rewards[lane] = poisson(keys[lane], whole(times[lane]), rewards[lane])
