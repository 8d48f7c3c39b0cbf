"""Algorithm 1 in plain NumPy, sharing no code with `policy`: the yardstick for the service and the replay."""

import numpy as np
import pandas as pd
from scipy.stats import norm

TRANSFORMS = {"none": lambda x: x, "log": lambda x: np.log(x + 0.5), "sqrt": np.sqrt}


def feature(study, name, point):
    if name == "intercept":
        return 1.0
    spec = study.features[name]
    if spec.product:
        return (np.prod([feature(study, factor, point) for factor in spec.product]) - spec.mean) / spec.sd
    value = point.get(spec.input)
    if pd.isna(value) or value in study.sources[spec.input].missing:
        return 0.0
    if spec.equals is not None:
        value = float(value == spec.equals)
    if spec.above is not None:
        value = float(round(value, 10) > spec.above)
    if spec.clamp:
        value = np.clip(value, *spec.clamp)
    return (TRANSFORMS[spec.transform](value) - spec.mean) / spec.sd


def terms(study, point):
    return (
        np.array([feature(study, name, point) for name in part]) for part in (study.prior.baseline, study.prior.effect)
    )


def probabilities(study, rows, update_every=1, centre_on_logged=False):
    """The probability at each of one participant's rows, given their actions and outcomes."""
    policy, slots, p1 = study.policy, study.slots_per_day, len(study.prior.baseline)
    prior = [*study.prior.baseline.values(), *study.prior.effect.values()]
    mean0, cov0 = np.array([c.mean for c in prior]), np.diag([c.variance for c in prior])
    points = {row["day"] * slots + row["slot"] - 1: row for row in rows.to_dict("records")}

    def drift(mean, cov):
        g = policy.gamma
        return g * mean + (1 - g) * mean0, g**2 * cov + (1 - g**2) * cov0

    start, found = (mean0, cov0), dict.fromkeys(points, 0.0)
    for first in range(0, max(points) + 1, slots * update_every):
        batch = range(first, first + slots * update_every)
        mean, cov = start
        for t in batch:
            if t in points and points[t]["available"]:
                _, f2 = terms(study, points[t])
                m = f2 @ mean[p1:]
                if dosage := policy.dosage:
                    sent = sum(points[s]["action"] for s in range(t - dosage.window, t) if s in points)
                    m -= dosage.strength * max(sent - dosage.target, 0)
                found[t] = np.clip(norm.cdf(m / np.sqrt(f2 @ cov[p1:, p1:] @ f2)), *policy.clip)
            mean, cov = drift(mean, cov)
        mean, cov = start
        for t in batch:
            if (point := points.get(t)) and point["available"] and not pd.isna(point["outcome"]):
                f1, f2 = terms(study, point)
                centre = point["probability"] if centre_on_logged else found[t]
                f = np.r_[f1, (point["action"] - policy.action_centering * centre) * f2]
                gain = cov @ f / (policy.noise_variance + f @ cov @ f)
                reward = TRANSFORMS[study.outcome.transform](point["outcome"])
                mean, cov = mean + gain * (reward - f @ mean), cov - np.outer(gain, f @ cov)
            mean, cov = drift(mean, cov)
        start = mean, cov
    return np.array(list(found.values()))


def random_rows(rng, days, slots=5):
    """One participant of the default study, with gaps, unavailable points, and missing outcomes and inputs."""
    rows = pd.MultiIndex.from_product([range(days), range(1, slots + 1)], names=["day", "slot"]).to_frame(index=False)
    size = len(rows)
    rows["available"] = (rng.random(size) < 0.8).astype(int)
    rows["probability"] = 0.5 * rows.available
    rows["action"] = rng.integers(2, size=size) * rows.available
    rows["outcome"] = np.where(rng.random(size) < 0.15, np.nan, rng.integers(2000, size=size))
    rows["location"] = rng.choice(["home", "work", "other"], size)
    for name in ("steps_prev_30min", "steps_yesterday", "steps_sd_7d"):
        rows[name] = np.where(rng.random(size) < 0.15, np.nan, rng.integers(1500, size=size))
    rows["temperature"] = np.where(rng.random(size) < 0.15, -1024, rng.integers(30, size=size))
    return rows[(rng.random(size) < 0.85) | (rows.index == 0)].reset_index(drop=True)


def joint_posterior(mean, shared, own, design, reward, noise_variance):
    """Everyone's coefficients at once, where all share a draw of covariance `shared` and each adds one of `own`."""
    people = len(mean) // len(shared)
    cov = np.kron(np.ones((people, people)), shared) + np.kron(np.eye(people), own)
    gain = cov @ design.T @ np.linalg.inv(design @ cov @ design.T + noise_variance * np.eye(len(design)))
    return mean + gain @ (reward - design @ mean), cov - gain @ design @ cov
