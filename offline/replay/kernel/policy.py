"""The policy: the package `policy`'s own functions, called as the service and the nightly update call them."""

import math
from typing import NamedTuple

import numpy as np

from offline.replay.kernel.point import (
    ACTION,
    ALIKE,
    AVAILABLE,
    CAPPED,
    CELL,
    DOSAGE,
    DRAW,
    EFFECT,
    ESTIMATE,
    LOGGED_ACTION,
    OWN_ACTION,
    PROBABILITY,
    RANDOMIZED,
    REWARD,
    TIME,
    UNCLIPPED,
    VARIANCE,
    Point,
)
from policy.algorithm import (
    ALONE,
    BUDGET,
    Floats,
    Integers,
    Settings,
    accumulate,
    cost_of,
    drift,
    effect_weights,
    fill_regressors,
    moments,
    observe,
    row,
)
from policy.allocation import decide, is_capped
from policy.compiling import compiled, inlined
from policy.lanes import LANES, WIDTH, Column, Value, gather, lanes, where
from policy.options import choose
from policy.population import estimate, personalize

# The rows of `PolicyState.counters`.
CLOCK, NEXT_UPDATE, TOMORROW, SENT_TODAY, SPENT_TODAY, LAST_SEND = range(6)
COUNTERS = 6


class PolicyState(NamedTuple):
    settings: Settings
    learns: bool  # a rule that needs no learning still learns where a recorder asks what a sampler would believe
    slots: int
    period: int  # decision points between batch updates
    wanted: int  # how many terms `known` holds
    decays: Floats  # γⁿ
    window_starts: Floats  # for each row of the world's table, the place in `sent` at which the dosage window starts
    threshold: float  # unless it is NaN, the policy knows the truth, and sends most where the effect is above this
    logged: bool  # take the logged actions and probabilities, and only report what the policy would have done
    own_dosage: bool  # with `logged`, the policy counts its own draws as sent, and not the logged actions

    # These have a block for each batch or, where each batch is played to its end in one go, one block for all in turn.
    learned: Floats  # the posterior given every outcome so far or, under pooling, the statistics
    known: Floats  # the posterior of the last batch update, which decisions use
    sent: Floats  # a ring, whose size is a power of two, with the number of sends before each recent step
    counters: Floats


@inlined
def start(policy: PolicyState, block: int) -> None:
    """Give a batch the prior, and a past with no sends."""
    settings, counters = policy.settings, lanes(policy.counters[block])
    learned, known = lanes(policy.learned[block]), lanes(policy.known[block])
    for index in range(row(policy.wanted)):
        known[index] = settings.prior[index]
    if policy.learns and settings.pooling == ALONE:
        for index, value in enumerate(settings.prior):
            learned[index] = value
    for counter in range(COUNTERS):
        counters[counter] = -math.inf if counter == LAST_SEND else 0.0
    lanes(policy.sent[block])[0] = 0.0


@inlined
def act(policy: PolicyState, block: int, step: int, point: Point) -> None:
    """Give each option its probability, and draw the action."""
    settings, rows, chances = policy.settings, lanes(point.rows), lanes(point.chances)
    counters, sent, ring = lanes(policy.counters[block]), lanes(policy.sent[block]), policy.sent.shape[1] - 1
    time, available = rows[TIME], rows[AVAILABLE]
    if policy.learns:
        _catch_up(policy, block, time)

    dosage = capped = 0.0 * time
    if settings.strength:
        dosage = sent[step & ring] - _sent_before_the_window(policy, block, point)
    counts_today = settings.per_day or settings.gap or settings.rule == BUDGET
    if counts_today:
        same_day = time < counters[TOMORROW]
        counters[SENT_TODAY] *= same_day
        counters[SPENT_TODAY] *= same_day
        counters[TOMORROW] = _next_multiple(time, policy.slots)
        capped = available * is_capped(settings, counters[SENT_TODAY], time - counters[LAST_SEND])
    rows[DOSAGE], rows[CAPPED], rows[RANDOMIZED] = dosage, capped, available - capped

    if math.isnan(policy.threshold):
        known, features, sources = lanes(policy.known[block]), lanes(point.features), lanes(point.sources)
        decided = decide(settings, known, features, sources, dosage, counters[SPENT_TODAY], chances, lanes(point.room))
        rows[PROBABILITY], rows[UNCLIPPED], rows[ESTIMATE], rows[VARIANCE] = decided
        if policy.learns and not settings.learns:
            rows[ESTIMATE], rows[VARIANCE] = _unused_belief(settings, known, point)
    else:
        _decide_knowing_the_truth(policy, point)
    rows[PROBABILITY] = where(rows[RANDOMIZED], rows[PROBABILITY], 0.0)
    for option in range(settings.options):
        chances[option] = where(rows[RANDOMIZED], chances[option], 0.0)

    if policy.logged:
        _agree_with_the_log(point)
    rows[ACTION] = rows[OWN_ACTION] = choose(settings.options, chances, rows[DRAW])
    if policy.logged:
        rows[ACTION], rows[RANDOMIZED] = rows[LOGGED_ACTION], available
        if not policy.own_dosage:
            rows[OWN_ACTION] = rows[LOGGED_ACTION]

    sending = rows[OWN_ACTION] > 0.0
    if settings.strength:
        sent[(step + 1) & ring] = sent[step & ring] + sending
    if counts_today:
        counters[SENT_TODAY] += sending
        counters[SPENT_TODAY] += rows[PROBABILITY]
        counters[LAST_SEND] = where(sending, time, counters[LAST_SEND])


