"""The recorder: what is kept of each decision. Totals always are; a trace or an estimator's sums when asked for."""

import math
from typing import NamedTuple

from offline.replay.kernel.point import (
    ACTION,
    ACTUAL_GAIN,
    AVAILABLE,
    CAPPED,
    CARRIED,
    CHANNELS,
    DOSAGE,
    EFFECT,
    ESTIMATE,
    GAIN,
    PROBABILITY,
    RANDOMIZED,
    REWARD,
    UNCLIPPED,
    VARIANCE,
    Point,
)
from offline.replay.kernel.policy import PolicyState
from policy.algorithm import Floats, Integers, entry, row
from policy.compiling import inlined
from policy.lanes import WIDTH, Value, lanes, where
from policy.normal import normal_cdf

# What is summed over each user's decisions. Regret here is against the best action at that point alone.
TOTALS = ("expected_regret", "actual_regret", "gain", "sent", "held_back", "clipped", "capped", "favoured")
_EXPECTED_REGRET, _ACTUAL_REGRET, _GAIN, _SENT, _HELD_BACK, _CLIPPED, _CAPPED, _FAVOURED = range(8)
# With moments, these follow: the number of outcomes, their sum, each option's chance summed over them, the moments.
OUTCOMES, OUTCOME, CHANCES = range(8, 11)
NO_PROBE, WHOLE_EFFECT = -2, -1
_CHANNELS = len(CHANNELS)


class RecorderState(NamedTuple):
    low: float  # the limits of the best policy, against which regret is counted
    high: float
    probe: int  # `favoured` sums the posterior probability that this effect term, or the whole effect, is above 0
    moments: Integers  # the rows of a point whose products are summed for each action; may be empty
    trace: Floats  # a row for each decision, with its channels, chances and posterior means; may be empty

    # These have a block for each batch.
    sums: Floats
    cursors: Integers  # each user's next row of the trace; -1 in a spare lane


@inlined
def record(recorder: RecorderState, policy: PolicyState, batch: int, block: int, point: Point) -> None:
    rows, sums = lanes(point.rows), lanes(recorder.sums[batch])
    randomized, effect = rows[RANDOMIZED], rows[EFFECT]
    best = rows[CARRIED] + randomized * effect * where(effect > 0.0, recorder.high, recorder.low)
    sums[_EXPECTED_REGRET] += best - rows[GAIN]
    sums[_ACTUAL_REGRET] += best - rows[ACTUAL_GAIN]
    sums[_GAIN] += rows[GAIN]
    sums[_SENT] += rows[ACTION] > 0.0
    sums[_HELD_BACK] += where(rows[DOSAGE] > policy.settings.target, randomized, 0.0)
    sums[_CLIPPED] += where(rows[PROBABILITY] == rows[UNCLIPPED], 0.0, randomized)
    sums[_CAPPED] += rows[CAPPED]
    if recorder.probe != NO_PROBE:
        sums[_FAVOURED] += where(randomized, _favoured(recorder.probe, policy, block, point), 0.0)
    if len(recorder.moments):
        _add_moments(recorder, batch, point)
    if len(recorder.trace):
        _add_to_trace(recorder, policy, batch, block, point)


@inlined
def _favoured(probe: int, policy: PolicyState, block: int, point: Point) -> Value:
    """A term's coefficient is averaged over the options."""
    rows, known, settings = lanes(point.rows), lanes(policy.known[block]), policy.settings
    mean, variance = rows[ESTIMATE], rows[VARIANCE]
    if probe != WHOLE_EFFECT:
        mean = variance = 0.0 * known[0]
        size = settings.effects // settings.options
        for i in range(probe, settings.effects, size):
            mean += known[row(i)]
            for j in range(probe, settings.effects, size):
                variance += known[entry(i, j)]
    return normal_cdf(mean / math.sqrt(max(variance, 1e-300)))


@inlined
def _add_moments(recorder: RecorderState, batch: int, point: Point) -> None:
    """For each action a, add the lower triangle of z zᵀ / P(a) where a was taken and an outcome followed."""
    rows, sums, chances, z = lanes(point.rows), lanes(recorder.sums[batch]), lanes(point.chances), lanes(point.room)
    seen, options = rows[RANDOMIZED] * (rows[REWARD] == rows[REWARD]), len(point.chances)
    for i, source in enumerate(recorder.moments):
        z[i] = where(seen, rows[source], 0.0)
    sums[OUTCOMES] += seen
    sums[OUTCOME] += where(seen, rows[REWARD], 0.0)
    chance = 1.0 - rows[PROBABILITY]
    for option in range(options):
        sums[CHANCES + option] += seen * chances[option]
        chance = where(rows[ACTION] == option + 1.0, chances[option], chance)
    weight, index = 1.0 / chance, CHANCES + options
    for action in range(options + 1):
        for i in range(len(recorder.moments)):
            weighted = where(rows[ACTION] == action, weight * z[i], 0.0)
            for j in range(i + 1):
                sums[index] += weighted * z[j]
                index += 1


@inlined
def _add_to_trace(recorder: RecorderState, policy: PolicyState, batch: int, block: int, point: Point) -> None:
    options = len(point.chances)
    for lane in range(WIDTH):
        cursor = recorder.cursors[batch, lane]
        if cursor >= 0 and point.rows[AVAILABLE, lane]:
            for channel in range(_CHANNELS):
                recorder.trace[cursor, channel] = point.rows[channel, lane]
            for option in range(options):
                recorder.trace[cursor, _CHANNELS + option] = point.chances[option, lane]
            for term in range(policy.wanted):
                recorder.trace[cursor, _CHANNELS + options + term] = policy.known[block, row(term), lane]
            recorder.cursors[batch, lane] += 1
