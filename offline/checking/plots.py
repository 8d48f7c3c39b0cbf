"""Availability over time, sends against their probabilities, and balance."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.special import ndtri

from offline.inference.design.sends import ALL, ANY
from offline.inference.plots import intervals
from offline.results.content import Plots
from offline.results.plots import plot

MOST_INPUTS = 30
Z = float(ndtri(0.975))


def over_time(by_day: pd.DataFrame) -> Plots:
    marker = "o" if len(by_day) < 15 else None
    figure, axes = plot("Day in the study", "Share of decision points")
    lines = {"available": "Available", "send_rate": "Sent, where available", "missing": "No outcome, where available"}
    for column, label in lines.items():
        axes.plot(by_day[column], marker=marker, label=label, clip_on=False)
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    figure.legend(loc="outside upper center", ncols=2)
    yield "Availability, sends and missing outcomes on each day.", figure

    figure, axes = plot("Day in the study", "Participants")
    axes.plot(by_day["participants"], marker=marker)
    axes.set_ylim(0, by_day["participants"].max() * 1.08)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True))
    yield "How many participants had a decision point on each day.", figure


def sends_against_probability(rates: pd.DataFrame) -> Plots:
    figure, axes = plot("Logged probability", "Share sent")
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    for option, table in rates.groupby("option", sort=False):
        bands = table[table["band"] != ALL] if len(table) > 1 else table
        margin = Z * np.sqrt(bands["expected"] * (1 - bands["expected"]) / bands["points"])
        label = "Any option" if option == ANY else option
        axes.errorbar(bands["expected"], bands["observed"], margin, fmt="o", markersize=4, label=label)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    if rates["option"].nunique() > 1:
        figure.legend(loc="outside upper center", ncols=3)
    yield "Sends in each band of probability, with 95% intervals. In a sound trial nearly all reach the line.", figure


def balance(table: pd.DataFrame) -> Plots:
    shown = table[table["p"].rank(method="first") <= MOST_INPUTS]
    estimate, margin = shown["difference"], Z * shown["se"]
    bars = pd.DataFrame({"estimate": estimate, "low": estimate - margin, "high": estimate + margin})
    which = "each input" if len(shown) == len(table) else f"the {len(shown)} least balanced inputs"
    caption = f"The difference in {which} between points with and without a send, with 95% intervals."
    yield caption, intervals(bars, "Difference (SDs)", "")
