"""Small made-up trials with a known truth."""

import numpy as np
import pandas as pd


def randomized(people=30, points=40, chances=(0.5,), seed=0, options=()):
    """No effect: `outcome` and `x` are noise. Each row's chance of a send is one of `chances`, split among options."""
    random, rows = np.random.default_rng(seed), people * points
    probability = random.choice(chances, rows)
    shares = np.arange(1, len(options) + 1) / sum(range(len(options) + 1)) if options else np.ones(1)
    action = (random.random(rows)[:, None] < probability[:, None] * np.cumsum(shares[::-1])).sum(axis=1)
    person, day = np.divmod(np.arange(rows), points)
    table = {"participant": person.astype(str), "day": day, "slot": 1, "available": 1, "probability": probability}
    table |= {"action": action, "outcome": random.normal(size=rows), "x": random.normal(size=rows)}
    table |= {f"probability_{name}": probability * share for name, share in zip(options, shares, strict=False)}
    return pd.DataFrame(table)


def answering(people=40, points=100, seed=1):
    """As `randomized`, under a policy that sends with probability 0.2 after a send, and otherwise 0.8."""
    draws, action = np.random.default_rng([seed, 1]).random((points, people)), np.zeros((points + 1, people), int)
    for point in range(points):
        action[point + 1] = draws[point] < 0.8 - 0.6 * action[point]
    columns = {"probability": 0.8 - 0.6 * action[:-1].ravel("F"), "action": action[1:].ravel("F")}
    return randomized(people, points, seed=seed).assign(**columns)
