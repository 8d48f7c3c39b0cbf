"""Power against participants, and what participants gain against how many are needed."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from offline.results.plots import COLOURS, plot


def power_curve(curve: pd.DataFrame, marked: pd.DataFrame, wanted: float) -> Figure:
    """Both have `participants` and `power`. Points with an `se` get a 95% bar."""
    figure, axes = plot("Participants", "Power (%)")
    axes.axhline(100 * wanted, color="grey", linewidth=0.8)
    axes.plot(curve["participants"], 100 * curve["power"])
    bars = 196 * marked["se"] if "se" in marked else None
    axes.errorbar(marked["participants"], 100 * marked["power"], bars, fmt="o", color=COLOURS[1], clip_on=False)
    axes.set_ylim(0, 100)
    axes.set_xlim(0, None)
    axes.locator_params(axis="x", nbins=6, integer=True)
    return figure


def trade(table: pd.DataFrame, gain_label: str) -> Figure:
    """Each row's `gain` against its `participants`, beside its name. The `chosen` one stands out."""
    figure, axes = plot("Participants needed", gain_label, height=3.6)
    table = table.dropna(subset="participants").sort_values("gain")
    # Points may lie on top of each other, so their names stand in a column of their own.
    heights = np.linspace(0.05, 0.95, len(table))
    leader = {"arrowstyle": "-", "color": "0.8", "linewidth": 0.6, "relpos": (0, 0.5)}
    for height, (name, row) in zip(heights, table.iterrows(), strict=True):
        place, colour = (row["participants"], row["gain"]), COLOURS[bool(row["chosen"])]
        axes.plot(*place, "o", color=colour, zorder=4)
        axes.annotate(
            name, place, (1.02, height), textcoords="axes fraction", arrowprops=leader, color=colour, va="center"
        )
    axes.locator_params(axis="x", nbins=5, integer=True)
    return figure
