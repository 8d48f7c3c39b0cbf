"""The rule against which regret is counted: knowing the truth, it sends most where the effect passes a threshold."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from offline.replay.users import SimulatedUsers
from offline.replay.variants import fixed_policy
from policy import Component
from policy.algorithm import Floats

SEARCHED_USERS = 2048
SAMPLED_POINTS = 20_000
STEPS = 12  # of a first sweep over thresholds, and of a second around the best of those


class BestRule(NamedTuple):
    policy: Component
    threshold: float
    gain: Floats | None  # each user's. None where a send has no later consequence, so each point can be scored alone


_found: WeakKeyDictionary[SimulatedUsers, BestRule] = WeakKeyDictionary()


def best_rule(users: SimulatedUsers) -> BestRule:
    """The threshold is 0, unless a send tires people or uses up a cap. Then it is the one that gains the most."""
    if users not in _found:
        world = users.world
        policy = fixed_policy(world.study, *world.limits)
        if world.fatigue.matters or world.study.policy.cap:
            threshold = _search(users, policy)
            _found[users] = BestRule(policy, threshold, users.totals(policy, threshold=threshold)["gain"].copy())
        else:
            _found[users] = BestRule(policy, 0.0, None)
    return _found[users]


def _search(users: SimulatedUsers, policy: Component) -> float:
    searched = np.arange(min(len(users.sources), SEARCHED_USERS))
    sampled = searched[: np.searchsorted(np.cumsum(users.decisions[searched]), SAMPLED_POINTS) + 1]
    effects = np.concatenate(
        [users.trace(policy, sampled, threshold=end).channels["effect"] for end in (-np.inf, np.inf)]
    )
    gains: dict[float, float] = {}

    def best_of(thresholds: list[float]) -> float:
        for threshold in set(thresholds) - set(gains):
            gain = users.totals(policy, searched, threshold=threshold)["gain"]
            gains[threshold] = float(np.mean(gain / users.decisions[searched]))
        return max(sorted(gains), key=gains.__getitem__)

    coarse = np.unique(np.quantile(effects, np.linspace(0, 1, STEPS + 1)))
    place = int(np.searchsorted(coarse, best_of([-np.inf, 0.0, np.inf, *coarse.tolist()])))
    around = coarse[np.clip([place - 1, place + 1], 0, len(coarse) - 1)]
    return best_of(np.linspace(around[0], around[1], STEPS + 1).tolist())
