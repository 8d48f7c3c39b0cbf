"""HeartSteps V2's sampler (Liao, Greenewald, Klasnja and Murphy 2020) in plain NumPy, as the baseline for `long_run`.

Each participant learns alone. Every night, value iteration over their dosage gives the margin by which a suggestion's
effect must exceed 0. Every array has a row for each participant.
"""

import numpy as np
from scipy.special import ndtr

DECAY, DISCOUNT = 0.95, 0.9
GRID = np.linspace(0, 20, 41)  # of dosages
LEARNED_SHARE = 0.25  # of the margin; the rest is the fixed one below
FIXED_MARGIN = np.interp(
    GRID, [0, 2, 4, 5, 6, 8, 10, 12, 15, 19], [0.239, 0.235, 0.228, 0.223, 0.215, 0.188, 0.168, 0.162, 0.159, 0.158]
)
RAMP = (0.5, 0.875)
WARM_UP_DAYS, WARM_UP_PROBABILITY = 7, 0.25


def weights_at(dosage: np.ndarray) -> np.ndarray:
    """The weights on `GRID` that interpolate at each dosage."""
    return (1 - np.abs(np.minimum(dosage, GRID[-1])[:, None] - GRID) / GRID[1]).clip(0)


AFTER_A_SEND, AFTER_NONE = weights_at(DECAY * GRID + 1).T, weights_at(DECAY * GRID).T


def margins(
    unavailable: np.ndarray | float, unsent: np.ndarray, effect: np.ndarray, available: np.ndarray, other: float = 0.0
) -> np.ndarray:
    """The margin at each dosage of `GRID`, from the fitted rewards there with the other features at their means.

    `available` is the share of points that were, and `other` the chance of another kind of message at a point.
    """
    value, change, share = np.zeros_like(unsent), np.inf, available[:, None]
    while change > 1e-4:
        up = value @ AFTER_A_SEND
        stay = other * up + (1 - other) * value @ AFTER_NONE
        best = np.maximum(unsent + DISCOUNT * stay, unsent + effect + DISCOUNT * up)
        value, earlier = share * best + (1 - share) * (unavailable + DISCOUNT * stay), value
        change = np.ptp(value - earlier, axis=1).max()  # a margin depends only on differences between dosages
    learned = DISCOUNT * (1 - other) * value @ (AFTER_NONE - AFTER_A_SEND)
    return LEARNED_SHARE * learned + (1 - LEARNED_SHARE) * FIXED_MARGIN


def probability(mean: np.ndarray, variance: np.ndarray, margin: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    return np.interp(ndtr((mean - margin) / np.sqrt(variance)), RAMP, limits)


class Regression:
    """Bayesian linear regression. A prior is two rows: the terms' means, and their variances."""

    def __init__(self, people: int, prior: np.ndarray, noise: float) -> None:
        self.precision = np.tile(np.diag(1 / prior[1]), (people, 1, 1))
        self.pull = np.tile(prior[0] / prior[1], (people, 1))
        self.noise = noise

    def observe(self, terms: np.ndarray, reward: np.ndarray) -> None:
        """Take in rewards of shape (people, points). NaN teaches nothing."""
        terms = np.where(np.isnan(reward)[..., None], 0, terms)
        self.precision += terms.mT @ terms / self.noise
        self.pull += np.einsum("pti,pt->pi", terms, np.nan_to_num(reward)) / self.noise

    def posterior(self) -> tuple[np.ndarray, np.ndarray]:
        covariance = np.linalg.inv(self.precision)
        return np.einsum("pij,pj->pi", covariance, self.pull), covariance


class Learner:
    """V2's two fits at available points: on f₁ where nothing was sent, and on [f₁, π f₂, (A − π) f₂] everywhere."""

    def __init__(self, people: int, baseline_prior: np.ndarray, effect_prior: np.ndarray, noise: float) -> None:
        self.unsent = Regression(people, baseline_prior, noise)
        self.whole = Regression(people, np.hstack([baseline_prior, effect_prior, effect_prior]), noise)
        self.effects = effect_prior.shape[1]

    def observe(
        self, f1: np.ndarray, f2: np.ndarray, action: np.ndarray, chance: np.ndarray, reward: np.ndarray
    ) -> None:
        self.unsent.observe(f1, np.where(action, np.nan, reward))
        blocks = [f1, chance[..., None] * f2, (action - chance)[..., None] * f2]
        self.whole.observe(np.concatenate(blocks, axis=2), reward)

    def posterior(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The baseline's means, and the effect's means and covariance."""
        mean, covariance = self.whole.posterior()
        return self.unsent.posterior()[0], mean[:, -self.effects :], covariance[:, -self.effects :, -self.effects :]
