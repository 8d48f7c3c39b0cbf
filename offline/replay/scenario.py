"""The conditions of a replay, apart from the policy: how a past trial becomes a world, and users are drawn in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd

from offline.replay.memory import require_memory
from offline.replay.pilot import component_rows, counted_components
from offline.replay.residuals import resampled
from offline.replay.truth import Shape, Truth
from offline.replay.users import SimulatedUsers
from offline.replay.world import Fatigue, World
from policy import Study
from policy.algorithm import Floats
from policy.features import transform_outcome
from stepcue.errors import StepcueError

LIMITS = {
    "users": (1, 50_000_000),
    "update_every": (1, 36_500),
    "cohort": (1, 100_000),
    "heterogeneity": (0, 10**9),
    "burden": (-(10**9), 10**9),
    "habituation": (-(10**9), 10**9),
    "decay": (0, 1),
    "days": (1, 3650),
    "seed": (0, 2**63 - 1),
}
BYTES_A_USER = 256  # the totals of two policies, and what it takes to sum them up


@dataclass(frozen=True)
class Scenario:
    """How simulated users are made. `simulate` explains each field."""

    users: int = 2500
    update_every: int = 1
    truth: Shape = "linear"
    cohort: int | None = None
    heterogeneity: float = 0.0
    seed: int = 0
    burden: float = 0.0
    habituation: float = 0.0
    decay: float = 0.95
    days: int | None = None
    effects: Sequence[float] | None = None

    def __post_init__(self) -> None:
        checks = [(name, getattr(self, name), *limits) for name, limits in LIMITS.items()]
        checks += [("effect", effect, -(10**9), 10**9) for effect in self.effects or ()]
        for name, value, low, high in checks:
            if value is not None and not low <= value <= high:
                raise StepcueError(f"{name} is {value}; expected {low:,} to {high:,}")
        if self.truth not in get_args(Shape):
            raise StepcueError(f"truth is {self.truth!r}; expected linear or nonlinear")
        require_memory(self.users * BYTES_A_USER, f"replaying {self.users:,} users")

    @property
    def fatigue(self) -> Fatigue:
        return Fatigue(self.burden, self.habituation, self.decay)

    def draw(
        self, trial: pd.DataFrame, study: Study, truth_from: pd.DataFrame | None = None, part: int = 0
    ) -> SimulatedUsers:
        """Draw users from a checked table of all the study's components. Another `part` gets other random numbers."""
        fitted_on = trial if truth_from is None else truth_from
        if (world := self._world(trial, fitted_on, study)) is None:
            raise StepcueError("these participants have no available decision point to replay")
        beside = Scenario(users=1, days=self.days)
        found = (
            beside._world(trial, fitted_on, study.focus(name))
            for name in counted_components(study)
            if "component" in trial
        )
        others = [other for other in found if other]
        pools = any(one.study.policy.pooling for one in (world, *others))
        people = len(world.participants)
        cohort = self.cohort or (people if pools else 1)
        random = np.random.default_rng([self.seed, part])
        return SimulatedUsers(
            replace(world, heterogeneity=self.heterogeneity, fatigue=self.fatigue),
            seed=int(random.integers(2**63)),
            sources=random.integers(people, size=-(-self.users // cohort) * cohort),
            cohort=cohort,
            update_every=self.update_every,
            others=others,
        )

    def _world(self, trial: pd.DataFrame, fitted_on: pd.DataFrame, study: Study) -> World | None:
        rows = self._replayed(component_rows(trial, study))
        if rows.empty:
            return None
        truth = Truth.fitted(component_rows(fitted_on, study), study, self.truth)
        effects = truth.effects(rows)
        taken = np.c_[np.zeros(len(rows)), effects][np.arange(len(rows)), rows["action"].to_numpy()]
        # The action really taken gets the reward really seen.
        world = World(study, rows, transform_outcome(study, rows["outcome"]) - taken, effects)
        if self.days or world.kind != "continuous":
            world = resampled(world, truth, taken, self.days)
        shifts = self._shifts(world)
        coefficients = truth.coefficients
        for option, shift in zip(study.options or [None], shifts, strict=True):
            coefficients["effect", option, "intercept"] = coefficients.get(("effect", option, "intercept"), 0.0) + shift
        return replace(world, effects=np.asarray(world.effects) + shifts, coefficients=coefficients)

    def _replayed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows of those who had a decision to make. A point that the trial's own cap closed is open here."""
        if "reason" in rows:
            rows = rows.assign(available=rows["available"].mask(rows["reason"].isin(["capped"]), 1))
        decided = (rows["available"] == 1) & (rows["day"] < (self.days or np.inf))
        kept = rows["participant"].isin(rows["participant"][decided].unique())
        return rows if kept.all() else rows[kept]

    def _shifts(self, world: World) -> Floats:
        """What moves each option's average effect to the one asked for. One number moves all the options alike."""
        options = world.study.option_count
        if not self.effects:
            return np.zeros(options)
        if len(self.effects) not in (1, options):
            each = f", or one for each of the {options} options" if options > 1 else ""
            raise StepcueError(f"{len(self.effects)} effects are given; expected one{each}")
        averages = np.asarray(world.effects)[world.rows["available"].to_numpy() == 1].mean(axis=0)
        return np.full(options, np.subtract(self.effects, averages if len(self.effects) > 1 else averages.mean()))
