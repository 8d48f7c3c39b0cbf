"""Numbers and lists as a reader sees them, in a sentence or in a table."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

Format = Callable[[Any], str]
SMALLEST = 1e-6  # below this, a row of zeros is harder to read than an exponent


def number(value: float, digits: int = 3) -> str:
    """So many significant digits, but every digit before the point.

    >>> number(0.18753), number(-1234.5), number(0.0000421), number(2.0), number(9.996)
    ('0.188', '-1,234', '0.0000421', '2.00', '10.0')
    """
    if value == 0 or not math.isfinite(value):
        return f"{abs(value) if value == 0 else value:g}"
    if not SMALLEST <= abs(value) < 1e15:
        return f"{value:.1e}"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:,.{max(digits - 1 - exponent, 0)}f}"


def signed(value: float) -> str:
    return f"{'+' * bool(value > 0)}{number(value)}"


def percent(share: float) -> str:
    return f"{share:,.1%}"


def signed_percent(share: float) -> str:
    return f"{share:+,.1%}"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_text(p: float) -> str:
    """Such as "p = 0.060" or "p < 0.001"."""
    return f"p {'= ' * bool(p >= 0.001)}{p_value(p)}"


def interval(low: float, high: float, show: Format = signed) -> str:
    return f"95% interval {show(low)} to {show(high)}"


def joined(names: Iterable[str]) -> str:
    """Such as "a, b and c"."""
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last


def cell(value: Any) -> str:
    """A table's value where its column has no format of its own. It has at least the digits that `number` gives."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float | np.floating):
        return number(float(value), 4 if abs(float(value)) >= 0.1 else 3)
    return str(value)
