"""The estimators with every matrix written out."""

import numpy as np
from scipy import optimize, stats


def textbook(rows, controls, moderators, centre=None, options=(), extra=1):
    """Boruvka et al. (2018). A row for each option and term: estimate, se, low, high and p."""
    action, outcome = rows["action"].to_numpy(), rows["outcome"].to_numpy()
    chances = rows[[f"probability_{name}" for name in options] or ["probability"]].to_numpy()
    centre = np.broadcast_to(chances.mean(axis=0) if centre is None else np.reshape(centre, (-1, 1)), chances.shape)
    taken = [np.column_stack([1 - p.sum(axis=1), p])[range(len(rows)), action] for p in (centre, chances)]
    weights = taken[0] / taken[1] * extra
    effects = np.column_stack([np.ones(len(rows)), *moderators])
    blocks = [((action == k + 1) - centre[:, k])[:, None] * effects for k in range(chances.shape[1])]
    design = np.column_stack([*controls, effects, *blocks])
    bread = np.linalg.inv(design.T * weights @ design)
    coefficients, meat = bread @ (design.T * weights @ outcome), 0
    for own in rows.groupby("participant").indices.values():
        x, w = design[own], np.diag(weights[own])
        score = x.T @ w @ np.linalg.inv(np.eye(len(own)) - x @ bread @ x.T @ w) @ (outcome[own] - x @ coefficients)
        meat += np.outer(score, score)
    last = slice(-len(blocks) * effects.shape[1], None)
    estimate, se = coefficients[last], np.sqrt(np.diag(bread @ meat @ bread))[last]
    t = stats.t(rows["participant"].nunique() - design.shape[1])
    limits = (estimate + se * q for q in t.ppf([0.025, 0.975]))
    return np.column_stack([estimate, se, *limits, 2 * t.sf(abs(estimate / se))])


def log_ratios(rows, control, options):
    """The root of the equations of Qian et al. (2021), with an effect for each option."""
    sent = rows[["action"]].to_numpy() == np.arange(1, len(options) + 1)
    chances, z = rows[[f"probability_{name}" for name in options]].to_numpy(), np.c_[np.ones(len(rows)), control]
    centre = chances.mean(axis=0)
    weights = np.where(sent.any(axis=1), (sent * centre / chances).sum(1), (1 - centre.sum()) / (1 - chances.sum(1)))

    def equations(theta):
        residuals = rows["outcome"].to_numpy() * np.exp(-(sent @ theta[2:])) - np.exp(z @ theta[:2])
        return np.c_[z, sent - centre].T @ (weights * residuals)

    return optimize.fsolve(equations, np.zeros(2 + len(options)), xtol=1e-12)[2:]
