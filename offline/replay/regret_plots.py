"""Policies side by side: the plots of chapter 6 of Xia (2018)."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from offline.replay.decisions import running_total, sample_decisions
from offline.replay.runs import Run, average, summarize
from offline.results.plots import COLOURS, plot

Policies = Mapping[str, Sequence[Run]]


def regret_figures(policies: Policies) -> Iterator[tuple[str, Figure]]:
    looks = product([("-", "o"), ("--", "s")], COLOURS)
    styles = {name: (colour, line, marker) for name, ((line, marker), colour) in zip(policies, looks, strict=False)}
    size: dict[str, Any] = {"wide": len(policies) > 5, "height": 4 if len(policies) > 5 else 3.2}

    figure, axes = plot("mean MUER", "SD of MUER across users", **size)
    for name, runs in policies.items():
        muer = average([summarize([run]) for run in runs])["muer"]
        axes.scatter(muer["mean"], muer["sd"], color=styles[name][0], marker=styles[name][2], s=50, label=name)
    axes.update_datalim([(0, 0)])
    figure.legend(loc="outside right upper")
    yield "The price of personalization: learning lowers mean regret, and may spread it less evenly.", figure

    figure, axes = plot("day", "cumulative expected regret", **size)
    for name, runs in policies.items():
        curve = running_total(sample_decisions(runs), "expected_regret").mean(axis=1)
        axes.plot(curve, color=styles[name][0], linestyle=styles[name][1], label=name)
    figure.legend(loc="outside right upper")
    yield "The mean user's expected regret so far. A curve also flattens as users finish (Figure 6.1).", figure

    for kind, number in (("muer", 2), ("muar", 3)):
        regrets = {name: np.concatenate([getattr(run, kind) for run in runs]) for name, runs in policies.items()}
        order = sorted(regrets, key=lambda name: -regrets[name].mean())
        figure, axes = plot(kind.upper(), "policy", height=size["height"])
        columns = [regrets[name] for name in order]
        axes.boxplot(
            columns, tick_labels=order, orientation="horizontal", whis=(5, 95), showmeans=True, showfliers=False
        )
        yield (
            f"{kind.upper()} across users: quartiles, 5% to 95%, and a triangle at the mean (Figure 6.{number}).",
            figure,
        )

    figure, axes = plot("a user's total expected regret", "density", wide=True, height=size["height"])
    totals = {name: np.concatenate([run.regret for run in runs]) for name, runs in policies.items()}
    bins = np.histogram_bin_edges(np.concatenate(list(totals.values())), 60)
    for name, total in totals.items():
        axes.stairs(
            *np.histogram(total, bins, density=True), color=styles[name][0], linestyle=styles[name][1], label=name
        )
    figure.legend(loc="outside right upper")
    yield "Total expected regret across users (Figure 6.4).", figure
