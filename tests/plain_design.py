"""Every key of a study file in plain NumPy, written from the methods page and sharing no code with `policy`.

A point is a dict with `day`, `slot`, `action`, `probability`, `outcome`, the inputs and, where there are several,
`component`. `study` has the deciding component in view. A belief is a mean and a covariance over each option's effect
terms, the baseline terms and then any probability terms.
"""

from fractions import Fraction

import numpy as np
import pandas as pd
from scipy.integrate import quad
from scipy.special import expit, ndtr

from tests.plain import TRANSFORMS, feature, terms


def component_of(study, point):
    return point["component"] if len(study.names) > 1 else study.component


def time_of(study, point):
    """The latest point of the deciding component at or before this one."""
    theirs = study.components[component_of(study, point)].slots_per_day
    moment = int(point["day"]) + Fraction(2 * int(point["slot"]) - 1, 2 * theirs)
    time = (int(point["day"]) + 1) * study.slots_per_day
    while Fraction(2 * time + 1, 2 * study.slots_per_day) > moment:
        time -= 1
    return time


def histories(study, log, day, slot):
    """Each history's value, from a participant's points as they stood at the decision."""
    now, found = day * study.slots_per_day + slot - 1, {}
    timed = [(time_of(study, point), point) for point in log] if study.history else []
    for name, spec in study.history.items():
        counted = [(t, p) for t, p in timed if component_of(study, p) in (spec.components or [study.component])]
        if spec.of == "sent":
            sends = [t for t, p in counted if p["action"] > 0]
            known = [(t, sends.count(t)) for t in {*range(now), *sends}]
        else:
            codes = study.inputs[spec.of].missing if spec.of in study.inputs else ()
            known = [(t, p[spec.of]) for t, p in counted if not pd.isna(p.get(spec.of)) and p[spec.of] not in codes]
        weighted = [(spec.decay ** (now - t - 1), y) for t, y in known if 1 <= now - t <= (spec.window or np.inf)]
        total, weight = sum(w * y for w, y in weighted), sum(w for w, _ in weighted)
        found[name] = total if spec.kind == "sum" else total / weight if weighted else np.nan
    return found


