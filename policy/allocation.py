"""From a belief to the probability of each option. Like `algorithm`, it runs for one participant or in lanes."""

import math

import numpy as np

from policy.algorithm import BUDGET, FIXED, RAMP, SMOOTH, Floats, Settings, effect_weights, moments
from policy.compiling import inlined
from policy.lanes import Column, Value, where
from policy.normal import normal_cdf
from policy.options import room_to_share, share_out

DAY, SLOT = range(2)  # the first two sources


def _logistic_mixture() -> tuple[Floats, Floats]:
    """The variances and weights of normal distributions whose mixture is the logistic one, to within 1e-10.

    The logistic is normal with an SD of twice a Kolmogorov variable (Andrews and Mallows 1974). This is the trapezoid
    rule over the logarithm of that variable.
    """
    k, n = np.geomspace(0.23, 3.4, 16), np.arange(1, 60)[:, None]
    weights = k**2 * ((-1.0) ** (n - 1) * n**2 * np.exp(-2 * (n * k) ** 2)).sum(axis=0)
    return (2 * k) ** 2, weights / weights.sum()


_VARIANCES, _WEIGHTS = _logistic_mixture()


@inlined
def expected_logistic(mean: Value, variance: Value) -> Value:
    """E[1 / (1 + exp(−U))] for a normal U."""
    total = 0.0 * mean
    for index in range(len(_WEIGHTS)):
        total += _WEIGHTS[index] * normal_cdf(mean / math.sqrt(variance + _VARIANCES[index]))
    return total


@inlined
def dosage_penalty(settings: Settings, dosage: Value) -> Value:
    """Line 9 of Algorithm 1."""
    return settings.strength * max(dosage - settings.target, 0.0)


@inlined
def allocate(settings: Settings, mean: Value, variance: Value, sources: Column, spent: Value) -> Value:
    """The rule's probability of sending, before it is kept within the limits."""
    low, span = settings.low, settings.high - settings.low
    if settings.rule == FIXED:
        return low + 0.0 * mean
    if settings.rule == BUDGET:
        remaining = sources[settings.remaining]
        remaining = where(remaining == remaining, remaining, settings.second - sources[SLOT])
        return (settings.first - spent) / (1.0 + remaining)
    if settings.rule == SMOOTH:
        steepness = settings.second
        return low + span * expected_logistic(steepness * (mean - settings.first), steepness * steepness * variance)
    positive = normal_cdf(mean / math.sqrt(max(variance, 1e-300)))  # the variance is 0 where f₂ is
    if settings.rule == RAMP:
        return low + span * (positive - settings.first) / (settings.second - settings.first)
    return positive


@inlined
def room_to_decide(settings: Settings) -> int:
    """The scratch space that `decide` needs."""
    return max(settings.needed, room_to_share(settings.options))


@inlined
def decide(
    settings: Settings,
    posterior: Column,
    features: Column,
    sources: Column,
    dosage: Value,
    spent: Value,
    chances: Column,
    room: Column,
) -> tuple[Value, Value, Value, Value]:
    """Fill in each option's probability at an available point.

    Returns the probability that anything is sent, what it was before the limits, and the mean and variance of the
    effect. Of the `sources`, a warm-up reads the day, and a budget the slot and its own input; `spent`, the sum of
    today's other probabilities, also matters only to a budget.
    """
    mean = variance = 0.0 * dosage
    if settings.learns:
        if settings.options > 1:
            share_out(settings, posterior, features, chances, room)
        else:
            chances[0] = 1.0
        effect_weights(settings, features, chances, room)
        mean, variance = moments(posterior, room, settings.needed)
    unlimited = allocate(settings, mean - dosage_penalty(settings, dosage), variance, sources, spent)
    probability = min(max(unlimited, settings.low), settings.high)

    warming = 0.0 * dosage
    if settings.warm_up_days:
        warming = 1.0 * (sources[DAY] < settings.warm_up_days)
        probability = where(warming, settings.warm_up_probability, probability)
        unlimited = where(warming, settings.warm_up_probability, unlimited)
    for option in range(settings.options):
        if not settings.learns:
            chances[option] = preset_chance(settings, option, probability)
        elif settings.warm_up_days:
            chances[option] = where(
                warming, preset_chance(settings, option, probability), chances[option] * probability
            )
        else:
            chances[option] *= probability
    return probability, unlimited, mean, variance


@inlined
def preset_chance(settings: Settings, option: int, probability: Value) -> Value:
    """An option's part of a probability, where nothing that was learned is used. Fixed ones come out exactly."""
    return settings.shares[option] * (probability / settings.shares[settings.options])


@inlined
def is_capped(settings: Settings, sent_today: Value, distance: Value) -> Value:
    """Whether the cap forbids a send, `distance` decision points from the nearest other one."""
    capped = 1.0 * (distance <= settings.gap)
    return max(capped, 1.0 * (sent_today >= settings.per_day)) if settings.per_day else capped
