"""The sweep curves of Figures A.3 to A.14 of Xia (2018)."""

from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from offline.tuning.search import Sweep


def sweep_figures(sweeps: Sequence[Sweep], whose: str) -> Iterator[tuple[str, Figure]]:
    for name in dict.fromkeys(sweep.parameter for sweep in sweeps):
        figure = Figure(figsize=(10, 2.4), layout="constrained")
        own = [sweep for sweep in sweeps if sweep.parameter == name]
        for axes, (key, label) in zip(
            figure.subplots(1, 2), [("mean", "mean MUER"), ("sd", "SD of MUER")], strict=True
        ):
            for sweep in own:
                axes.plot(sweep.values, getattr(sweep, key), label=f"cycle {sweep.cycle}", linewidth=1.2)
            axes.axvline(own[-1].chosen, color="black", linestyle=":", label="chosen")
            axes.set(xlabel=name, ylabel=label)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
        yield f"Sweeps of {name}, {whose}. Cycles that repeat each other overlap.", figure
