"""The model of Algorithm 1 of Xia (2018). This is the only copy: the service and the replay both compile it in.

Each function reads as if for one participant. Given `lanes` of arrays whose last axis is a batch of participants,
the same code runs for the whole batch.

A posterior is one flat array. For each term i it holds μᵢ and then Σᵢ₀ … Σᵢᵢ. The effect terms come first, so the
start of the array is itself the posterior of the effect, which is all that most decisions need.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from policy.compiling import inlined
from policy.lanes import Column, Value, where

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


CLIP, RAMP, SMOOTH, BUDGET, FIXED = range(5)  # the allocation rules
ALONE, PARTIAL, FULL = range(3)  # the kinds of pooling


class Settings(NamedTuple):
    """A component's policy in the form that compiled code takes. `policy.settings` makes it from a study."""

    # The model. Its terms are each option's effect terms, the baseline terms, then any probability terms.
    prior: Floats  # a posterior with a diagonal covariance
    terms: Integers  # for each term, the index of its feature
    options: int
    effects: int  # how many of the terms are effect terms, over all the options
    probability_terms: bool
    needed: int  # how many of the terms, from the first, a decision reads
    noise_variance: float
    gamma: float
    action_centering: bool
    cost: Floats  # for each feature, what a send takes off the reward. Empty if there is no cost
    learns: bool
    pooling: int

    # What is taken off the effect: the dosage penalty, and the later cost of a send.
    window: int
    target: int
    strength: float
    burden_term: int  # the baseline term of the history that a send raises; -1 without `long_run`
    burden_effect_term: int  # the same feature among one option's effect terms; -1 unless it has probability terms
    later_weight: float  # what one send adds to that feature over all later points, discounted
    rate_at_zero: float  # the recent rate of sending is this, plus `rate_slope` times the feature
    rate_slope: float

    # The allocation.
    rule: int
    low: float
    high: float
    first: float  # the rule's two numbers: a ramp's ends, a centre and a steepness, or a budget and the day's slots
    second: float
    remaining: int  # the index of the source that a budget is spread over
    floor: float  # each option's least share
    shares: Floats  # the options' proportions while nothing that was learned is used, then their sum
    warm_up_days: int
    warm_up_probability: float
    per_day: int  # the cap; 0 if there is none
    gap: int


@inlined
def row(term: int) -> int:
    """Where a term starts in a posterior, which is also the size of a posterior over that many terms."""
    return term * (term + 3) // 2


@inlined
def entry(i: int, j: int) -> int:
    """Where the covariance of two terms stands in a posterior."""
    return row(i) + 1 + j if j <= i else row(j) + 1 + i


@inlined
def drift(settings: Settings, posterior: Column, terms: int, decay: Value) -> None:
    """Lines 12, 22 and 23: move the first `terms` terms toward the prior. For n decision points `decay` is γⁿ."""
    squared = decay * decay
    for i in range(terms):
        mean, variance = row(i), row(i) + 1 + i
        posterior[mean] = decay * posterior[mean] + (1.0 - decay) * settings.prior[mean]
        for covariance in range(mean + 1, variance):
            posterior[covariance] *= squared
        posterior[variance] = squared * posterior[variance] + (1.0 - squared) * settings.prior[variance]


@inlined
def moments(posterior: Column, weights: Column, terms: int) -> tuple[Value, Value]:
    """The mean and variance of a weighted sum of the first `terms` coefficients."""
    mean = variance = 0.0 * posterior[0]
    for i in range(terms):
        weight = weights[i]
        half = 0.5 * posterior[row(i) + 1 + i] * weight
        for j in range(i):
            half += posterior[row(i) + 1 + j] * weights[j]
        mean += posterior[row(i)] * weight
        variance += 2.0 * half * weight
    return mean, variance


@inlined
def effect_weights(settings: Settings, features: Column, shares: Column, out: Column) -> None:
    """Line 8: the effect of sending, as weights on the `needed` coefficients. It is Σ sₖ f₂ᵀθₖ, plus the later cost."""
    size = settings.effects // settings.options
    for option in range(settings.options):
        for i in range(option * size, (option + 1) * size):
            out[i] = shares[option] * features[settings.terms[i]]
    if settings.burden_term < 0:
        return
    for i in range(settings.effects, settings.needed):
        out[i] = 0.0
    out[settings.burden_term] = settings.later_weight
    if settings.burden_effect_term >= 0:
        rate = settings.rate_at_zero + settings.rate_slope * features[settings.terms[settings.burden_term]]
        first = len(settings.terms) - settings.effects + settings.burden_effect_term
        for option in range(settings.options):
            out[first + option * size] = settings.later_weight * rate * shares[option]


@inlined
def fill_regressors(settings: Settings, features: Column, action: Value, chances: Column, out: Column) -> None:
    """Line 16: F = [(1{A = k} − πₖ) f₂ for each option k, f₁], then πₖ f₂ for each if there are probability terms.

    Without action centering, πₖ is not subtracted.
    """
    terms, size = len(settings.terms), settings.effects // settings.options
    third = terms - settings.effects if settings.probability_terms else terms
    for option in range(settings.options):
        centred = 1.0 * (action == option + 1.0)
        if settings.action_centering:
            centred -= chances[option]
        for i in range(option * size, (option + 1) * size):
            out[i] = centred * features[settings.terms[i]]
            if settings.probability_terms:
                out[third + i] = chances[option] * features[settings.terms[i]]
    for i in range(settings.effects, third):
        out[i] = features[settings.terms[i]]


@inlined
def cost_of(settings: Settings, features: Column, action: Value) -> Value:
    """What is taken off the transformed outcome, to give the reward."""
    cost = 0.0 * action
    for feature, amount in enumerate(settings.cost):
        if amount:
            cost += amount * features[feature]
    return where(action > 0.0, cost, 0.0)


@inlined
def observe(settings: Settings, posterior: Column, f: Column, reward: Value, spread: Column) -> None:
    """Lines 18 and 20: condition on a reward with regressors `f`. NaN teaches nothing. `spread` is room for ΣF."""
    terms = len(settings.terms)
    for i in range(terms):
        start, own = row(i) + 1, f[i]
        total = posterior[start + i] * own
        for j in range(i):
            total += posterior[start + j] * f[j]
            spread[j] += posterior[start + j] * own
        spread[i] = total
    error, variance = reward, settings.noise_variance + 0.0 * f[0]
    for i in range(terms):
        variance += spread[i] * f[i]
        error -= posterior[row(i)] * f[i]

    weight = where(reward == reward, 1.0 / variance, 0.0)
    error = where(reward == reward, error, 0.0)
    for i in range(terms):
        start, gain = row(i), spread[i] * weight
        posterior[start] += gain * error
        for j in range(i + 1):
            posterior[start + 1 + j] -= gain * spread[j]


@inlined
def accumulate(settings: Settings, statistics: Column, f: Column, reward: Value) -> None:
    """What pooling does in place of `observe`: add FR / σ² and FFᵀ / σ² to sums laid out as a posterior is.

    One more entry at the end counts the observations.
    """
    weight = where(reward == reward, 1.0 / settings.noise_variance, 0.0)
    known = where(reward == reward, reward, 0.0)
    statistics[row(len(settings.terms))] += where(reward == reward, 1.0, 0.0)
    for i in range(len(settings.terms)):
        start, scaled = row(i), f[i] * weight
        statistics[start] += scaled * known
        for j in range(i + 1):
            statistics[start + 1 + j] += scaled * f[j]
