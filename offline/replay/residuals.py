"""A world whose outcomes are drawn afresh for every user, which can therefore last longer than the trial it is from."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from offline.replay.memory import require_memory
from offline.replay.truth import Truth
from offline.replay.world import World
from policy.algorithm import Floats, Integers

_FACTORS = 4096  # quantiles that stand for a gamma distribution


def resampled(world: World, truth: Truth, taken: Floats, days: int | None) -> World:
    """Split a world's baselines into the fit, each participant's own level, and noise that is drawn at each point.

    `taken` is the effect of each row's logged action. With `days`, each participant's days are repeated or cut.
    """
    rows, owner = world.rows, pd.factorize(world.rows["participant"])[0]
    fitted = truth.baseline(rows)
    residuals = np.asarray(world.baseline) - fitted
    seen = (rows["available"].to_numpy() == 1) & ~np.isnan(residuals)
    levels = _own_levels(residuals[seen], owner[seen], len(world.participants))[owner]
    noise = _noise(world.kind, (residuals - levels)[seen], (fitted + levels + taken)[seen])
    levels[np.isnan(residuals)] = np.nan
    if days is None:
        return replace(world, baseline=fitted + levels, noise=noise)

    copied, day = _repeated(owner, rows["day"].to_numpy(), days, 8 * (len(rows.columns) + len(world.study.features)))
    longer = rows.iloc[copied].reset_index(drop=True).assign(day=day)
    known = longer.assign(day=day.clip(max=rows["day"].max()))  # a trend in the day stops where the trial does
    return replace(
        world, rows=longer, baseline=truth.baseline(known) + levels[copied], effects=truth.effects(known), noise=noise
    )


def _own_levels(residuals: Floats, owner: Integers, people: int) -> Floats:
    """Each participant's mean residual, shrunk by as much of it as chance would explain."""
    counts = np.bincount(owner, minlength=people)
    means = np.bincount(owner, residuals, minlength=people) / counts.clip(1)
    within = np.sum((residuals - means[owner]) ** 2) / max(len(residuals) - np.count_nonzero(counts), 1)
    between = np.sum(counts * means**2 - within * (counts > 0)) / max(len(residuals), 1)
    return np.asarray(means * counts / (counts + within / between).clip(1e-300) if between > 0 else np.zeros(people))


def _noise(kind: str, residuals: Floats, means: Floats) -> Floats:
    """See `World.noise`. A count's factors give it the variance that it has beyond a Poisson count's."""
    if kind == "binary" or not len(residuals):
        return np.zeros(0)
    if kind == "continuous":
        return np.asarray(residuals - residuals.mean())
    excess = np.sum(residuals**2 - means) / max(np.sum(means**2), 1e-300)
    if excess <= 0:
        return np.zeros(0)
    factors = gammaincinv(1 / excess, (np.arange(_FACTORS) + 0.5) / _FACTORS)
    return np.asarray(factors / factors.mean())


def _repeated(owner: Integers, day: Integers, days: int, row_bytes: int) -> tuple[Integers, Integers]:
    """Which row each row of the longer trial copies, and its day there."""
    length = np.zeros(owner.max() + 1, np.int64)
    np.maximum.at(length, owner, day + 1)
    copies = (-(-(days - day) // length[owner])).clip(0)
    require_memory(3 * int(copies.sum()) * row_bytes, f"repeating {len(length):,} participants to {days:,} days")
    copied = np.repeat(np.arange(len(day)), copies)
    later = day[copied] + (np.arange(len(copied)) - (np.cumsum(copies) - copies)[copied]) * length[owner[copied]]
    order = np.lexsort((later, owner[copied]))
    return copied[order], later[order]
