"""Scoring a choice of parameters on training participants, without showing it the answer."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from offline.replay.pilot import component_rows
from offline.replay.runs import Run
from offline.replay.scenario import Scenario
from offline.replay.users import SimulatedUsers
from offline.replay.variants import Variant
from offline.reward.model import RewardModel, least_squares
from offline.tuning.parameters import Parameters
from policy import Component, Study
from policy.algorithm import Floats
from stepcue.errors import StepcueError

PriorMean = Literal["split", "zero"]


def split(trial: pd.DataFrame, parts: int, seed: int) -> list[list[str]]:
    """Deal a trial's participants at random into parts of nearly equal size."""
    ids = np.array(trial["participant"].unique())
    return [
        ids[np.sort(part)].tolist() for part in np.array_split(np.random.default_rng(seed).permutation(len(ids)), parts)
    ]


def fingerprint(trial: pd.DataFrame, *details: object) -> str:
    """A name for a trial and for details that print in full."""
    rows = pd.util.hash_pandas_object(trial, index=False).to_numpy()
    return hashlib.sha256(rows.tobytes() + repr((list(trial), details)).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Training:
    """Worlds made from the training participants, each with the fit on which its prior is centred."""

    study: Study
    variant: Variant
    tune_dosage: bool
    fit: RewardModel  # on all the training participants
    worlds: Sequence[tuple[SimulatedUsers, RewardModel | None]]
    digest: str  # the same for the same training in any process

    @classmethod
    def of(
        cls,
        trial: pd.DataFrame,
        study: Study,
        variant: Variant,
        tune_dosage: bool,
        prior: PriorMean,
        scenario: Scenario,
    ) -> Self:
        terms = variant.terms(study)
        worlds: list[tuple[SimulatedUsers, RewardModel | None]] = []
        if prior == "zero":
            worlds.append((scenario.draw(trial, study, part=1), None))
        elif prior == "split":
            # A prior fitted on the users that give the truth would reward whichever candidate learns least.
            half = replace(scenario, users=-(-scenario.users // 2))
            for part, ids in enumerate(split(trial, 2, scenario.seed), start=1):
                replayed = trial["participant"].isin(ids)
                worlds.append(
                    (
                        half.draw(trial[replayed], study, part=part),
                        least_squares(component_rows(trial[~replayed], study), terms),
                    )
                )
        else:
            raise StepcueError(f"prior is {prior!r}; expected split or zero")
        digest = fingerprint(trial, study, study.component, str(variant), tune_dosage, prior, scenario)
        return cls(terms, variant, tune_dosage, least_squares(component_rows(trial, study), terms), worlds, digest)

    def study_for(self, parameters: Parameters, prior_mean: RewardModel | None) -> Study:
        return parameters.apply(self.study, prior_mean, self.fit.noise_variance, self.tune_dosage)

    def runs(self, parameters: Parameters) -> list[Run]:
        return [Run.of(world, self._settings(parameters, mean)) for world, mean in self.worlds]

    def score(self, candidates: Sequence[Parameters]) -> Floats:
        """Each candidate's mean and SD of MUER, on one core."""
        scores = np.empty((len(candidates), 2))
        for index, parameters in enumerate(candidates):
            played = [(world, self._settings(parameters, mean)) for world, mean in self.worlds]
            muer = np.concatenate([Run.of(world, settings, threads=False).muer for world, settings in played])
            scores[index] = muer.mean(), muer.std()
        return scores

    def _settings(self, parameters: Parameters, prior_mean: RewardModel | None) -> Component:
        return self.variant.policy(self.study_for(parameters, prior_mean))
