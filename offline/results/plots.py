"""The look that all plots share."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.rcsetup import cycler

# In inches. A narrow plot fills a phone's screen with its labels 10 pixels high.
NARROW, WIDE = 4.8, 10.0
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#555555"]
# Matplotlib's own font has no Chinese, Japanese or Korean. These come with Linux, macOS and Windows.
_EAST_ASIAN = ["Noto Sans CJK SC", "Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic"]
STYLE: dict[str, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "font.family": ["sans-serif", *filter(set(fontManager.get_font_names()).__contains__, _EAST_ASIAN)],
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # the two are equally wide, so either fits the layout
    "font.size": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",  # text stays text, so a browser can draw any script and an editor can change it
    "svg.hashsalt": "stepcue",  # the same plot gives the same file
    "text.parse_math": False,  # labels hold users' text
}


def plot(x_label: str, y_label: str, *, wide: bool = False, height: float = 3.2) -> tuple[Figure, Axes]:
    """A figure with labelled axes. A wide one takes the page's whole width; others stand in pairs.

    Give labels, ticks and legends in full. They are fitted to the figure when it is drawn.
    """
    figure = Figure(figsize=(WIDE if wide else NARROW, height), layout="constrained")
    return figure, figure.add_subplot(xlabel=x_label, ylabel=y_label)
