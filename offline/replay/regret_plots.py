"""Policies side by side. Most of these plots are those of chapter 6 of Xia (2018)."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from offline.replay.decisions import running_total, sample_decisions
from offline.replay.differences import Difference
from offline.replay.runs import Run, average, summarize
from offline.replay.wording import regret_label
from offline.results.content import Plots
from offline.results.labels import scale_label
from offline.results.plots import COLOURS, plot
from policy import Study

Policies = Mapping[str, Sequence[Run]]


def leading_figures(policies: Policies) -> Plots:
    """What each policy loses and sends as the trial goes on."""
    study, size = _study(policies), _height(policies)
    regret, regret_axes = plot("day", f"regret so far, in {scale_label(study)}", height=size)
    sent, sent_axes = plot("day", "sent a day", height=size)
    for name, runs, (colour, line, _) in _styled(policies):
        decisions = sample_decisions(runs)
        style: dict[str, Any] = {"color": colour, "linestyle": line, "label": name}
        regret_axes.plot(running_total(decisions, "expected_regret").mean(axis=1), **style)
        sent_axes.plot(decisions.groupby(["day", "user"])["probability"].sum().groupby("day").mean(), **style)
    sent_axes.set_ylim(bottom=0)
    for figure in (regret, sent):
        figure.legend(loc="outside upper center")
    yield "What the average user has lost so far. Lower is better; a curve also flattens as users finish.", regret
    yield "How much is sent to a user who is still in the trial.", sent


def spread_figures(policies: Policies) -> Plots:
    study, size = _study(policies), _height(policies)
    figure, axes = plot(f"mean {regret_label(study)}", "its SD across users", height=size)
    for name, runs, (colour, _, marker) in _styled(policies):
        muer = average([summarize([run]) for run in runs])["muer"]
        axes.scatter(muer["mean"], muer["sd"], color=colour, marker=marker, s=50, label=name)
    axes.update_datalim([(0, 0)])
    figure.legend(loc="outside upper center")
    yield "The price of personalization: learning lowers mean regret, and may spread it less evenly.", figure

    for kind in ("muer", "muar"):
        regrets = {name: np.concatenate([getattr(run, kind) for run in runs]) for name, runs in policies.items()}
        order = sorted(regrets, key=lambda name: -regrets[name].mean())
        figure, axes = plot(f"{kind.upper()}, in {scale_label(study)}", "", height=size)
        columns = [regrets[name] for name in order]
        axes.boxplot(
            columns, tick_labels=order, orientation="horizontal", whis=(5, 95), showmeans=True, showfliers=False
        )
        yield f"{kind.upper()} across users: quartiles, 5% to 95%, and a triangle at the mean.", figure

    figure, axes = plot(f"a user's total regret, in {scale_label(study)}", "density", height=size)
    totals = {name: np.concatenate([run.regret for run in runs]) for name, runs in policies.items()}
    bins = np.histogram_bin_edges(np.concatenate(list(totals.values())), 60)
    for name, _, (colour, line, _) in _styled(policies):
        axes.stairs(*np.histogram(totals[name], bins, density=True), color=colour, linestyle=line, label=name)
    figure.legend(loc="outside upper center")
    yield "Total expected regret across users.", figure


def differences_figure(differences: Mapping[str, Difference], against: str, study: Study) -> tuple[str, Figure]:
    figure, axes = plot(f"difference in {regret_label(study)}", "", height=max(3.2, 1 + 0.4 * len(differences)))
    estimate, low, high = np.array(list(differences.values())).T
    axes.errorbar(estimate, range(len(estimate)), xerr=[estimate - low, high - estimate], fmt="o")
    axes.set_yticks(range(len(estimate)), list(differences))
    axes.set_ylim(len(estimate) - 0.5, -0.5)
    axes.axvline(0, color="black", linewidth=0.8)
    return f"Regret beside {against}, with 95% intervals. A clear gain lies wholly left of the line.", figure


def paired_bars(groups: Iterable[str], series: Mapping[str, Sequence[float]], label: str) -> Figure:
    """Two bars for each group."""
    names = list(groups)
    figure, axes = plot(label, "", height=3.8)
    for offset, (name, values) in zip((-0.2, 0.2), series.items(), strict=True):
        axes.barh(np.arange(len(names)) + offset, values, height=0.4, label=name)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    figure.legend(loc="outside upper center")
    return figure


def _study(policies: Policies) -> Study:
    return next(iter(policies.values()))[0].users.world.study


def _height(policies: Policies) -> float:
    return 3.0 + 0.25 * len(policies)


def _styled(policies: Policies) -> Iterator[tuple[str, Sequence[Run], tuple[str, str, str]]]:
    """Each policy with a colour, a line and a marker."""
    looks = cycle(product([("-", "o"), ("--", "s"), (":", "^")], COLOURS))
    for (name, runs), ((line, marker), colour) in zip(policies.items(), looks, strict=False):
        yield name, runs, (colour, line, marker)
