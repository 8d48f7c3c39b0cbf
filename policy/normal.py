"""The normal distribution function in plain arithmetic, because a call to `erfc` cannot run in lanes."""

import math

import numpy as np

from policy.compiling import inlined
from policy.lanes import Value, where

_REACH = 8.3  # the tail beyond is below 1e-16
_SQUARINGS = 5


def _root_of_tail(position: float) -> float:
    return math.pow(math.erfc((position + 1) * _REACH / 2 / math.sqrt(2)) / 2, 0.5**_SQUARINGS)


# The tail's 32nd root is smooth enough for a short polynomial on [0, _REACH].
_SERIES = np.polynomial.chebyshev.chebinterpolate(np.vectorize(_root_of_tail), 23)
_COEFFICIENTS = np.polynomial.chebyshev.cheb2poly(_SERIES)[::-1].copy()


@inlined
def normal_cdf(z: Value) -> Value:
    """Φ(z), to within 1e-12."""
    position = min(abs(z), _REACH) * (2 / _REACH) - 1.0
    square = position * position
    odd, even = _COEFFICIENTS[0] * square + _COEFFICIENTS[2], _COEFFICIENTS[1] * square + _COEFFICIENTS[3]
    for index in range(4, len(_COEFFICIENTS), 2):  # two chains, since each step must wait for the one before
        odd, even = odd * square + _COEFFICIENTS[index], even * square + _COEFFICIENTS[index + 1]
    tail = odd * position + even
    for _ in range(_SQUARINGS):
        tail *= tail
    return where(z > 0.0, 1.0 - tail, tail)
