"""Turning a figure into a picture, with its text fitted to its size."""

import copy
import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.category import StrCategoryLocator
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator
from rich.cells import cell_len

from offline.results.plots import NARROW

LETTERS_PER_INCH = 12.5
LINE_INCHES = 0.17
LONGEST_TICK = 22  # letters
FEW_TICKS = 16
TALLEST = 14.0  # inches
MOST_SHAPES = 1500  # more marks than this are drawn as pixels, which keeps the file small


def narrowed(figure: Figure) -> Figure:
    """A copy for a phone's screen."""
    narrow = copy.deepcopy(figure)
    narrow.set_figwidth(NARROW)
    return narrow


def pictures(figure: Figure, *formats: str) -> list[bytes]:
    """Fit the figure's text to it, and draw it as each of "svg" and "pdf" that is asked for."""
    _gather_legends(figure)
    for axes in figure.axes:
        _fit_labels(figure, axes)
        _rasterize_crowds(axes)
    drawn = []
    for name in formats:
        picture = io.BytesIO()
        with warnings.catch_warnings():
            if name == "svg":  # its reader draws the text, with fonts that Matplotlib need not have
                warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            figure.savefig(picture, format=name, dpi=200, metadata={"Date" if name == "svg" else "CreationDate": None})
        drawn.append(picture.getvalue())
    return drawn


def shortened(names: Sequence[str], letters: int) -> list[str]:
    """Names cut to about so many letters, in such a way that those that differed still do.

    >>> shortened(["site-3-participant-0041-wave-b", "site-3-participant-0042-wave-b"], 12)
    ['sit…1-wave-b', 'sit…2-wave-b']
    >>> shortened(["the-first-site-01-of-the-whole-trial", "the-first-site-02-of-the-whole-trial"], 12)
    ['…01-of-the-…', '…02-of-the-…']
    """
    if all(cell_len(name) <= letters for name in names):
        return list(names)
    letters = letters * sum(map(len, names)) // sum(map(cell_len, names))  # a Chinese character counts double

    def ends(name: str, at: int) -> str:
        return name if len(name) <= letters else f"{name[:at]}…{name[len(name) - (letters - 1 - at) :]}"

    def middle(name: str, at: int) -> str:
        stop = at + letters - 2
        return name if len(name) <= letters else f"{'…' * (at > 0)}{name[at:stop]}{'…' * (stop < len(name))}"

    places = zip(*(name for name in names if len(name) > letters), strict=False)
    alike = sum(1 for _ in takewhile(lambda place: len(set(place)) == 1, places))
    cuts = [(ends, head) for head in sorted(range(letters), key=lambda head: abs(head - letters // 2))]
    cuts += [(middle, start) for start in range(max(alike - 1, 0), max(map(len, names)))]
    for cut, where in cuts:
        if len(set(short := [cut(name, where) for name in names])) == len(set(names)):
            return short
    return list(names)


def _wrapped(text: str, letters: float) -> str:
    width = max(int(letters * len(text) / max(cell_len(text), 1)), 4)
    return textwrap.fill("".join(letter if letter.isprintable() else " " for letter in text), width)


def _gather_legends(figure: Figure) -> None:
    """Put the legends above the plot, in as many columns as fit, and make the figure taller by their height."""
    legends = [*figure.legends, *filter(None, (axes.get_legend() for axes in figure.axes))]
    room = figure.get_figwidth() * LETTERS_PER_INCH
    handles = [handle for legend in legends for handle in legend.legend_handles if handle is not None]
    labels = [_wrapped(text.get_text(), room - 8) for legend in legends for text in legend.get_texts()]
    title = " ".join(legend.get_title().get_text() for legend in legends).strip()
    figure.legends.clear()  # `remove` on a copy's legend would look for it in the original
    for axes in figure.axes:
        axes.legend_ = None
    if not labels:
        return
    widths = [max(map(cell_len, label.split("\n"))) + 6 for label in labels]
    columns = len(labels) if sum(widths) <= room else max(int(room // max(widths)), 1)
    figure.legend(handles, labels, title=title or None, loc="outside upper center", ncols=columns, columnspacing=1.2)
    lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns) + bool(title)
    figure.set_figheight(figure.get_figheight() + 1.2 * LINE_INCHES * (lines - 1))


def _fit_labels(figure: Figure, axes: Axes) -> None:
    # The axes are not laid out yet, so their size is estimated from their share of the figure.
    width, height = np.array(axes.get_position().size) * figure.get_size_inches()
    height = _heighten(figure, axes.yaxis, height)
    margin = _fit_ticks(axes.yaxis, height, across=True) / LETTERS_PER_INCH
    width -= max(margin - 0.4, 0)
    below = _fit_ticks(axes.xaxis, width, across=any(label.get_rotation() for label in axes.get_xticklabels()))
    if below > LONGEST_TICK // 3 and axes.get_xticklabels()[0].get_rotation():
        figure.set_figheight(figure.get_figheight() + below / LETTERS_PER_INCH - 0.4)
    axes.xaxis.label.set_text(_wrapped(axes.get_xlabel(), width * LETTERS_PER_INCH))
    axes.yaxis.label.set_text(_wrapped(axes.get_ylabel(), height * LETTERS_PER_INCH))
    axes.title.set_text(_wrapped(axes.get_title(), width * LETTERS_PER_INCH / 1.2))


def _heighten(figure: Figure, axis: Axis, inches: float) -> float:
    """Make room for an upright axis to show its named ticks whole, unless they are a crowd of ids. Gives its length."""
    names = _named_ticks(axis)
    if not names or (len(names) > FEW_TICKS and not any(" " in name for name in names)):
        return inches
    needed = len(names) * LINE_INCHES * max(_wrapped(name, LONGEST_TICK).count("\n") * 1.25 + 1.2 for name in names)
    if inches < needed <= TALLEST:
        figure.set_figheight(figure.get_figheight() + needed - inches)
        return needed
    return inches


def _named_ticks(axis: Axis) -> list[str]:
    named = isinstance(axis.get_major_locator(), FixedLocator | StrCategoryLocator)
    return [label.get_text() for label in axis.get_majorticklabels()] if named else []


def _fit_ticks(axis: Axis, inches: float, *, across: bool) -> int:
    """Wrap, shorten or thin out named ticks until they fit an axis so long. Gives the letters in the longest line.

    Labels run either `across` the axis or along it.
    """
    if not (names := _named_ticks(axis)):
        return 0
    places, room = np.array(axis.get_majorticklocs()), inches / len(names)
    letters = LONGEST_TICK if across else max(room * LETTERS_PER_INCH - 1, 6)
    labels = [_wrapped(name, letters) for name in names]
    if across and LINE_INCHES * max(label.count("\n") + 1 for label in labels) > room:
        labels = [_wrapped(name, 1000) for name in shortened(names, LONGEST_TICK - 4)]
    longest = max(cell_len(line) for label in labels for line in label.split("\n"))
    step = math.ceil((0.8 * LINE_INCHES if across else (longest + 1) / LETTERS_PER_INCH) / room)
    axis.set_ticks(places[::step], labels[::step])
    return longest


def _rasterize_crowds(axes: Axes) -> None:
    for marks in axes.collections:
        if (
            isinstance(marks, QuadMesh)
            or max(len(np.asarray(marks.get_offsets())), len(marks.get_paths())) > MOST_SHAPES
        ):
            marks.set_rasterized(True)
    for line in axes.lines:
        if np.size(line.get_xdata()) > MOST_SHAPES:
            line.set_rasterized(True)
