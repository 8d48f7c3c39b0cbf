"""Plots of estimates and their uncertainty."""

import pandas as pd
from matplotlib.figure import Figure

from offline.results.plots import plot


def intervals(table: pd.DataFrame, x_label: str, y_label: str) -> Figure:
    """A point and a bar for each row's `estimate`, `low` and `high`, against a line at 0."""
    figure, axes = plot(x_label, y_label, height=min(max(3.2, 0.25 * len(table)), 20))
    rows = range(len(table))
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.hlines(rows, table["low"], table["high"])
    axes.plot(table["estimate"], rows, "o")
    axes.set_yticks(rows, table.index)
    axes.set_ylim(len(table) - 0.5, -0.5)
    return figure
