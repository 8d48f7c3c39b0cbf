"""The figures of the counterfactuals report, each after its caption."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from offline.counterfactual.cells import CellEstimates
from offline.counterfactual.logged import ACTIONS
from offline.counterfactual.neighbourhood import Neighbourhood
from offline.counterfactual.panel import Floats, Indices
from offline.counterfactual.tuning import BASELINES, METHODS
from offline.results.content import Plots
from offline.results.labels import outcome_label, scale_label
from offline.results.plots import COLOURS, plot
from policy import Study
from policy.features import transform_outcome

MAX_LABELS = 40
MAX_SHOWN = 400
ACTION_WORDS = dict(zip(ACTIONS, ("nothing sent", "sent"), strict=True))


def average_plots(cells: CellEstimates, study: Study | None, sent: str) -> Plots:
    table = cells.participants.dropna().sort_values("estimate")
    if table.empty:
        return
    table = table.iloc[_spread(np.arange(len(table)))]
    figure, axes = plot("Participant", f"Effect on {scale_label(study)}", wide=True)
    x = np.arange(len(table))
    clear = (table["low"] > 0) | (table["high"] < 0)
    colours = np.where(clear, COLOURS[1], COLOURS[0]).tolist()
    axes.vlines(x, table["low"], table["high"], colors=colours, linewidth=1)
    axes.scatter(x, table["estimate"], c=colours, s=10)
    axes.axhline(0, color="0.3", linewidth=0.8)
    axes.set_xticks(x, table["participant"].astype(str), rotation=90)
    yield (
        f"Each participant's average effect of {sent}, with its 95% interval. Orange ones leave out 0, as 1 in 20 "
        f"would if sending did nothing.{_shown(cells)}",
        figure,
    )


def heat_map(cells: CellEstimates, study: Study | None, *, noise: bool) -> tuple[str, Figure]:
    effect = cells.matrix("effect")
    rows = _spread(effect.mean(axis=1).argsort())
    effect = np.ma.masked_where(~cells.logged.available[rows], effect[rows])
    label, x = _time_axis(cells)
    figure, axes = plot(label, "Participant", wide=True, height=max(3.2, 0.18 * min(len(rows), MAX_LABELS)))
    norm = CenteredNorm(halfrange=np.quantile(np.abs(effect.compressed()), 0.99) or 1)
    mesh = axes.pcolormesh(x, np.arange(len(rows)), effect, cmap="RdBu_r", norm=norm)
    axes.set_facecolor("0.8")
    axes.set_yticks(np.arange(len(rows)), cells.logged.participants[rows].astype(str))
    figure.colorbar(mesh, label=f"Effect on {scale_label(study)}", aspect=40)
    return (
        "The estimated effect at each decision point, with participants in order of their mean. Grey points were not "
        f"available.{_shown(cells)}{' Differences between participants may be noise.' * noise}",
        figure,
    )


def timeline(cells: CellEstimates, study: Study | None, who: object) -> tuple[str, Figure]:
    label, x = _time_axis(cells)
    row = cells.logged.participants.get_loc(who)
    figure, axes = plot(label, "", wide=True, height=3.6)
    for action, name in enumerate(ACTIONS):
        mean, low, high = (cells.matrix(name + part, slice(row, row + 1))[0] for part in ("", "_low", "_high"))
        shown = cells.logged.available[row] | ~cells.logged.available[row].any()
        seen = cells.logged.observed(action)[row]
        axes.fill_between(x[shown], low[shown], high[shown], color=COLOURS[action], alpha=0.15, linewidth=0)
        axes.plot(x[shown], mean[shown], color=COLOURS[action], linewidth=0.9, label=ACTION_WORDS[name])
        axes.scatter(x[seen], cells.logged.outcome[row, seen], color=COLOURS[action], s=7)
    _label_as_measured(axes, study)
    axes.legend()
    return (
        f"Participant {who}: the mean outcome under each action with its 95% interval, and the outcomes as dots.",
        figure,
    )


def trajectories(
    cells: CellEstimates, study: Study | None, near: Neighbourhood, who: str, action: str
) -> tuple[str, Figure]:
    figure, axes = plot(_time_axis(cells)[0], "", wide=True)
    for _, trajectory in near.neighbours.iterrows():
        axes.plot(trajectory, color="0.85", linewidth=0.7)
    lines = [axes.plot(near.neighbours.loc[one], linewidth=1.2)[0] for one in near.representatives]
    lines += axes.plot(near.own, color="black", linewidth=2)
    _label_as_measured(axes, study)
    figure.legend(lines, [*map(str, near.representatives), who])
    return (
        f"Participant {who} (black), their {len(near.neighbours)} nearest neighbours where the action was "
        f"“{ACTION_WORDS[action]}” (grey), and the {len(near.representatives)} chosen to stand for those. Lines are "
        "daily means of the outcome under that action, estimated where it was not observed.",
        figure,
    )


def tuning_plots(cells: CellEstimates) -> Plots:
    """One line for each method and action. Where a method has several parameters, the others are at their best."""
    tuned = [under.tuned for under in cells.estimates.actions]
    alike = [name for name in tuned[0] if METHODS[name].after_context == METHODS[cells.method].after_context]
    for kind, label in (("threshold", "Greatest distance to a neighbour"), ("rank", "Number of latent factors")):
        if not (names := [name for name in alike if "".join(METHODS[name].estimator.parameters[:1]).endswith(kind)]):
            continue
        figure, axes = plot(label, "Held-out error ÷ best baseline's")
        for colour, name in zip(COLOURS, names, strict=False):
            for methods, action, style in zip(tuned, ACTION_WORDS.values(), ("-", "--"), strict=True):
                baseline = min(methods[one].error for one in BASELINES if one in methods) or 1
                errors = methods[name].errors
                curve = np.sqrt(pd.Series(errors.values()).groupby(np.array(list(errors))[:, 0]).min() / baseline)
                axes.plot(curve, style, color=colour, linewidth=1.2, label=f"{name.split('+')[-1]}, {action}")
                axes.scatter(methods[name].setting[0], np.sqrt(methods[name].error / baseline), color=colour, s=18)
        axes.axhline(1, color="0.3", linewidth=0.8)
        if kind == "rank":
            axes.locator_params(axis="x", integer=True)
        elif axes.dataLim.x0 > 0:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
        axes.legend()
        yield (
            f"Held-out error against the {kind}. Dots mark the values chosen; below the line beats a baseline.",
            figure,
        )


def _spread(order: Indices) -> Indices:
    return order.take(np.linspace(0, len(order) - 1, min(len(order), MAX_SHOWN)).astype(int))


def _shown(cells: CellEstimates) -> str:
    size = len(cells.participants)
    return f" It shows {MAX_SHOWN} of the {size:,} participants, evenly spread." if size > MAX_SHOWN else ""


def _time_axis(cells: CellEstimates) -> tuple[str, Floats]:
    times = cells.logged.times
    if "day" not in times:
        return "Time", times["time"].to_numpy(float)
    return "Day", (times["day"] + (times["slot"] - 1) / times["slot"].max()).to_numpy()


def _label_as_measured(axes: Axes, study: Study | None) -> None:
    """Mark an axis of log outcomes in the outcome's own units."""
    axes.set_ylabel(scale_label(study))
    if study and study.outcome.transform == "log":
        measured, (low, high) = np.array([0, *10 ** np.arange(16)]), axes.get_ylim()
        places = transform_outcome(study, measured)
        if (within := (low <= places) & (places <= high)).sum() > 2:
            axes.set_yticks(places[within], [f"{value:,}" for value in measured[within]])
            axes.set_ylabel(f"{outcome_label(study)}, spaced by logs")
