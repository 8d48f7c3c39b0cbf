"""Confidence intervals and tests from estimates and their standard errors."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit


def t_table(estimate: ArrayLike, se: ArrayLike, degrees_of_freedom: float) -> pd.DataFrame:
    """`estimate`, `se`, the 95% limits `low` and `high`, `t`, and the two-sided `p` of a true value of 0."""
    estimate, se = np.asarray(estimate), np.asarray(se)
    margin = stdtrit(degrees_of_freedom, 0.975) * se
    with np.errstate(divide="ignore", invalid="ignore"):
        t = estimate / se
    p = 2 * stdtr(degrees_of_freedom, -np.abs(t))
    columns = np.column_stack([estimate, se, estimate - margin, estimate + margin, t, p])
    return pd.DataFrame(columns, columns=["estimate", "se", "low", "high", "t", "p"])


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
