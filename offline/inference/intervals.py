"""Confidence intervals and tests from estimates and their standard errors."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import fdtrc, stdtr, stdtrit


def t_table(estimate: ArrayLike, se: ArrayLike, degrees_of_freedom: float) -> pd.DataFrame:
    """`estimate`, `se`, the 95% limits `low` and `high`, `t`, and the two-sided `p` of a true value of 0."""
    estimate, se = np.asarray(estimate), np.asarray(se)
    margin = stdtrit(degrees_of_freedom, 0.975) * se
    with np.errstate(divide="ignore", invalid="ignore"):
        t = estimate / se
    p = 2 * stdtr(degrees_of_freedom, -np.abs(t))
    columns = np.column_stack([estimate, se, estimate - margin, estimate + margin, t, p])
    return pd.DataFrame(columns, columns=["estimate", "se", "low", "high", "t", "p"])


def joint_p(estimate: ArrayLike, covariance: ArrayLike, degrees_of_freedom: float) -> NDArray[np.float64]:
    """The p of Hotelling's test that several true values are all 0. For one value it is the t test's.

    Leading axes hold separate tests. Where the covariance is singular, nothing can be told, and p is 1.
    """
    estimate, covariance = np.asarray(estimate, float), np.asarray(covariance, float)
    size = estimate.shape[-1]
    se = np.sqrt(np.einsum("...jj->...j", covariance)).clip(1e-150)
    spreads, axes = np.linalg.eigh(covariance / se[..., None] / se[..., None, :])
    regular = spreads[..., :1] > 1e-10
    along = np.einsum("...j,...jk->...k", np.where(regular, estimate / se, 0), axes)
    wald = (along**2 / spreads.clip(1e-10)).sum(axis=-1)
    f = wald * degrees_of_freedom / (size * (degrees_of_freedom + size - 1))
    return np.asarray(fdtrc(size, degrees_of_freedom, f))


def holm(p: ArrayLike) -> NDArray[np.float64]:
    """Holm's adjustment: with no true effect, the least of these is below 0.05 in at most 5% of trials."""
    p = np.asarray(p, float)
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return adjusted.clip(max=1)
