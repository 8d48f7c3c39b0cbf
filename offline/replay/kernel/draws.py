"""The replay's random numbers. They are keyed by seed, user and time, so no batch, thread or policy changes them."""

import math

import numpy as np

from policy.compiling import inlined

# Added to a time, each gives a series of draws of its own.
ACTIONS, NOISE, OUTCOMES = 0, 1 << 40, 2 << 40
_MANY = 50.0  # a Poisson count with a larger mean is drawn as a rounded normal one


@inlined
def _mix(bits: np.uint64) -> np.uint64:
    """The SplitMix64 finalizer (Steele, Lea and Flood 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def _advance(key: int, counter: int) -> int:
    return np.int64(_mix(np.uint64(key) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)))  # type: ignore[return-value]


@inlined
def user_key(seed: int, user: int) -> int:
    return _advance(_advance(seed, 1), user)


@inlined
def uniform(key: int, time: int) -> float:
    """A user's draw at a time."""
    bits = _advance(key, time)  # its last 53 go in two parts, since only AVX-512 converts vectors of 64-bit integers
    return float(np.int32(bits >> 22 & 2**31 - 1) * 2.0**-31 + np.int32(bits & 2**22 - 1) * 2.0**-53)


@inlined
def whole(time: float) -> int:
    """`int(time)` for a whole number from 0 to 2⁵², read off its bits, which any processor can do in vectors."""
    return int(np.float64(time + 2.0**52).view(np.int64) & 2**52 - 1)


@inlined
def deviation(key: int, feature: int) -> float:
    """A user's own standard normal number for a feature, by Box and Muller's method."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(key, -2 * feature - 1)))
    return radius * math.cos(2.0 * math.pi * uniform(key, -2 * feature - 2))


@inlined
def poisson(key: int, time: int, mean: float) -> float:
    """A user's count at a time. A mean of NaN gives NaN."""
    if not mean <= _MANY:
        return np.floor(mean + math.sqrt(mean) * deviation(key, OUTCOMES + time) + 0.5)  # type: ignore[no-any-return]
    count, chance = 0.0, math.exp(-mean)
    left = uniform(key, OUTCOMES + time) - chance
    while left > 0.0 and chance > 0.0:
        count += 1.0
        chance *= mean / count
        left -= chance
    return count
