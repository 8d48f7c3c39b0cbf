"""A result as plain text."""

import math
from typing import Any

import pandas as pd

from offline.results.result import Result

MAX_ROWS = 100


def cell(value: Any) -> str:
    """A table's value as readers see it, in the terminal and on a page."""
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value)
    if value == 0 or math.isinf(value):
        return f"{value:g}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4f}" if abs(value) >= 0.001 else f"{value:.2e}"


def as_text(result: Result) -> str:
    parts = [result.conclusion]
    for caption, table in result.tables().items():
        rest = f"\n… and {len(table) - MAX_ROWS:,} more rows" if len(table) > MAX_ROWS else ""
        parts.append(f"{caption}\n{table.head(MAX_ROWS).map(cell).to_string(index=False)}{rest}")
    return "\n\n".join([*parts, *result.notes()])
