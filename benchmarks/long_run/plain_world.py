"""A world that remembers, in plain NumPy, for a sampler that the replay does not have: V2's."""

from collections.abc import Callable

import numpy as np

from benchmarks.long_run import v2
from offline.replay.users import SimulatedUsers
from offline.tables.features import feature_table
from policy import Study

Rule = Callable[[int, np.ndarray, np.ndarray], np.ndarray]  # the time, dosages and true effects give probabilities


class PlainWorld:
    """Users with the contexts, rewards and fatigue of some simulated ones, and random numbers of their own.

    Arrays have a row for each user and a column for each point in time.
    """

    def __init__(self, users: SimulatedUsers, count: int) -> None:
        world, random = users.world, np.random.default_rng(users.seed)
        self.fatigue, self.limits, self.slots = world.fatigue, world.limits, world.study.slots_per_day
        time = (world.rows["day"] * self.slots + world.rows["slot"] - 1).to_numpy()
        owner = world.participants.get_indexer(world.rows["participant"])

        def on_grid(values: object) -> np.ndarray:
            grid = np.zeros((len(world.participants), (time.max() // self.slots + 1) * self.slots))
            grid[owner, time] = values
            return grid[users.sources[:count]]

        self.features = {name: on_grid(values) for name, values in feature_table(world.rows, world.study).items()}
        self.available = on_grid(world.rows["available"]) == 1
        self.baseline = on_grid(world.baseline) + random.choice(world.noise, self.available.shape)
        self.effect = on_grid(world.effects[:, 0])
        for term, sd in world.deviations.items():
            self.effect += random.normal(0, sd, (len(self.effect), 1)) * self.features[term]
        self.draws = random.random(self.available.shape)

    def gain(self, rule: Rule, observe: Callable[..., None] = lambda *_: None) -> float:
        """What sends add to the mean user's mean reward at available points."""
        burden, habituation, decay, onset = self.fatigue
        exposure, dosage, total = np.zeros((3, len(self.effect)))
        for time, available in enumerate(self.available.T):
            effect, carried = self.effect[:, time] + habituation * exposure, burden * (exposure - onset).clip(0)
            chance = available * rule(time, dosage, effect)
            action = self.draws[:, time] < chance
            observe(
                time, action, chance, np.where(available, self.baseline[:, time] + carried + action * effect, np.nan)
            )
            total += available * (carried + chance * effect)
            exposure, dosage = decay * exposure + action, v2.DECAY * dosage + action
        return float(np.mean(total / self.available.sum(axis=1)))

    def threshold_gain(self, threshold: float) -> float:
        return self.gain(lambda time, dosage, effect: np.where(effect > threshold, *self.limits[::-1]))

    def v2_gain(self, study: Study, feature: str) -> float:
        """With a study's terms, priors and limits. `feature` is its standardized dosage."""
        parts = (study.prior.baseline, study.prior.effect)
        priors = (np.array([(one.mean, one.variance) for one in terms.values()]).T for terms in parts)
        learner, scale = v2.Learner(len(self.effect), *priors, study.policy.noise_variance), study.features[feature]
        features = self.features | {feature: np.zeros_like(self.effect)}
        today, night = [], {}

        def fitted(terms: list[str], coefficients: np.ndarray, now: int) -> np.ndarray:
            """At each dosage of the grid, with the other features at their means so far."""
            seen = self.features["intercept"][:, :now].sum(axis=1, keepdims=True).clip(1)
            grid = (v2.GRID - scale.mean) / scale.sd
            values = (
                grid if term == feature else features[term][:, :now].sum(axis=1, keepdims=True) / seen for term in terms
            )
            return sum(value * coefficient[:, None] for value, coefficient in zip(values, coefficients.T, strict=True))

        def rule(time: int, dosage: np.ndarray, _: np.ndarray) -> np.ndarray:
            features[feature][:, time] = (dosage - scale.mean) / scale.sd
            if time < v2.WARM_UP_DAYS * self.slots:
                return np.full(len(dosage), v2.WARM_UP_PROBABILITY)
            if time % self.slots == 0:
                unsent, night["mean"], night["covariance"] = learner.posterior()
                rewards = fitted(list(parts[0]), unsent, time), fitted(list(parts[1]), night["mean"], time)
                night["margins"] = v2.margins(0.0, *rewards, self.available[:, :time].mean(axis=1))
            f2 = np.column_stack([features[term][:, time] for term in parts[1]])
            variance = np.einsum("pi,pij,pj->p", f2, night["covariance"], f2).clip(1e-300)
            margin = (v2.weights_at(dosage) * night["margins"]).sum(axis=1)
            return v2.probability((f2 * night["mean"]).sum(axis=1), variance, margin, self.limits)

        def observe(time: int, *point: np.ndarray) -> None:
            today.append(point)
            if len(today) == self.slots:
                day = slice(time + 1 - self.slots, time + 1)
                f1, f2 = (np.stack([features[term][:, day] for term in terms], axis=2) for terms in parts)
                learner.observe(f1, f2, *np.array(today).transpose(1, 2, 0))
                today.clear()

        return self.gain(rule, observe)
