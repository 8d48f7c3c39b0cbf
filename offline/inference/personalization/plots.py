"""The figures of the report of `personalization`."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from offline.inference.least_squares import Floats
from offline.results.plots import COLOURS, plot

MAX_NAMED = 50


def scores_against_reruns(scores: pd.DataFrame, level: float) -> Figure:
    figure, axes = plot("Participant, in order of score", "Score", wide=True, height=3.8)
    scores = scores.sort_values("score").assign(place=range(1, len(scores) + 1))
    size = min(5, max(1, 300 / len(scores)))
    axes.vlines(scores["place"], scores["null_low"], scores["null_high"], color="0.82", linewidth=size, label="Reruns")
    for rows, label in ((scores["q"] > level, "Within chance"), (scores["q"] <= level, "Stands out")):
        axes.plot(scores["place"][rows], scores["score"][rows], "o", markersize=size, label=label)
    if len(scores) <= MAX_NAMED:
        axes.set_xticks(scores["place"], scores.index, rotation=90)
    axes.set_ylim(0, 1)
    axes.legend()
    return figure


def among_reruns(rarity: Floats) -> Figure:
    """How rare the first run's rarest sign is, against a histogram of the other runs'."""
    figure, axes = plot("How rare the rarest sign is", "Reruns", height=2.7)
    axes.hist(1 / rarity[1:], bins=np.geomspace(1, 1.01 * len(rarity), 21).tolist(), color="0.75", label="Reruns")
    axes.axvline(1 / rarity[0], color=COLOURS[1], label="The real trial")
    axes.locator_params(axis="y", integer=True)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("1 in {x:,.0f}")
    axes.xaxis.set_minor_formatter("")
    axes.legend()
    return figure
