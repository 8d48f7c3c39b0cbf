"""An outcome or an input that has one value all week, such as the zeros of a tracker left in a drawer.

An age never changes, and a rare event is mostly 0. So such a week counts only where it is unusual in this trial.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from service.monitoring.counts import DAYS, VARIED, Layout, Weeks
from service.monitoring.rules import GREEN, RED, YELLOW

MIN_DAYS = 5  # with a value
MIN_VALUES, MIN_COARSE_VALUES = 5, 10
SPELL = 3  # days; how often the others keep one value for this long says whether a week of it is chance
USUAL_SPELLS, USUAL_COARSE_SPELLS = 0.2, 0.1
MIN_ALIKE = 5  # participants, for everybody having the same one of a few values to be no accident


def find_unchanged(layout: Layout, weeks: Weeks) -> NDArray[np.bool_]:
    """Which measures had one value all week, of shape (participants, measures)."""
    counts = weeks["values"].astype(np.int32, order="C")
    needed = [MIN_COARSE_VALUES if measure.is_coarse else MIN_VALUES for measure in layout.measures]
    enough = ((counts > 0).sum(axis=0) >= MIN_DAYS) & (counts.sum(axis=0) >= needed)
    return np.asarray(enough & ~np.isnan(_only_value(_values(weeks))))


def find_steady(layout: Layout, weeks: Weeks) -> set[int]:
    """The measures for which a week without change is ordinary among these participants."""
    values, unchanged, steady = _values(weeks), find_unchanged(layout, weeks), set()
    spells = np.stack([values[first : first + DAYS - SPELL + 1] for first in range(SPELL)])
    whole = ~np.isnan(spells).any(axis=0) & ~unchanged
    seen, flat = whole.sum(axis=(0, 1)), (whole & ~np.isnan(_only_value(spells))).sum(axis=(0, 1))
    for index, (_, is_coarse) in enumerate(layout.measures):
        if seen[index]:
            doubt = int(is_coarse)  # a few others' few days do not show that a short scale seldom repeats
            limit = USUAL_COARSE_SPELLS if is_coarse else USUAL_SPELLS
            is_steady = flat[index] + doubt > limit * (seen[index] + doubt)
        else:  # Nobody's changes. It is a trait if each has their own value, and a fault if all have the same.
            held = _only_value(values[..., index])[unchanged[:, index]]
            is_steady = len(set(held)) > 1 or (is_coarse and len(held) < MIN_ALIKE)
        if is_steady:
            steady.add(index)
    return steady


def unchanged_level(layout: Layout, measures: Iterable[int]) -> int:
    """Red for a finely measured outcome, since the sampler learns from it as if it were true."""
    is_grave = [index < len(layout.components) and not layout.measures[index].is_coarse for index in measures]
    return RED if any(is_grave) else YELLOW if is_grave else GREEN


def explain_unchanged(layout: Layout, week: Weeks, measures: Iterable[int]) -> str:
    causes, [values], [counts] = [], _only_value(_values(week)), week["values"].sum(axis=0)
    levels = [None] * len(layout.components) + [spec.levels for spec in layout.study.inputs.values()]
    for index in sorted(measures):
        if np.isnan(values[index]):  # an amendment is under way, and has counted this week for the new study
            continue
        value = names[int(values[index])] if (names := levels[index]) else f"{values[index]:g}"
        causes.append(f"{layout.measures[index].name} was {value} at all {counts[index]} points in a week")
    return "; ".join(causes)


def _values(weeks: Weeks) -> NDArray[np.float32]:
    return np.where(weeks["values"] > 0, weeks["value"], np.float32("nan"))


def _only_value(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """The value that the dates along the first axis share, or NaN. Dates without one are passed over."""
    least, greatest = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    return np.where((least == greatest) & (greatest != VARIED), least, np.float32("nan"))
