"""The mathematics of pooling, compiled over a cohort laid out in batches of lanes.

A participant's coefficients are θ + u, where θ has the study's prior and u ~ N(0, D) with D diagonal. Their
statistics are b = ΣFR / σ² and S = ΣFFᵀ / σ². With C = (S + D⁻¹)⁻¹, they tell the population W = D⁻¹ − D⁻¹CD⁻¹ in
precision and w = D⁻¹Cb in precision times mean. A population is the posterior N(m, V) of θ, followed by D.

Under full pooling D is 0: everybody's statistics are simply added to the prior.
"""

import math

import numpy as np

from policy.algorithm import FULL, Floats, Settings, entry, row
from policy.compiling import compiled, inlined
from policy.lanes import LANES, WIDTH, Column, Value, batches, lanes, where

ROUNDS = 4  # of Fisher scoring for D, and of reweighting

# D is estimated as a multiple of the prior variance. The root of that multiple has a half-Cauchy prior, which
# keeps a small cohort near "people differ a little" and lets a large one say otherwise.
TYPICAL_SPREAD = 0.5
_SPREADS = np.geomspace(0.01, 10, 48)
_LOG_PRIOR = np.log(_SPREADS / (1 + (_SPREADS / TYPICAL_SPREAD) ** 2))
# How far a term's multiple strays from that of the effect or baseline as a whole, unless it is 2 SE or more away.
TERM_SPREAD = 0.7

# A participant loses weight beyond these multiples of the cohort's median, as the square of the excess.
LEVERAGE_LIMIT = 4.0
SURPRISE_LIMIT = 2.5
_SQUARED_SCORE_LIMIT = 16.0


@inlined
def _solve(system: Column, terms: int, room: Column) -> None:
    """Turn (b, A), laid out as a posterior is, into (A⁻¹b, A⁻¹), by bordering the inverse one term at a time."""
    for i in range(terms):
        start = row(i)
        pivot, rest = system[start + 1 + i], system[start]
        for j in range(i):
            border = system[start + 1 + j]
            total = system[row(j) + 1 + j] * border
            for k in range(j):
                total += system[row(j) + 1 + k] * system[start + 1 + k]
                room[k] += system[row(j) + 1 + k] * border
            room[j] = total
            rest -= border * system[row(j)]
        for j in range(i):
            pivot -= system[start + 1 + j] * room[j]
        inverse = 1.0 / pivot
        system[start], system[start + 1 + i] = rest * inverse, inverse
        for j in range(i):
            scaled = room[j] * inverse
            system[row(j)] -= scaled * rest
            system[start + 1 + j] = 0.0 - scaled
            for k in range(j + 1):
                system[row(j) + 1 + k] += scaled * room[k]


@compiled(_nrt=False)
def _own_part(statistics: Floats, variances: Floats, out: Floats, room: Floats) -> None:
    """(Cb, C) for a batch."""
    given, system = lanes(statistics), lanes(out)
    for index in range(row(len(variances))):
        system[index] = given[index]
    for i, variance in enumerate(variances):
        system[entry(i, i)] += 1.0 / variance
    _solve(system, len(variances), lanes(room))


@compiled(_nrt=False)
def _add_evidence(own_part: Floats, variances: Floats, weights: Floats, sums: Floats) -> None:
    """Turn a batch's (Cb, C) into (w, W), and add it to the sums."""
    evidence, total, weight = lanes(own_part), lanes(sums), lanes(weights)[0]
    for i, variance in enumerate(variances):
        start = row(i)
        evidence[start] *= 1.0 / variance
        total[start] += weight * evidence[start]
        for j in range(i + 1):
            told = evidence[start + 1 + j] * (-1.0 / (variance * variances[j])) + (i == j) / variance
            evidence[start + 1 + j] = told
            total[start + 1 + j] += weight * told


