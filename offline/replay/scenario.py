"""The conditions of a replay, apart from the policy."""

from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd

from offline.replay.crowd import Crowd
from offline.replay.tape import record
from offline.replay.truth import Shape, true_rewards
from policy import Study
from stepcue.errors import StepcueError

MAX_USERS = 50_000_000
MAX_COHORT = 100_000


class World(NamedTuple):
    """Simulated users, with the study whose terms made their rewards and the true coefficients of those terms."""

    crowd: Crowd
    study: Study
    coefficients: dict[tuple[str, str], float]


@dataclass(frozen=True)
class Scenario:
    """How simulated users are made. `simulate` explains each field."""

    users: int = 2500
    update_every: int = 1
    truth: Shape = "linear"
    cohort: int | None = None
    heterogeneity: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        limits = {"users": (1, MAX_USERS), "update_every": (1, 36_500), "cohort": (1, MAX_COHORT)}
        for name, (low, high) in (limits | {"heterogeneity": (0, 10**9), "seed": (0, 2**63 - 1)}).items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise StepcueError(f"{name} is {value}; expected {low} to {high:,}")
        if self.truth not in get_args(Shape):
            raise StepcueError(f"truth is {self.truth!r}; expected linear or nonlinear")

    def world(self, trial: pd.DataFrame, study: Study, truth_from: pd.DataFrame | None = None, part: int = 0) -> World:
        """Draw users from a trial's participants. Worlds with another `part` get other random numbers."""
        points = trial[trial["available"] == 1]
        if points.empty:
            raise StepcueError("these participants have no available decision point to replay")
        truth = true_rewards(points, trial if truth_from is None else truth_from, study, self.truth)
        tape = record(points, study, truth.baseline, truth.effect)
        cohort = self.cohort or (len(tape.cells) if study.policy.pooling else 1)
        names = ["intercept", *study.features]
        random = np.random.default_rng([self.seed, part])
        crowd = Crowd(
            tape,
            seed=int(random.integers(2**63)),
            sources=random.integers(len(tape.cells), size=-(-self.users // cohort) * cohort),
            cohort=cohort if study.policy.pooling else None,
            update_every=self.update_every,
            limits=study.policy.clip,
            deviations=np.array([self.heterogeneity * (name in study.prior.effect) for name in names], dtype=float),
        )
        return World(crowd, study, truth.coefficients)
