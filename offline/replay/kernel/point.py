"""The decision point in hand, through which the world, the policy and the recorder pass what they know."""

from typing import NamedTuple

from policy.algorithm import Floats

# The first rows of a point, which a trace keeps.
CHANNELS = (
    "time",
    "probability",  # that the policy sends anything
    "unclipped",  # the same, before the limits
    "action",
    "dosage",
    "capped",
    "estimate",  # the posterior mean of the effect of sending
    "variance",  # and its variance
    "effect",  # the true effect of sending, with the options in their best proportions
    "reward",  # the transformed outcome, before any cost
    "gain",  # what sends, now and earlier, are expected to add to the reward
    "actual_gain",  # the same, given the action drawn
)
TIME, PROBABILITY, UNCLIPPED, ACTION, DOSAGE, CAPPED, ESTIMATE, VARIANCE, EFFECT, REWARD, GAIN, ACTUAL_GAIN = range(12)
CELL = 12  # the row of the world's table
AVAILABLE = 13  # before any cap
RANDOMIZED = 14  # available, and not capped
BASELINE = 15  # the reward if nothing is sent
CARRIED = 16  # the part of the baseline that is due to earlier sends
LOGGED_ACTION = 17
OWN_ACTION = 18  # what the policy counts as sent. It differs from the action only while a log is followed
DRAW = 19
ALIKE = 20  # whether every lane is at the same row of the table, so that one read serves all
NAMED = 21


class Point(NamedTuple):
    """`rows` starts with the named rows above. The other arrays are views of its later rows."""

    rows: Floats
    effects: Floats  # each option's true effect
    logged_chances: Floats
    features: Floats
    sources: Floats
    chances: Floats  # each option's probability
    regressors: Floats
    room: Floats