@compiled(_nrt=False)
def _score(
    evidence: Floats, population: Floats, scales: Floats, weights: Floats, surprise: Floats, sums: Floats
) -> None:
    """Add a batch's score and information for D / `scales` to the sums, and note how surprising each member is."""
    told, total, weight, terms = lanes(evidence), lanes(sums), lanes(weights)[0], len(scales)
    squares = 0.0 * weight
    for i in range(terms):
        residual, information = told[row(i)], 0.0 * weight
        for j in range(terms):
            residual -= told[entry(i, j)] * population[row(j)]
            information += told[entry(i, j)] * told[entry(i, j)] * scales[j]
        # A residual is smaller than it would be had its owner not helped to fit the population.
        expected = told[entry(i, i)] * max(1.0 - weight * told[entry(i, i)] * population[entry(i, i)], 0.05)
        informed = expected * scales[i] > 1e-9  # below that is only rounding, which must not steer D
        square: Value = where(informed, residual * residual / expected, 0.0)
        squares += square
        total[2 * i] += informed * weight * expected * (min(square, _SQUARED_SCORE_LIMIT) - 1.0) * (scales[i] / 2)
        total[2 * i + 1] += weight * information * (scales[i] / 2)
    lanes(surprise)[0] = squares * (1.0 / terms)


@compiled(_nrt=False)
def _sum_lanes(sums: Floats, out: Floats) -> None:
    """Add each row's lanes to `out`, and clear them."""
    for index in range(len(out)):
        out[index] += sum(lanes(sums)[index])
        lanes(sums)[index] = 0.0


@compiled
def _discount(values: Floats, present: Floats, limit: float, out: Floats) -> None:
    """Scale `present` down where a value is over `limit` times the median. A value of 1 is ordinary.

    The median is found in a histogram of logarithms, with two ordinary values to outvote a lone participant.
    """
    counts = np.zeros(400)
    counts[0] = 2
    for index, value in enumerate(values):
        counts[int(min(8 * math.log(value), 399.0)) if value > 1 else 0] += present[index] > 0
    median, remaining = 0, counts.sum() / 2 - counts[0]
    while remaining > 0:
        median += 1
        remaining -= counts[median]
    cutoff = limit * math.exp(median / 8)
    for index, value in enumerate(values):
        out[index] = present[index] * (cutoff / max(value, cutoff)) ** 2


@compiled
def _refit_multiples(multiples: Floats, slopes: Floats) -> None:
    """One scoring step for a group of terms. `slopes` holds each term's score and information in turn."""
    information = pull = 0.0  # the log likelihood of a common multiple x is about pull·x − information·x²/2
    for term, multiple in enumerate(multiples):
        information += slopes[2 * term + 1]
        pull += slopes[2 * term] + slopes[2 * term + 1] * multiple
    density, peak = np.zeros(len(_SPREADS)), -math.inf
    for index, spread in enumerate(_SPREADS):
        density[index] = _LOG_PRIOR[index] + pull * spread**2 - information * spread**4 / 2
        peak = max(peak, density[index])
    mass = moment = 0.0
    for index, spread in enumerate(_SPREADS):
        weight = math.exp(density[index] - peak)
        mass, moment = mass + weight, moment + weight * spread
    common = (moment / mass) ** 2
    for term, multiple in enumerate(multiples):
        score, information = slopes[2 * term], slopes[2 * term + 1]
        lean = score + information * (multiple - common)
        clear_excess = (lean**2 - 4 * information) / information**2 if lean**2 > 4 * information > 0 else 0.0
        step = lean / (information + 1 / ((TERM_SPREAD * common) ** 2 + clear_excess))
        multiples[term] = min(max(common + step, common / 10), _SPREADS[-1] ** 2)


@inlined
def _start_from_prior(settings: Settings, system: Floats) -> None:
    """The prior as a system for `_solve`: precision times mean, and precision."""
    for index in range(len(settings.prior)):
        system[index] = 0.0
    for i in range(len(settings.terms)):
        variance = settings.prior[entry(i, i)]
        system[row(i)], system[entry(i, i)] = settings.prior[row(i)] / variance, 1.0 / variance


@compiled(_nrt=False)
def _add_members(cohort: Floats, members: int, out: Floats) -> None:
    for batch in range(len(cohort)):
        present = lanes(LANES)[0] < members - batch * WIDTH
        for index in range(len(out)):
            out[index] += sum(where(present, lanes(cohort[batch])[index], 0.0))


