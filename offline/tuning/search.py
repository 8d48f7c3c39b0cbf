"""Algorithms 2 and 3 of Xia (2018): sweep one parameter at a time, for some cycles."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from offline.tuning.parameters import Parameters
from policy.algorithm import Floats


class Sweep(NamedTuple):
    cycle: int
    parameter: str
    values: list[float]
    mean: Floats  # of MUER, at each value
    sd: Floats
    chosen: float


def search(
    score: Callable[[Sequence[Parameters]], Floats],
    start: Parameters,
    grids: dict[str, list[float]],
    cycles: int,
    sd_cutoff: float | None,
    advance: Callable[[float], None],
) -> tuple[Parameters, list[Sweep]]:
    """Minimize mean MUER; with `sd_cutoff`, among values whose SD is within that multiple of the sweep's least."""
    best, sweeps = start, []
    known: dict[tuple[float, ...], Floats] = {}
    for cycle in range(1, cycles + 1):
        for name, values in grids.items():
            candidates = [best._replace(**{name: value}) for value in values]
            if new := {one.effective: one for one in candidates if one.effective not in known}:
                known |= zip(new, score(list(new.values())), strict=True)
            mean, sd = np.array([known[one.effective] for one in candidates]).T
            too_spread = sd > (sd_cutoff * sd.min() if sd_cutoff else np.inf)
            distance = np.abs(np.array(values) - getattr(best, name))  # a tie moves the parameter least
            best = candidates[np.lexsort((distance, mean, too_spread))[0]]
            sweeps.append(Sweep(cycle, name, values, mean, sd, getattr(best, name)))
            advance(1 / (cycles * len(grids)))
    return best, sweeps
