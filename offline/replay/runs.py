"""A policy's run in a world, and its regret (sections 5 and 6.2 of Xia 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from offline.replay.best import best_rule
from offline.replay.users import SimulatedUsers, Totals
from policy import Component
from policy.algorithm import Floats, Integers


@dataclass(frozen=True, eq=False)
class Run:
    users: SimulatedUsers
    policy: Component
    totals: Totals

    @classmethod
    def of(cls, users: SimulatedUsers, policy: Component, *, threads: bool = True) -> Self:
        """Play every user: on every core, or else on this thread."""
        return cls(users, policy, users.totals(policy, None if threads else np.arange(len(users.sources))))

    @cached_property
    def regret(self) -> Floats:
        """What each user is expected to lose in all against the best rule."""
        best = best_rule(self.users).gain
        return self.totals["expected_regret"] if best is None else best - self.totals["gain"]

    @property
    def muer(self) -> Floats:
        """Each user's mean expected regret."""
        return self.regret / self.users.decisions

    @property
    def muar(self) -> Floats:
        """Each user's mean actual regret."""
        return (self.regret + (self.totals["actual_regret"] - self.totals["expected_regret"])) / self.users.decisions


def summarize(runs: Sequence[Run]) -> dict[str, Any]:
    """The figures of one policy, over the users of one or more runs on different participants."""
    sources = np.concatenate([run.users.sources * len(runs) + index for index, run in enumerate(runs)])
    decisions = sum(int(run.users.decisions.sum()) for run in runs)
    days = sum(int(run.users.world.days[run.users.sources].sum()) for run in runs)

    def total(name: str) -> float:
        return float(sum(run.totals[name].sum() for run in runs))

    settings = runs[0].policy.settings
    return {
        "users": len(sources),
        "decisions": decisions,
        "muer": decompose(np.concatenate([run.muer for run in runs]), sources),
        "muar": decompose(np.concatenate([run.muar for run in runs]), sources),
        "gain": total("gain") / decisions,
        "suggestions_per_day": total("sent") / days,
        "dosage_binds": total("held_back") / decisions,
        "clipping_binds": 0.0 if settings.low == settings.high else total("clipped") / decisions,
        "cap_binds": total("capped") / decisions,
    }


def decompose(regret: Floats, sources: Integers) -> dict[str, float]:
    """Mean and SD over users, with the variance split within and between the participants they are drawn from."""
    own_mean = (np.bincount(sources, regret) / np.bincount(sources).clip(1))[sources]
    return {
        "mean": float(regret.mean()),
        "sd": float(regret.std()),
        "within": float(np.mean((regret - own_mean) ** 2)),
        "between": float(own_mean.var()),
    }


def average(summaries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Summaries averaged over folds, as in Table 6.1: counts add up, and the SD is the root of the mean variance."""
    merged: dict[str, Any] = {}
    for key, first in summaries[0].items():
        values = [summary[key] for summary in summaries]
        if isinstance(first, dict):
            merged[key] = average(values)
        elif key == "sd":
            merged[key] = float(np.sqrt(np.mean(np.square(values))))
        else:
            merged[key] = sum(values) if isinstance(first, int) else float(np.mean(values))
    return merged
