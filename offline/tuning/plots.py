"""The sweep curves of Figures A.3 to A.14 of Xia (2018)."""

from collections.abc import Sequence

from offline.results.content import Plots
from offline.results.plots import plot
from offline.tuning.changes import PARAMETERS
from offline.tuning.search import Sweep


def sweep_figures(sweeps: Sequence[Sweep], whose: str) -> Plots:
    for name in dict.fromkeys(sweep.parameter for sweep in sweeps):
        own = [sweep for sweep in sweeps if sweep.parameter == name]
        for key, label in (("mean", "mean regret"), ("sd", "SD of regret across users")):
            figure, axes = plot(PARAMETERS[name], label, height=2.8)
            for sweep in own:
                axes.plot(sweep.values, getattr(sweep, key), label=f"cycle {sweep.cycle}", linewidth=1.2)
            axes.axvline(own[-1].chosen, color="black", linestyle=":", label="chosen")
            figure.legend(loc="outside upper center", ncols=3)
            yield f"Sweeps of {name}, {whose}: the {label}. Cycles that repeat each other overlap.", figure
