"""A policy's run in a world, and its regret (sections 5 and 6.2 of Xia 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from offline.replay.engine import TOTALS
from offline.replay.scenario import World
from offline.replay.tape import TIME
from policy.algorithm import Floats, Integers, Settings


@dataclass(frozen=True)
class Run:
    world: World
    settings: Settings
    totals: Floats  # each user's sums of `TOTALS`

    @classmethod
    def of(cls, world: World, settings: Settings) -> Self:
        """Play every user, on every core."""
        return cls(world, settings, world.crowd.play_on_every_core(settings))

    def total(self, name: str) -> Floats:
        return self.totals[:, TOTALS.index(name)]

    @property
    def muer(self) -> Floats:
        """Each user's mean expected regret."""
        return self.total("expected_regret") / self.world.crowd.decisions

    @property
    def muar(self) -> Floats:
        """Each user's mean actual regret."""
        return self.total("actual_regret") / self.world.crowd.decisions

    @property
    def days(self) -> int:
        """The days on which a user had a decision, summed over users."""
        tape, sources = self.world.crowd.tape, self.world.crowd.sources
        day = np.where(tape.decided, tape.cells[:, :, TIME] // tape.slots_per_day, -1)
        return int((np.diff(np.maximum.accumulate(day, axis=1), prepend=-1) > 0).sum(axis=1)[sources].sum())


def summarize(runs: Sequence[Run]) -> dict[str, Any]:
    """The figures of one policy, over the users of one or more runs on different participants."""
    crowds = [run.world.crowd for run in runs]
    sources = np.concatenate([crowd.sources * len(runs) + index for index, crowd in enumerate(crowds)])
    decisions = sum(int(crowd.decisions.sum()) for crowd in crowds)
    totals = dict(zip(TOTALS, np.sum([run.totals.sum(axis=0) for run in runs], axis=0).tolist(), strict=True))
    fixed = runs[0].settings.low == runs[0].settings.high
    return {
        "users": len(sources),
        "decisions": decisions,
        "muer": decompose(np.concatenate([run.muer for run in runs]), sources),
        "muar": decompose(np.concatenate([run.muar for run in runs]), sources),
        "suggestions_per_day": totals["sent"] / sum(run.days for run in runs),
        "dosage_binds": totals["held_back"] / decisions,
        "clipping_binds": 0.0 if fixed else totals["clipped"] / decisions,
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


def as_row(summary: dict[str, Any]) -> dict[str, Any]:
    """A summary's columns in a table of policies."""
    return {
        "MUER": summary["muer"]["mean"],
        "SD of MUER": summary["muer"]["sd"],
        "MUAR": summary["muar"]["mean"],
        "sent a day": f"{summary['suggestions_per_day']:.2f}",
        "dosage binds": f"{summary['dosage_binds']:.0%}",
        "clipping binds": f"{summary['clipping_binds']:.0%}",
    }


def as_variances(regret: dict[str, float]) -> dict[str, str]:
    """A regret's columns in Tables 6.1 and 6.2."""
    variances = {"total": regret["sd"] ** 2, "within": regret["within"], "between": regret["between"]}
    return {f"{name} variance": f"{value:.6f}" for name, value in variances.items()}
