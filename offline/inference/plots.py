"""Plots of estimates and their uncertainty."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from offline.results.plots import COLOURS, plot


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


def scores_against_reruns(scores: pd.DataFrame, level: float) -> Figure:
    figure, axes = plot("Participant, in order of score", "Score", wide=True, height=3.8)
    scores = scores.sort_values("score").assign(place=range(1, len(scores) + 1))
    size = min(5, max(1, 600 / len(scores)))
    axes.vlines(scores["place"], scores["null_low"], scores["null_high"], color="0.82", linewidth=size, label="Reruns")
    for rows, label in ((scores["q"] > level, "Within chance"), (scores["q"] <= level, "Stands out")):
        axes.plot(scores["place"][rows], scores["score"][rows], "o", markersize=size, label=label)
    if len(scores) <= 50:
        axes.set_xticks(scores["place"], [name[:16] for name in scores.index], rotation=90)
    axes.set_ylim(0, 1)
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def among_reruns(runs: NDArray[np.float64], x_label: str) -> Figure:
    """The first value against a histogram of the rest."""
    figure, axes = plot(x_label, "Reruns")
    axes.hist(runs[1:], bins=30, color="0.75", label="Reruns")
    axes.axvline(runs[0], color=COLOURS[1], label="The real trial")
    figure.legend(loc="outside upper center", ncols=2)
    return figure