def counts(study, log, day, slot):
    """The dosage, the probability spent today, and whether the cap holds. Points decided ahead count too."""
    policy, now = study.policy, day * study.slots_per_day + slot - 1
    own = [p for p in log if component_of(study, p) == study.component and (p["day"], p["slot"]) != (day, slot)]
    sends = [time_of(study, p) for p in own if p["action"] > 0]
    window = policy.dosage.window if policy.dosage else 0
    dosage = max(sum(end - window <= t <= end for t in sends) for end in range(now, now + window + 1))
    capped = bool(policy.cap) and (
        sum(t // study.slots_per_day == day for t in sends) >= (policy.cap.per_day or np.inf)
        or any(abs(t - now) <= policy.cap.gap for t in sends)
    )
    return dosage, sum(p["probability"] for p in own if p["day"] == day), capped


def prior(study):
    effects = [
        study.prior.options.get(option, {}).get(term, usual)
        for option in study.options or [None]
        for term, usual in study.prior.effect.items()
    ]
    everything = [*effects, *study.prior.baseline.values(), *(effects if study.policy.probability_terms else [])]
    return np.array([c.mean for c in everything], float), np.diag([float(c.variance) for c in everything])


def drifted(study, belief, steps):
    (mean, cov), (mean0, cov0), g = belief, prior(study), study.policy.gamma**steps
    return g * mean + (1 - g) * mean0, g**2 * cov + (1 - g**2) * cov0


def chance_of_best(mean, cov):
    """Mendell and Elston's approximation, conditioning from the last rival to the first, and scaled to add up to 1."""
    found = []
    for k in range(len(mean)):
        leads = np.eye(len(mean))[k] - np.delete(np.eye(len(mean)), k, axis=0)
        m, v, chance = leads @ mean, leads @ cov @ leads.T, 1.0
        while len(m):
            sd = np.sqrt(max(v[-1, -1], 1e-300))
            chance *= ndtr(m[-1] / sd)
            z, slope = np.clip(m[-1] / sd, -6, 40), v[-1, :-1] / sd
            shift = np.exp(-z * z / 2) / np.sqrt(2 * np.pi) / ndtr(z)
            m, v = m[:-1] + slope * shift, v[:-1, :-1] - np.outer(slope, slope) * shift * (shift + z)
        found.append(chance)
    return np.array(found) / sum(found)


def expected_logistic(mean, sd):
    def weighted(z):
        return expit(mean + sd * z) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    knees = sorted({float(np.clip((x - mean) / max(sd, 1e-9), -8.5, 8.5)) for x in (-30, -5, 0, 5, 30)})
    return quad(weighted, -9, 9, points=knees, epsabs=1e-12, epsrel=1e-12, limit=200)[0]


def chances(study, belief, point, dosage=0, spent=0.0):
    """Each option's probability at an available point, which must hold its histories too."""
    policy, rule, count = study.policy, study.policy.allocation, study.option_count
    (mean, cov), (f1, f2), (low, high) = belief, terms(study, point), policy.clip
    if policy.warm_up and point["day"] < policy.warm_up.days:
        proportions = np.array(rule.probabilities or [1] * count)
        return policy.warm_up.probability * proportions / proportions.sum()
    if rule.rule == "fixed":
        return np.array(rule.probabilities)

    effects = np.zeros((count, len(mean)))
    effects[:, : count * len(f2)] = np.kron(np.eye(count), f2)
    floor = policy.option_floor or 0.3 / count
    shares = floor + (1 - count * floor) * chance_of_best(effects @ mean, effects @ cov @ effects.T)
    weights = shares @ effects
    if long_run := policy.long_run:
        name, spec = long_run.feature, study.features[long_run.feature]
        decay = study.history[spec.input].decay
        c = long_run.availability * long_run.discount / ((1 - long_run.discount * decay) * spec.sd)
        weights[count * len(f2) + list(study.prior.baseline).index(name)] += c
        if policy.probability_terms:
            picked = np.array([term == name for term in study.prior.effect])
            weights[count * len(f2) + len(f1) :] += c * point[spec.input] * (1 - decay) * np.kron(shares, picked)
    m, sd = weights @ mean, np.sqrt(weights @ cov @ weights)
    if policy.dosage:
        m -= policy.dosage.strength * max(dosage - policy.dosage.target, 0)

    probability = ndtr(m / max(sd, 1e-150))
    if rule.rule == "ramp":
        probability = np.interp(probability, rule.between, policy.clip)
    elif rule.rule == "smooth":
        probability = low + (high - low) * expected_logistic(rule.steepness * (m - rule.centre), rule.steepness * sd)
    elif rule.rule == "budget":
        remaining = point.get(rule.remaining)
        if pd.isna(remaining) or remaining in study.inputs[rule.remaining].missing:
            remaining = study.slots_per_day - point["slot"]
        probability = (rule.per_day - spent) / (1 + remaining)
    return np.clip(probability, low, high) * shares


def observation(study, point, logged_chances):
    """The regressors and the reward of a point that was available and has an outcome."""
    policy, (f1, f2), p = study.policy, terms(study, point), np.atleast_1d(logged_chances)
    taken = np.arange(1, len(p) + 1) == point["action"]
    f = np.r_[np.kron(taken - policy.action_centering * p, f2), f1, np.kron(p, f2) if policy.probability_terms else []]
    cost = sum(amount * feature(study, term, point) for term, amount in policy.cost.items())
    return f, TRANSFORMS[study.outcome.transform](point["outcome"]) - cost * (point["action"] > 0)


def conditioned(study, belief, observations):
    """Bayes' rule for a list of `observation`s, all at once."""
    (mean, cov), noise = belief, study.policy.noise_variance
    if not observations:
        return belief
    design, rewards = map(np.array, zip(*observations, strict=True))
    cov_after = np.linalg.inv(np.linalg.inv(cov) + design.T @ design / noise)
    return mean + cov_after @ design.T @ (rewards - design @ mean) / noise, cov_after


def alone(study, timed, now):
    """The belief at time `now`, from a dict of one participant's `observation`s by time."""
    belief, clock = prior(study), 0
    for time in sorted(timed):
        belief, clock = conditioned(study, drifted(study, belief, time - clock), [timed[time]]), time
    return drifted(study, belief, now - clock)


def unpacked(numbers, size):
    """A belief from the start of a stored posterior or population, and the numbers after it."""
    mean, cov, numbers = np.zeros(size), np.zeros((size, size)), list(numbers)
    for i in range(size):
        mean[i] = numbers.pop(0)
        for j in range(i + 1):
            cov[i, j] = cov[j, i] = numbers.pop(0)
    return (mean, cov), np.array(numbers)


def within(study, population, observations):
    """One participant's belief under partial pooling, given the stored population and its variances between people."""
    (mean, cov), between = unpacked(population, len(prior(study)[0]))
    own_mean, own_cov = conditioned(study, (mean, np.diag(between)), observations)
    gain = own_cov / between
    return own_mean, own_cov + gain @ cov @ gain.T


def estimated_population(study, cohort):
    """The one step that is not plain: the robust estimate of the population, which `test_pooling` checks apart."""
    from policy import Component

    noise, size, states = study.policy.noise_variance, len(prior(study)[0]), []
    for observations in cohort:
        b = sum((f * reward for f, reward in observations), np.zeros(size)) / noise
        s = sum((np.outer(f, f) for f, _ in observations), np.zeros((size, size))) / noise
        states.append([*(x for i in range(size) for x in (b[i], *s[i, : i + 1])), len(observations)])
    return Component(study).population(states)


def trial_chances(study, rows):
    """The chances, histories and cap at each of the component's rows of a table, given its actions and outcomes.

    Everyone starts together, each outcome comes in before the next point, and each night learns its day.
    """
    logs = {who: own.reset_index().to_dict("records") for who, own in rows.groupby("participant", observed=True)}
    seen, found = {who: {} for who in logs}, {}
    for day in range(rows.day.max() + 1):
        known = {who: dict(timed) for who, timed in seen.items()}
        cohort = [list(timed.values()) for timed in known.values()]
        population = estimated_population(study, cohort) if study.policy.pooling is True and any(cohort) else None
        for who, log in logs.items():
            today = [p for p in log if p["day"] == day and component_of(study, p) == study.component]
            for point in sorted(today, key=lambda p: p["slot"]):
                now = time_of(study, point)
                before = [p for p in log if time_of(study, p) < now]
                point |= histories(study, before, day, point["slot"])
                dosage, spent, capped = counts(study, before, day, point["slot"])
                if population is not None:
                    belief = within(study, population, list(known[who].values()))
                elif study.policy.pooling:
                    belief = conditioned(study, prior(study), [each for own in cohort for each in own])
                else:
                    belief = alone(study, known[who], now)
                live = bool(point["available"]) and not capped
                p = chances(study, belief, point, dosage, spent) * live
                point["probability"] = p.sum()
                if live and not pd.isna(point["outcome"]):
                    seen[who][now] = observation(study, point, p)
                found[point[rows.index.name or "index"]] = {
                    "probability": p.sum(),
                    **{f"probability_{name}": chance for name, chance in zip(study.options, p, strict=False)},
                    **{name: point[name] for name in study.history},
                    "capped": capped,
                }
    return pd.DataFrame.from_dict(found, orient="index").sort_index()