@compiled
def estimate(settings: Settings, cohort: Floats, members: int, fixed: Floats) -> Floats:
    """The population, from the statistics of the first `members` of a cohort of shape (batches, statistics, lanes).

    If `fixed` is not empty, it is taken as D and nobody is down-weighted.
    """
    terms, size = len(settings.terms), len(settings.prior)
    population, scales, multiples = np.zeros(size + terms), np.zeros(terms), np.zeros(terms)
    if settings.pooling == FULL:
        _start_from_prior(settings, population)
        _add_members(cohort, members, population[:size])
        _solve(population, terms, np.zeros(terms))
        return population

    variances = population[size:]
    for i in range(terms):
        scales[i] = settings.prior[entry(i, i)]
        multiples[i] = fixed[i] / scales[i] if len(fixed) else TYPICAL_SPREAD**2

    seats = len(cohort) * WIDTH
    trust, weights, extremity = np.zeros(seats), np.zeros(seats), np.zeros(seats)
    for member in range(members):
        statistics = cohort[member // WIDTH, :, member % WIDTH]
        if statistics[size]:
            trust[member] = weights[member] = 1.0
            for i in range(terms):
                extremity[member] += statistics[entry(i, i)] * settings.noise_variance / (statistics[size] * terms)
    if not len(fixed):
        _discount(extremity, trust, LEVERAGE_LIMIT, weights)
        _discount(extremity, trust, LEVERAGE_LIMIT, trust)

    evidence, work = batches(len(cohort), size), batches(2, max(size, 2 * terms))
    sums, room = work[0], work[1]
    for rounds_left in range(0 if len(fixed) else ROUNDS, -1, -1):
        _start_from_prior(settings, population)
        for i in range(terms):
            variances[i] = multiples[i] * scales[i]
        for batch in range(len(cohort)):
            _own_part(cohort[batch], variances, evidence[batch], room)
            _add_evidence(evidence[batch], variances, weights[batch * WIDTH :], sums)
        _sum_lanes(sums, population[:size])
        _solve(population, terms, np.zeros(terms))
        if rounds_left:
            for batch in range(len(cohort)):
                first = batch * WIDTH
                _score(evidence[batch], population, scales, weights[first:], extremity[first:], sums)
            slopes = np.zeros(2 * terms)
            _sum_lanes(sums, slopes)
            _refit_multiples(multiples[: settings.effects], slopes[: 2 * settings.effects])
            _refit_multiples(multiples[settings.effects :], slopes[2 * settings.effects :])
            _discount(extremity, trust, SURPRISE_LIMIT, weights)
    return population


@compiled
def personalize(settings: Settings, population: Floats, cohort: Floats, wanted: int, posteriors: Floats) -> None:
    """Fill the first `wanted` terms of each member's posterior: with G = CD⁻¹, N(Cb + Gm, C + GVGᵀ).

    Given θ, a member's coefficients depend on nobody else's data, so their own is counted exactly once.
    """
    size = len(settings.prior)
    if settings.pooling == FULL:
        for batch in range(len(cohort)):
            for index in range(row(wanted)):
                lanes(posteriors[batch])[index] = population[index]
        return
    work = batches(2, size)
    for batch in range(len(cohort)):
        _own_part(cohort[batch], population[size:], work[0], work[1])
        _add_population(work[0], population, population[size:], wanted, posteriors[batch], work[1])


@compiled(_nrt=False)
def _add_population(
    own_part: Floats, population: Floats, variances: Floats, wanted: int, out: Floats, room: Floats
) -> None:
    own, posterior, spread, terms = lanes(own_part), lanes(out), lanes(room), len(variances)
    for i in range(wanted):
        mean = own[row(i)]
        for k in range(terms):  # a row of G goes after that of GV in `spread`
            gain = spread[terms + k] = own[entry(i, k)] * (1.0 / variances[k])
            mean += gain * population[row(k)]
            total = gain * population[row(k) + 1 + k]
            for other in range(k):
                total += spread[terms + other] * population[row(k) + 1 + other]
                spread[other] += gain * population[row(k) + 1 + other]
            spread[k] = total
        for k in range(terms):
            spread[k] *= 1.0 / variances[k]
        posterior[row(i)] = mean
        for j in range(i + 1):
            covariance = own[entry(i, j)]
            for k in range(terms):
                covariance += spread[k] * own[entry(j, k)]
            posterior[entry(i, j)] = covariance
