"""The figures of the report of `evaluate`."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from offline.inference.plots import intervals
from offline.results.plots import COLOURS, plot


def changes(table: pd.DataFrame, word: str, measure: str) -> Figure:
    """Each row's interval, with its estimate as a dot or its bounds as a thick bar, against a line at no change."""
    shown = table.drop(columns=["estimate"] * ("lower" in table))
    figure = intervals(shown, f"{word.capitalize()} in {measure}", "", null=word == "ratio")
    if word == "change":
        figure.axes[0].xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def against_probability(table: pd.DataFrame, label: str, kind: str) -> Figure:
    figure, axes = plot("Chance of sending at an available point", label[0].upper() + label[1:])
    for index, (name, row) in enumerate(table.iterrows()):
        colour, marker = COLOURS[index % len(COLOURS)], "osD^v"[index % 5]
        axes.vlines(row["mean_probability"], row["low"], row["high"], color=colour, linewidth=1)
        axes.plot(row["mean_probability"], row["estimate"], marker, color=colour, fillstyle="none", label=name)
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    if kind == "binary":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure
