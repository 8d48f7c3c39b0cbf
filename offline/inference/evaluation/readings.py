"""One interval from several readings of the data: shapes of a delayed effect, and extremes of what went unrecorded."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr, stdtrit

from offline.inference.least_squares import Floats
from offline.inference.trimming import jackknife

# The same outcomes move an estimate and steer a pooled policy. One trial cannot show how closely, so this is set by
# simulation: intervals for differences covered 92% at 0 and 97% at 1.
POOLING_CORRELATION = 0.5


def summary(readings: Sequence[Floats], pooling: float = 0.0, bounds: int = 1) -> dict[str, float]:
    """The first reading's `estimate` and `se`, with an interval that holds every reading's, and the largest `p`.

    A reading is a quantity under one assumption: from everybody, and then without each participant. `lower` and `upper`
    are the extremes of the first `bounds` readings. `pooling` is the variance that participants add by teaching each
    other.
    """
    estimate, own = np.transpose([jackknife(reading) for reading in readings])
    se = np.sqrt(own**2 + pooling + 2 * POOLING_CORRELATION * own * np.sqrt(pooling))
    freedom = len(readings[0]) - 2
    margin = stdtrit(freedom, 0.975) * se
    with np.errstate(divide="ignore", invalid="ignore"):
        p = 2 * stdtr(freedom, -np.abs(estimate / se))
    return {
        "estimate": estimate[0],
        "se": se[0],
        "low": (estimate - margin).min(),
        "high": (estimate + margin).max(),
        "p": 1.0 if estimate.min() < 0 < estimate.max() else p.max(),
        "lower": estimate[:bounds].min(),
        "upper": estimate[:bounds].max(),
    }
