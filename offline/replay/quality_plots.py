"""One policy in detail: the 19 quality metrics of Table 5.1 of Xia (2018)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter1d

from offline.replay.decisions import running_total, sample_decisions
from offline.replay.runs import Run
from offline.results.content import Plots
from offline.results.labels import a_send, scale_label
from offline.results.plots import COLOURS, plot
from policy import Study

USERS_DRAWN = 40
POINTS_DRAWN = 500
MAX_PERIODS = 6


def quality_figures(runs: Sequence[Run]) -> Plots:
    world = runs[0].users.world
    for number, (caption, figure) in enumerate(_metrics(sample_decisions(runs), world.study, *world.limits), start=1):
        yield f"Quality metric {number}. {caption}", figure


def _metrics(points: pd.DataFrame, study: Study, low: float, high: float) -> Plots:
    points = points.reset_index(drop=True)
    unit = f"in {scale_label(study)}"
    day, user = points["day"], points["user"]
    for kind in ("expected", "actual"):
        totals, label = running_total(points, f"{kind}_regret"), f"{kind} regret so far, {unit}"
        yield f"Cumulative {kind} regret of some users, and the mean of all.", _users(totals, label)
        yield f"Cumulative {kind} regret across users.", _bands(totals.stack(), label)

    by_day = points.set_index("day")
    yield "The probability of sending.", _bands(by_day["probability"], "probability")
    miss = (points["probability"] - points["best"]).abs()
    yield "Distance from the best probability.", _bands(miss.set_axis(day), "|probability − best|")
    figure, axes = plot("mean |probability − best|", "users")
    axes.hist(miss.groupby(user).mean(), bins=30)
    yield "Each user's mean distance from the best probability.", figure

    daily = points.groupby(["day", "user"])[["sent", "held_back", "error", "effect_error"]]
    counts, means = daily.sum(), daily.mean()
    yield "How many are sent to a user in a day.", _counts(counts["sent"], "sent in a day")
    yield "Sends a day, across users.", _bands(counts["sent"], "sent a day")
    yield "How often dosage feedback held back in a day.", _counts(counts["held_back"], "times held back in a day")
    yield "The share of users whom dosage feedback held back.", _share(counts["held_back"] > 0, "share of users")
    yield "Times held back in a day, across users.", _bands(counts["held_back"], "times held back")

    figure, axes = plot("day", "mean squared error")
    axes.plot(means[["error", "effect_error"]].groupby("day").mean(), label=["all terms", "effect terms"])
    axes.legend()
    yield "Error of the posterior means against the population's true coefficients.", figure
    yield "That error across users, over all terms.", _bands(means["error"], "mean squared error")

    span = 7 * -(-(day.max() + 1) // (7 * MAX_PERIODS))  # whole weeks
    periods = {f"days {key * span}–{(key + 1) * span - 1}": rows for key, rows in points.groupby(day // span)}
    yield f"The true effect of {a_send(study)}, by period.", _densities(periods, f"true effect, {unit}")
    yield "The true effect over time.", _bands(by_day["effect"], f"true effect, {unit}")
    figure, axes = plot(f"true effect, {unit}", "probability")
    for name, rows in periods.items():
        drawn = rows.sample(min(POINTS_DRAWN, len(rows)), random_state=0)
        axes.scatter(drawn["effect"], drawn["probability"], s=4, alpha=0.5, label=name)
    figure.legend(loc="outside right upper", markerscale=3)
    yield "The probability of sending against the true effect, by period.", figure

    beyond = ~by_day["unclipped"].between(low, high)
    yield "The share of decisions beyond the clip limits before clipping.", _share(beyond, "share of decisions")
    margin = np.minimum((by_day["probability"] - low).abs(), (by_day["probability"] - high).abs())
    yield "Distance from the nearer clip limit.", _bands(margin, "distance in probability")


def _users(totals: pd.DataFrame, label: str) -> Figure:
    figure, axes = plot("day", label)
    axes.plot(totals.iloc[:, :USERS_DRAWN], color="grey", linewidth=0.5, alpha=0.6)
    axes.plot(totals.mean(axis=1), color=COLOURS[1], linewidth=2, label="mean")
    axes.legend()
    return figure


def _bands(values: pd.Series, label: str) -> Figure:
    days = values.astype(float).groupby(level="day")
    quantiles = days.quantile([0.05, 0.25, 0.5, 0.75, 0.95]).unstack()
    figure, axes = plot("day", label)
    for lower, upper, alpha in ((0.05, 0.95, 0.15), (0.25, 0.75, 0.35)):
        band = (quantiles.index, quantiles[lower], quantiles[upper])
        axes.fill_between(*band, color=COLOURS[0], alpha=alpha, linewidth=0, label=f"{lower:.0%}–{upper:.0%}")
    axes.plot(quantiles[0.5], color=COLOURS[0], label="median")
    axes.plot(days.mean(), color=COLOURS[1], label="mean")
    figure.legend(loc="outside upper center", ncols=4)
    return figure


def _share(flags: pd.Series, label: str) -> Figure:
    figure, axes = plot("day", label)
    axes.plot(flags.groupby(level="day").mean())
    axes.set_ylim(-0.02, 1.02)
    return figure


def _counts(counts: pd.Series, label: str) -> Figure:
    shares = counts.value_counts(normalize=True)
    figure, axes = plot(label, "share of users' days")
    axes.bar(shares.index, shares)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def _densities(periods: dict[str, pd.DataFrame], label: str) -> Figure:
    figure, axes = plot(label, "density")
    bins = np.histogram_bin_edges(np.concatenate([rows["effect"] for rows in periods.values()]), 60)
    for colour, (name, rows) in zip(COLOURS, periods.items(), strict=False):
        density, _ = np.histogram(rows["effect"], bins, density=True)
        axes.stairs(density, bins, fill=True, color=colour, alpha=0.12)
        axes.plot((bins[1:] + bins[:-1]) / 2, gaussian_filter1d(density, 1.5), color=colour, label=name)
    figure.legend(loc="outside right upper")
    return figure
