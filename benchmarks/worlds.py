"""Populations with known effects, and trials of them run by the production sampler."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from offline.inference.scale import rewards
from offline.replay import world as replayed
from offline.replay.users import SimulatedUsers
from offline.tables.features import feature_table
from offline.tables.trial import participant_starts
from policy import Component, Study, load_study, revise_study

# The built-in study on the log scale itself, so that any reward is a valid outcome.
STUDY = revise_study(load_study(), outcome={"range": (-1000, 1000), "transform": "none"})
POOLED = revise_study(STUDY, policy={"pooling": True})
HEARTSTEPS = {term: prior.mean for term, prior in STUDY.prior.effect.items()}


@dataclass
class World:
    """A population's available points, each with its reward without a suggestion and what a suggestion would add."""

    points: pd.DataFrame
    baseline: np.ndarray
    effect: np.ndarray

    @classmethod
    def of(cls, trial: pd.DataFrame, shared: dict[str, float], own: dict[str, float]) -> World:
        """Take a trial's contexts, and its log outcomes as baselines. Effect coefficients are `shared`, plus or minus
        `own`, each with a coin's toss for each participant."""
        points = trial[trial["available"] == 1].reset_index(drop=True)
        features, owner = feature_table(points, STUDY), pd.factorize(points["participant"])[0]
        signs = np.random.default_rng(0).choice([-1, 1], (len(own), owner.max() + 1))
        effect = sum((value * features[term] for term, value in shared.items()), 0 * features["intercept"])
        for (term, size), sign in zip(own.items(), signs, strict=True):
            effect += size * sign[owner] * features[term]
        return cls(points, rewards(points, load_study()), effect.to_numpy())

    @cached_property
    def starts(self) -> np.ndarray:
        return participant_starts(self.points)

    def trial(self, study: Study, participants: int, seed: int) -> pd.DataFrame:
        """Draw participants with replacement and let the study's sampler run them. `true_effect` is a column."""
        random = np.random.default_rng(seed)
        drawn, seed = random.integers(len(self.starts) - 1, size=participants), int(random.integers(2**62))
        rows = np.concatenate([np.arange(self.starts[one], self.starts[one + 1]) for one in drawn])
        ids = pd.array(list(map(str, range(participants))), dtype="str")
        trial = self.points.take(rows).reset_index(drop=True)
        trial["participant"] = ids.repeat(np.diff(self.starts)[drawn])
        world = replayed.World(study, trial, self.baseline[rows], self.effect[rows])
        played = SimulatedUsers(world, np.arange(participants), seed).trace(Component(study)).channels
        return trial.assign(
            probability=played["probability"],
            action=played["action"].astype(int),
            outcome=played["reward"],
            true_effect=self.effect[rows],
        )

    def fixed_value(self, probability: float) -> float:
        return float(np.nanmean(self.baseline + probability * self.effect))

    def deployed_value(self, study: Study, participants: int, trials: int) -> float:
        """The mean outcome when the study runs trials of this size by itself, learning from its own actions."""
        runs = [self.trial(study, participants, 10**6 + seed) for seed in range(trials)]
        # Only the gain over a fixed 0.5 is simulated: it has little noise, and the rest is known exactly.
        gains = [((run["probability"] - 0.5) * run["true_effect"])[run["outcome"].notna()].to_numpy() for run in runs]
        return self.fixed_value(0.5) + float(np.concatenate(gains).mean())

    def projection(self, moderators: list[str]) -> np.ndarray:
        """What `effect` estimates: the least-squares fit of the true effects to an intercept and these features."""
        seen = ~np.isnan(self.baseline)
        design = feature_table(self.points, STUDY, ["intercept", *moderators]).to_numpy()
        return np.linalg.lstsq(design[seen], self.effect[seen])[0]
