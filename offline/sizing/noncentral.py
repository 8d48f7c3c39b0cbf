"""The power of an F test, and what it takes to reach a given power."""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np
from scipy.special import fdtri, ncfdtr

CERTAIN = 1e5  # a noncentrality past which any test's power is 1, and SciPy's series is slow


def f_power(terms: float, degrees_of_freedom: float, noncentrality: float, level: float) -> float:
    """The chance that an F test of so many terms finds an effect."""
    if degrees_of_freedom < 1:
        return 0.0
    critical = fdtri(terms, degrees_of_freedom, 1 - level)
    missed = ncfdtr(terms, degrees_of_freedom, min(noncentrality, CERTAIN), critical)
    return float(1 - np.nan_to_num(missed))  # a chance too small to work out comes as NaN


def fewest(power_of: Callable[[int], float], wanted: float, most: int) -> int | None:
    """The least whole number whose power is `wanted`, or None if `most` falls short."""
    found = bisect_left(range(most + 1), wanted, key=power_of)
    return found if found <= most else None


def smallest(power_of: Callable[[float], float], wanted: float, most: float) -> float | None:
    """The least number from 0 whose power is `wanted`, or None if `most` falls short."""
    steps = 2**52
    found = fewest(lambda step: power_of(most * step / steps), wanted, steps)
    return None if found is None else most * found / steps
