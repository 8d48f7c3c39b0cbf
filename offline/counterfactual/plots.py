"""The figures of the counterfactuals report."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from offline.counterfactual.logged import ACTIONS
from offline.counterfactual.neighbourhood import Neighbourhood
from offline.counterfactual.panel import Floats, Indices
from offline.counterfactual.result import Counterfactuals
from offline.counterfactual.tuning import BASELINES, METHODS
from offline.results.plots import COLOURS, plot

MAX_LABELS = 40
MAX_SHOWN = 400


def figures(result: Counterfactuals) -> Iterator[tuple[str, Figure]]:
    size, who = len(result.participants), result.focus_id
    shown = f" It shows {MAX_SHOWN} of the {size:,} participants, evenly spread." if size > MAX_SHOWN else ""
    warning = "" if result.supports_individual_effects else " Its pattern may be noise."
    yield (
        "The estimated effect at each available decision point, with participants in order of their mean."
        f"{shown}{warning}",
        _heat_map(result),
    )
    yield (
        "Each participant's average effect, with its 95% interval. Orange ones leave out 0, as 1 in 20 would if "
        f"suggestions did nothing.{shown}",
        _averages(result),
    )
    yield (
        f"Participant {who}: the mean outcome under each action with its 95% interval, and the outcomes as dots.",
        _timeline(result),
    )
    for action, near in result.neighbourhoods.items():
        yield (
            f"Participant {who}'s {len(near.neighbours)} nearest neighbours on {action} outcomes (grey), and the "
            f"{len(near.representatives)} that kernel thinning chose to stand for them. Lines are daily means of "
            "the outcome under that action, estimated where it was not observed.",
            _trajectories(near, str(who), action, result.logged.times.columns[0]),
        )
    for kind in ("threshold", "rank"):
        if figure := _tuning(result, kind):
            yield f"Tuning: held-out error against the {kind}. Dots mark the values chosen.", figure


def _spread(order: Indices) -> Indices:
    return order.take(np.linspace(0, len(order) - 1, min(len(order), MAX_SHOWN)).astype(int))


def _time_axis(result: Counterfactuals) -> tuple[str, Floats]:
    times = result.logged.times
    if "day" not in times:
        return "time", times["time"].to_numpy(float)
    return "day", (times["day"] + (times["slot"] - 1) / times["slot"].max()).to_numpy()


def _heat_map(result: Counterfactuals) -> Figure:
    effect = result.matrix("effect")
    rows = _spread(effect.mean(axis=1).argsort())
    effect = np.ma.masked_where(~result.logged.available[rows], effect[rows])
    label, x = _time_axis(result)
    figure, axes = plot(label, "participant", wide=True, height=5)
    norm = CenteredNorm(halfrange=np.quantile(np.abs(effect.compressed()), 0.99) or 1)
    mesh = axes.pcolormesh(x, np.arange(len(rows)), effect, cmap="RdBu_r", norm=norm)
    axes.set_facecolor("0.8")
    labelled = np.arange(0, len(rows), -(-len(rows) // MAX_LABELS))
    axes.set_yticks(labelled, result.logged.participants[rows[labelled]], fontsize=7)
    figure.colorbar(mesh, label="effect (grey: not available)")
    return figure


def _averages(result: Counterfactuals) -> Figure:
    table = result.participants.dropna().sort_values("estimate")
    table = table.iloc[_spread(np.arange(len(table)))]
    figure, axes = plot("participant", "average effect", wide=True)
    x = np.arange(len(table))
    clear = (table["low"] > 0) | (table["high"] < 0)
    colours = np.where(clear, COLOURS[1], COLOURS[0]).tolist()
    axes.vlines(x, table["low"], table["high"], colors=colours, linewidth=1)
    axes.scatter(x, table["estimate"], c=colours, s=10)
    axes.axhline(0, color="0.3", linewidth=0.8)
    step = max(-(-len(table) // MAX_LABELS), 1)
    axes.set_xticks(x[::step], table["participant"].iloc[::step], rotation=90, fontsize=7)
    return figure


def _timeline(result: Counterfactuals) -> Figure:
    label, x = _time_axis(result)
    row = result.logged.participants.get_loc(result.focus_id)
    figure, axes = plot(label, "outcome", wide=True, height=3.8)
    for action, name in enumerate(ACTIONS):
        mean, low, high = (result.matrix(name + part, slice(row, row + 1))[0] for part in ("", "_low", "_high"))
        shown = result.logged.available[row] | ~result.logged.available[row].any()
        seen = result.logged.observed(action)[row]
        axes.fill_between(x[shown], low[shown], high[shown], color=COLOURS[action], alpha=0.15, linewidth=0)
        axes.plot(x[shown], mean[shown], color=COLOURS[action], linewidth=0.9, label=name)
        axes.scatter(x[seen], result.logged.outcome[row, seen], color=COLOURS[action], s=7)
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def _trajectories(near: Neighbourhood, who: str, action: str, x_label: str) -> Figure:
    figure, axes = plot(x_label, f"{action} outcome", wide=True)
    for _, trajectory in near.neighbours.iterrows():
        axes.plot(trajectory, color="0.85", linewidth=0.7)
    lines = [axes.plot(near.neighbours.loc[one], linewidth=1.2)[0] for one in near.representatives]
    lines += axes.plot(near.own, color="black", linewidth=2)
    labels = [*map(str, near.representatives), who]
    figure.legend(lines, labels, title="participant", loc="outside right upper", ncols=1 + len(labels) // 12)
    return figure


def _tuning(result: Counterfactuals, kind: str) -> Figure | None:
    """One line for each method and action. Where a method has several parameters, the others are at their best."""
    figure, axes = plot(kind, "held-out RMSE ÷ best baseline's")
    tuned = [arm.tuned for arm in result.estimates.arms]
    names = [name for name in tuned[0] if "".join(METHODS[name].estimator.parameters[:1]).endswith(kind)]
    names = [name for name in names if METHODS[name].after_context == METHODS[result.method].after_context]
    for colour, name in zip(COLOURS, names, strict=False):
        for methods, action, style in zip(tuned, ACTIONS, ("-", "--"), strict=True):
            baseline = min(methods[one].error for one in BASELINES if one in methods) or 1
            errors = methods[name].errors
            curve = np.sqrt(pd.Series(errors.values()).groupby(np.array(list(errors))[:, 0]).min() / baseline)
            axes.plot(curve, style, color=colour, linewidth=1.2, label=f"{name}, {action}")
            axes.scatter(methods[name].setting[0], np.sqrt(methods[name].error / baseline), color=colour, s=18)
    if not names:
        return None
    axes.axhline(1, color="0.3", linewidth=0.8)
    if kind == "threshold" and axes.dataLim.x0 > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    axes.legend(fontsize=7)
    return figure
