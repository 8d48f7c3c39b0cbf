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
