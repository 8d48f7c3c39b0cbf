"""Pilots with a known truth, randomized in ways that would mislead an unweighted fit."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from policy import parse_study

PLAIN = parse_study("""
name = "plain"
slots_per_day = 1
outcome = { range = [-1000, 1000] }
prior.baseline.intercept = { mean = 0, variance = 1 }
prior.effect.intercept = { mean = 0, variance = 1 }
policy = { noise_variance = 1, clip = [0.1, 0.9] }
""")
RULES = ("fixed", "confounded", "adaptive")


def pilot(people, days, rule="fixed", seed=0, effect=0.0, variance=0.0, burden=0.0, habituation=0.0):
    """Noise and participants' levels have SD 1, and their own effects the given `variance`.

    The confounded rule prompts those with a low level at 0.8 and the rest at 0.2. The adaptive one is Thompson sampling
    within 0.1 and 0.9, which holds back after recent sends.
    """
    random, size = np.random.default_rng(seed), (days, people)
    level, own = random.normal(size=people), effect + variance**0.5 * random.normal(size=people)
    available, draws, outcome = random.random(size) < 0.9, random.random(size), level + random.normal(size=size)
    probability = available * (np.where(level < 0, 0.8, 0.2) if rule == "confounded" else 0.5)
    dosage, (sums, counts), everybody = np.zeros(people), np.zeros((2, 2, people)), np.arange(people)
    for day in range(days):
        if rule == "adaptive":
            means, spread = sums / (counts + 1), np.sqrt((1 / (counts + 1)).sum(axis=0))
            gain = means[1] - means[0] - 0.05 * np.maximum(dosage - 8, 0)
            probability[day] = available[day] * ndtr(gain / spread).clip(0.1, 0.9)
        sent = (draws[day] < probability[day]) * 1
        outcome[day] += burden * dosage + sent * (own + habituation * dosage)
        sums[sent, everybody] += outcome[day] * available[day]
        counts[sent, everybody] += available[day]
        dosage = 0.95 * dosage + sent
    day, person = np.indices(size)
    table = {"participant": person, "day": day, "available": available * 1, "probability": probability}
    table |= {"action": (draws < probability) * 1, "outcome": outcome}
    return pd.DataFrame({name: values.ravel("F") for name, values in table.items()}).assign(slot=1)
