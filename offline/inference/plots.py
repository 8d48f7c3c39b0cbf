"""Plots of estimates and their uncertainty."""

import pandas as pd
from matplotlib.figure import Figure

from offline.results.plots import plot


def intervals(table: pd.DataFrame, x_label: str, y_label: str, null: float = 0.0) -> Figure:
    """A bar from each row's `low` to its `high`, against a line at `null`.

    On it stands the `estimate` as a point, or a thick bar between the bounds `lower` and `upper`.
    """
    figure, axes = plot(x_label, y_label, height=min(max(1.2 + 0.4 * min(len(table), 5), 0.25 * len(table)), 20))
    rows = range(len(table))
    axes.axvline(null, color="grey", linewidth=0.8)
    axes.hlines(rows, table["low"], table["high"])
    if "estimate" in table:
        axes.plot(table["estimate"], rows, "o")
    else:
        axes.hlines(rows, table["lower"], table["upper"], linewidth=7)
    axes.locator_params(axis="x", nbins=5)
    axes.set_yticks(rows, table.index)
    axes.set_ylim(len(table) - 0.5, -0.5)
    return figure


def band(x: pd.Series, table: pd.DataFrame, x_label: str, y_label: str, null: float = 0.0) -> Figure:
    """`estimate` against `x`, between `low` and `high`."""
    figure, axes = plot(x_label, y_label)
    axes.axhline(null, color="grey", linewidth=0.8)
    axes.fill_between(x, table["low"], table["high"], alpha=0.2)
    axes.plot(x, table["estimate"])
    return figure
