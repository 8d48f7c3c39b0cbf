"""Confidence intervals and tests from estimates and their standard errors."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit


def t_table(estimate: ArrayLike, se: ArrayLike, degrees_of_freedom: float) -> pd.DataFrame:
    """`estimate`, `se`, the 95% limits `low` and `high`, `t`, and the two-sided `p` of a true value of 0."""
    table = pd.DataFrame({"estimate": np.asarray(estimate), "se": np.asarray(se)})
    margin = stdtrit(degrees_of_freedom, 0.975) * table["se"]
    t = table["estimate"] / table["se"]
    p = 2 * stdtr(degrees_of_freedom, -t.abs())
    return table.assign(low=table["estimate"] - margin, high=table["estimate"] + margin, t=t, p=p)


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
