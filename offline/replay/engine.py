"""The compiled loop that plays simulated users through `policy.algorithm`, a batch of lanes at a time."""

import math
from typing import NamedTuple

import numpy as np

from offline.replay.draws import deviation, uniform, user_key
from offline.replay.tape import ACTION, BASELINE, EFFECT, FEATURES, PROBABILITY, TIME, Tape
from policy.algorithm import (
    Floats,
    Integers,
    Settings,
    accumulate,
    drift,
    expected_effect,
    observe,
    regressors,
    row,
    send_probability,
)
from policy.compiling import compiled
from policy.lanes import WIDTH, batches, gather, lanes, where
from policy.normal import normal_cdf
from policy.population import estimate, personalize

# What is summed over each user's decisions, and what a trace holds for each decision before the posterior means.
TOTALS = ("expected_regret", "actual_regret", "sent", "held_back", "clipped", "favoured")
CHANNELS = ("probability", "unclipped", "action", "dosage", "effect", "reward", "estimate", "variance")
_TOTALS, _CHANNELS = len(TOTALS), len(CHANNELS)
NO_PROBE, WHOLE_EFFECT = -2, -1


class Rules(NamedTuple):
    """What holds in a replay whichever policy plays."""

    seed: int
    period: int  # decision points between batch updates
    pooled: bool
    best_low: float  # the limits of the best possible policy, against which regret is counted
    best_high: float
    deviations: Floats  # for each feature, the SD of a user's own deviation in its effect coefficient
    logged: bool  # take the logged actions and probabilities, and only report what the policy would have done
    own_dosage: bool  # with `logged`, let dosage count the policy's own draws rather than the logged actions
    probe: int  # `favoured` sums the posterior probability that this effect term, or the whole effect, is above 0


class Batch(NamedTuple):
    """Up to `WIDTH` users in mid-replay. The last axis of each array is the lanes."""

    keys: Integers
    traits: Floats  # the participant each user is drawn from, then their deviations
    learned: Floats  # the posterior given every outcome so far or, under pooling, the statistics
    known: Floats  # the posterior of the last batch update, which decisions use
    sent: Floats  # suggestions sent before each step
    totals: Floats
    scratch: Floats


@compiled
def seat(settings: Settings, tape: Tape, rules: Rules, users: Integers, sources: Integers, batch: Batch) -> int:
    """Put users in a batch's lanes, and return how many steps they need. Spare lanes repeat the last user."""
    steps = 0
    for lane in range(WIDTH):
        user = users[min(lane, len(users) - 1)]
        batch.keys[lane] = user_key(rules.seed, user)
        batch.traits[0, lane] = sources[user]
        for feature, sd in enumerate(rules.deviations):
            batch.traits[1 + feature, lane] = sd * deviation(batch.keys[lane], feature) if sd else 0.0
        steps = max(steps, tape.lengths[sources[user]])
    posterior, totals = lanes(batch.known if rules.pooled else batch.learned), lanes(batch.totals)
    for entry, value in enumerate(settings.prior):
        posterior[entry] = value
    for total in range(_TOTALS):
        totals[total] = 0.0
    return steps


