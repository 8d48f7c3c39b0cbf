"""The look that all plots share."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#555555"]
STYLE: dict[str, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # labels hold users' text
}


def plot(x_label: str, y_label: str, *, wide: bool = False, height: float = 3.2) -> tuple[Figure, Axes]:
    """A figure with labelled axes. A wide one takes the page's whole width; others stand in pairs."""
    figure = Figure(figsize=(10 if wide else 5, height), layout="constrained")
    return figure, figure.add_subplot(xlabel=x_label, ylabel=y_label)