@inlined
def _sent_before_the_window(policy: PolicyState, block: int, point: Point) -> Value:
    if point.rows[ALIKE, 0]:
        return lanes(policy.sent[block])[int(policy.window_starts[int(point.rows[CELL, 0])])]
    place = gather(policy.window_starts, 0, lanes(point.rows)[CELL])
    return gather(policy.sent[block], 0, place * WIDTH + lanes(LANES)[0])


@inlined
def _next_multiple(time: Value, period: int) -> Value:
    return (math.floor((time + 0.5) * (1.0 / period)) + 1.0) * period


@inlined
def _catch_up(policy: PolicyState, block: int, time: Value) -> None:
    """Drift to the present, and make the batch update if one has fallen due.

    Outcomes are observed as they come, but reach decisions only when `known` is refreshed here. That is Algorithm 1's
    batch update, with no second pass over the day.
    """
    settings, counters = policy.settings, lanes(policy.counters[block])
    learned, known = lanes(policy.learned[block]), lanes(policy.known[block])
    if settings.gamma != 1:
        decay = gather(policy.decays, 0, time - counters[CLOCK])
        drift(settings, learned, len(settings.terms), decay)
        drift(settings, known, policy.wanted, decay)
        counters[CLOCK] = time
    due = time >= counters[NEXT_UPDATE]
    if settings.pooling == ALONE and any(due):
        for index in range(row(policy.wanted)):  # `where` would be a masked store, which is slow without AVX-512
            known[index] = due * learned[index] + (1.0 - due) * known[index]
        counters[NEXT_UPDATE] = _next_multiple(time, policy.period)


@inlined
def _unused_belief(settings: Settings, known: Column, point: Point) -> tuple[Value, Value]:
    """The posterior mean and variance of the effect of sending, averaged over the options."""
    shares, weights = lanes(point.regressors), lanes(point.room)
    for option in range(settings.options):
        shares[option] = 1.0 / settings.options
    effect_weights(settings, lanes(point.features), shares, weights)
    return moments(known, weights, settings.needed)


@inlined
def _decide_knowing_the_truth(policy: PolicyState, point: Point) -> None:
    settings, rows, effects, chances = policy.settings, lanes(point.rows), lanes(point.effects), lanes(point.chances)
    probability = where(rows[EFFECT] > policy.threshold, settings.high, settings.low)
    best, largest = 0.0 * probability, effects[0]
    for option in range(1, settings.options):
        best, largest = where(effects[option] > largest, option, best), max(effects[option], largest)
    for option in range(settings.options):
        chances[option] = probability * (settings.floor + (1.0 - settings.options * settings.floor) * (best == option))
    rows[PROBABILITY] = rows[UNCLIPPED] = probability


@inlined
def _agree_with_the_log(point: Point) -> None:
    """Move the draw to where it gives the logged action, so that the policy that ran sends just what it sent."""
    rows, logged = lanes(point.rows), lanes(point.logged_chances)
    draw = passed = 0.0 * rows[DRAW]
    for option in range(len(point.chances)):
        draw = where(rows[LOGGED_ACTION] == option + 1.0, passed + rows[DRAW] * logged[option], draw)
        passed += logged[option]
    rows[DRAW] = where(rows[LOGGED_ACTION] > 0.0, draw, passed + rows[DRAW] * (1.0 - passed))


@inlined
def learn(policy: PolicyState, block: int, point: Point) -> None:
    settings, rows, features = policy.settings, lanes(point.rows), lanes(point.features)
    learned, regressors = lanes(policy.learned[block]), lanes(point.regressors)
    chances = lanes(point.logged_chances if policy.logged else point.chances)
    reward = where(rows[RANDOMIZED], rows[REWARD] - cost_of(settings, features, rows[ACTION]), math.nan)
    if not any(reward == reward):
        return
    fill_regressors(settings, features, rows[ACTION], chances, regressors)
    if settings.pooling == ALONE:
        observe(settings, learned, regressors, reward, lanes(point.room))
    else:
        accumulate(settings, learned, regressors, reward)


@compiled
def pool(policy: PolicyState, members: Integers, observed: Floats) -> None:
    """The batch update of cohorts with so many members, which fill whole batches one cohort after another.

    `observed` has each cohort's count of outcomes at its last update. Until there is one, everybody has the prior.
    """
    settings, first = policy.settings, 0
    for cohort, size in enumerate(members):
        stop, count = first + (size + WIDTH - 1) // WIDTH, 0.0
        for batch in range(first, stop):
            count += sum(lanes(policy.learned[batch])[len(settings.prior)])
        if count > observed[cohort]:
            population = estimate(settings, policy.learned[first:stop], size, np.zeros(0))
            personalize(settings, population, policy.learned[first:stop], policy.wanted, policy.known[first:stop])
        first, observed[cohort] = stop, count