@compiled(_nrt=False)
def play(
    settings: Settings,
    tape: Tape,
    rules: Rules,
    batch: Batch,
    decays: Floats,
    steps: range,
    trace: Floats,
) -> None:
    """Decide some steps for a batch. `decays[n]` is γⁿ; `trace` may be empty.

    Outcomes are observed as they come, but reach decisions only when `known` is refreshed after a night. That is
    Algorithm 1's batch update, with no second pass over the day.
    """
    traits, learned, known = lanes(batch.traits), lanes(batch.learned), lanes(batch.known)
    sent, totals, traced = lanes(batch.sent), lanes(batch.totals), lanes(trace)
    features, f, spread = lanes(batch.scratch[0]), lanes(batch.scratch[1]), lanes(batch.scratch[2])
    draws = batch.scratch[3]
    _, length, columns = tape.cells.shape
    terms = len(settings.terms)
    needed = terms if len(trace) else settings.effects
    cells, times = traits[0] * (length * columns), traits[0] * tape.earliest.shape[1]
    for lane in range(WIDTH):
        draws[1, lane] = lane
    each_lane = lanes(draws)[1]
    clock = night = 0.0 * cells

    for step in steps:
        cell = step * columns
        time, effect = gather(tape.cells, cell + TIME, cells), gather(tape.cells, cell + EFFECT, cells)
        for feature, sd in enumerate(rules.deviations):
            features[feature] = gather(tape.cells, cell + FEATURES + feature, cells)
            if sd:
                effect += traits[1 + feature] * features[feature]
        lanes(draws)[1] = time
        for lane in range(WIDTH):
            draws[0, lane] = uniform(batch.keys[lane], int(draws[1, lane]))

        if settings.gamma != 1:
            decay = gather(decays, 0, time - clock)
            drift(settings, learned, terms, decay)
            drift(settings, known, needed, decay)
            clock = time
        if not rules.pooled:
            for entry in range(row(needed)):
                known[entry] = where(time >= night, learned[entry], known[entry])
            night = (math.floor((time + 0.5) * (1.0 / rules.period)) + 1.0) * rules.period

        dosage = 0.0 * time
        if settings.strength:
            since = gather(tape.earliest, 0, times + max(time - settings.window, 0.0))
            dosage = sent[step] - gather(batch.sent, 0, since * WIDTH + each_lane)
        mean, variance = expected_effect(settings, known, features)
        probability, unclipped = send_probability(settings, mean, variance, dosage)
        live = effect == effect
        effect = where(live, effect, 0.0)
        action, centre = where(live, lanes(draws)[0] < probability, 0.0), probability
        drawn = action
        if rules.logged:
            action, centre = gather(tape.cells, cell + ACTION, cells), gather(tape.cells, cell + PROBABILITY, cells)
            # A draw that agrees with the logged action, so that the policy that ran sends just what it sent.
            draw = where(action > 0.0, lanes(draws)[0] * centre, centre + lanes(draws)[0] * (1.0 - centre))
            drawn = where(live, draw < probability, 0.0)
        sent[step + 1] = sent[step] + (drawn if rules.own_dosage else action)
        reward = gather(tape.cells, cell + BASELINE, cells) + action * effect

        best = where(effect > 0.0, rules.best_high, rules.best_low)
        totals[0] += (best - probability) * effect
        totals[1] += (best - action) * effect
        totals[2] += action
        totals[3] += where(dosage > settings.target, live, 0.0)
        totals[4] += where(probability == unclipped, 0.0, live)
        if len(trace):
            first = step * (_CHANNELS + terms)
            for channel, value in enumerate((probability, unclipped, action, dosage, effect, reward, mean, variance)):
                traced[first + channel] = value
            for term in range(terms):
                traced[first + _CHANNELS + term] = known[row(term)]
        if rules.probe != NO_PROBE:
            if rules.probe != WHOLE_EFFECT:
                mean, variance = known[row(rules.probe)], known[row(rules.probe + 1) - 1]
            totals[5] += where(live, normal_cdf(mean / math.sqrt(max(variance, 1e-300))), 0.0)

        regressors(settings, features, action, centre, f)
        if rules.pooled:
            accumulate(settings, learned, f, reward)
        else:
            observe(settings, learned, f, reward, spread)


@compiled
def new_batch(settings: Settings, tape: Tape, rules: Rules, learned: Floats, known: Floats) -> Batch:
    features = len(rules.deviations)
    return Batch(
        np.zeros(WIDTH, np.int64),
        batches(1, 1 + features)[0],
        learned,
        known,
        batches(1, tape.cells.shape[1] + 1)[0],
        batches(1, _TOTALS)[0],
        batches(4, max(features, len(settings.terms))),
    )


@compiled
def report(batch: Batch, users: Integers, totals: Floats) -> None:
    for lane, user in enumerate(users):
        for total in range(_TOTALS):
            totals[user, total] = batch.totals[total, lane]


@compiled
def play_alone(
    settings: Settings,
    tape: Tape,
    rules: Rules,
    users: Integers,
    sources: Integers,
    decays: Floats,
    totals: Floats,
    trace: Floats,
) -> None:
    """Play `users`, each learning alone, and fill their rows of `totals`. `trace` has a block for each batch."""
    posteriors = batches(2, len(settings.prior))
    batch = new_batch(settings, tape, rules, posteriors[0], posteriors[1])
    for index in range(len(trace)):
        seated = users[index * WIDTH : (index + 1) * WIDTH]
        steps = seat(settings, tape, rules, seated, sources, batch)
        play(settings, tape, rules, batch, decays, range(steps), trace[index])
        report(batch, seated, totals)


@compiled
def play_together(
    settings: Settings,
    tape: Tape,
    rules: Rules,
    users: Integers,
    sources: Integers,
    decays: Floats,
    totals: Floats,
    trace: Floats,
) -> None:
    """As `play_alone`, for one cohort that pools what it learns each night."""
    size, steps = len(settings.prior), 0
    statistics, posteriors = batches(len(trace), size + 1), batches(len(trace), size)
    cohort = [new_batch(settings, tape, rules, statistics[i], posteriors[i]) for i in range(len(trace))]
    for index, batch in enumerate(cohort):
        steps = max(steps, seat(settings, tape, rules, users[index * WIDTH : (index + 1) * WIDTH], sources, batch))
    needed = len(settings.terms) if trace.size else settings.effects
    for start in range(0, steps, rules.period):
        if statistics[:, size].any():  # until there is something to pool, everyone has the study's prior
            population = estimate(settings, statistics, len(users), np.zeros(0))
            personalize(settings, population, statistics, needed, posteriors)
        for index, batch in enumerate(cohort):
            play(settings, tape, rules, batch, decays, range(start, min(start + rules.period, steps)), trace[index])
    for index, batch in enumerate(cohort):
        report(batch, users[index * WIDTH : (index + 1) * WIDTH], totals)
