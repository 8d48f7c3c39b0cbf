"""The outcome, a study's inputs, and the columns that no study declares."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.tables.cells import MISSING, Cells, folded, natural_order, spelled
from policy import Study
from policy.study import Input

USUAL_MISSING_CODES = (-9999, -999, -99, -98, -88, -77, -9, 999, 9999, 99999)


def read_outcome(cells: Cells, study: Study | None, missing: Sequence[object]) -> NDArray[np.float64]:
    """The outcome, with the `missing` codes as NaN."""
    advice = "; if it means no value, give it to --missing-outcome"
    values = read_measure(cells, "outcome", study.outcome.range if study else None, missing, advice)
    if study and study.outcome.kind != "continuous":
        expected = "0 or 1" if study.outcome.kind == "binary" else "a whole number"
        cells.refuse(np.abs(values - np.rint(values)) > 0, "outcome", f"{expected}, as it is {study.outcome.kind}")
    if not study and (code := likely_missing_code(values)) is not None:
        expected = f"one like the others: give --missing-outcome {code:g}, or a study whose range takes it in"
        cells.refuse(values == code, "outcome", expected)
    return values


def likely_missing_code(values: NDArray[np.float64], codes: Sequence[float] = USUAL_MISSING_CODES) -> float | None:
    """One of the `codes` for no value that stands more than once, far beyond the other values or alone below 0."""
    if np.isnan(values).all():
        return None
    for code in {np.nanmin(values), np.nanmax(values)}.intersection(codes):
        others = values[~np.isin(values, codes) & ~np.isnan(values)]
        if (values == code).sum() > 1 and len(others) and (spread := np.ptp(others)):
            beyond = max(others.min() - code, code - others.max())
            if beyond > spread or (code < -9 and others.min() >= 0):
                return float(code)
    return None


def read_measure(
    cells: Cells, name: str, limits: tuple[float, float] | None, missing: Sequence[object], advice: str = ""
) -> NDArray[np.float64]:
    if words := [folded(code) for code in missing if isinstance(code, str)]:
        cells.translate(name, dict.fromkeys(words))
    values = cells.numbers(name)
    if missing:
        codes = pd.to_numeric(pd.Series(missing, dtype=object), errors="coerce")
        values = np.where(np.isin(values, codes), np.nan, values)
    if limits:
        wrong = (values < limits[0]) | (values > limits[1])
        cells.refuse(wrong, name, f"{limits[0]:g} to {limits[1]:g}, the study's range{advice}")
    return values


def read_input(cells: Cells, name: str, declared: Input) -> Any:
    if declared.range:
        return read_measure(cells, name, declared.range, declared.missing)
    return read_levels(cells, name, declared.levels or (), [*MISSING, *map(spelled, declared.missing)])


def read_levels(cells: Cells, name: str, levels: Sequence[str], missing: Sequence[str] = ()) -> Any:
    """Text in the spelling of `levels`. A cell may hold the level, or a code that the file labels with it."""
    meanings = dict.fromkeys(map(folded, missing), -1) | {folded(level): index for index, level in enumerate(levels)}
    words = cells.value_labels.get(name, {})

    def index(text: str) -> int:
        readings = map(folded, (words.get(text, text), text, re.sub(r"(?<=\d)\.0$", "", text)))
        return next((meanings[reading] for reading in readings if reading in meanings), -2)

    codes, texts = cells.categories(name)
    indexes = np.array([index(text) for text in texts])[codes]
    cells.refuse(indexes == -2, name, f"one of {', '.join(levels)}")
    return pd.array(levels, dtype="str").take(indexes, allow_fill=True)


def read_other(cells: Cells, name: str, is_category: bool) -> Any:
    """A column that no study declares. It is a category if that is asked for, or if the file labels all its codes."""
    words = cells.value_labels.get(name, {})
    if not (is_category or words) or isinstance(cells.frame[name].dtype, pd.CategoricalDtype):
        return cells.guessed(name)
    codes, texts = Cells.of(pd.DataFrame({name: cells.guessed(name)}), cells.source).categories(name)
    present = sorted(filter(None, texts), key=natural_order)
    if not is_category and not words.keys() >= set(present):
        return cells.guessed(name)
    levels = list(dict.fromkeys(words.get(text, text) for text in present))
    return pd.Categorical([words.get(text, text) or None for text in texts], levels).take(codes)
