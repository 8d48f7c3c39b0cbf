"""The features and columns that an analyst may name, and the values at which to show an effect."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.inference.least_squares import Floats
from offline.tables.cells import Cells, folded, natural_order, spelled
from offline.tables.description import describe
from offline.tables.features import feature_table
from policy import Study
from stepcue.errors import StepcueError

MAX_LEVELS = 50
AFTER_RANDOMIZATION = ("action", "outcome", "delivered")
FEW = 6  # a number with no more values than this is shown at each of them
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
CURVE_POINTS = 50


@dataclass(frozen=True)
class Variable:
    """`values` enter the regression: numbers, or for a category each row's index into `levels`. NaN is missing.

    `natural` is the same as a reader knows it, such as the days behind a standardized feature, and is that of the
    input or column `source`. Where there are `levels`, it indexes them.
    """

    name: str
    source: str
    values: NDArray[Any]
    natural: NDArray[Any]
    levels: tuple[str, ...] = ()
    is_category: bool = False
    hides_column: bool = False  # a feature with the name of a column that holds other values

    def take(self, rows: NDArray[np.bool_]) -> Self:
        """These rows alone. A category loses the levels that they lack."""
        values = self.values[rows]
        if not self.is_category:
            return replace(self, values=values, natural=values if self.natural is self.values else self.natural[rows])
        present = np.unique(values[~np.isnan(values)]).astype(int)
        values = np.where(np.isnan(values), np.nan, np.searchsorted(present, values)).astype(np.float32)
        return replace(self, values=values, natural=values, levels=tuple(self.levels[index] for index in present))

    def settings(self, every: bool = False) -> tuple[Settings, Settings | None]:
        """Every level or a few values, for a table; and many values, for a curve where there can be one."""
        distinct, first, counts = np.unique(self.natural, return_index=True, return_counts=True)
        values = self.values[first].astype(float)
        if self.levels:
            return Settings([self.levels[int(index)] for index in distinct], values), None
        if every or len(distinct) <= FEW:
            return Settings(distinct.tolist(), values), None
        few = np.searchsorted(np.cumsum(counts), np.multiply(QUANTILES, counts.sum()))
        if self.source == "day" or few[0] == few[-1]:  # the first and last days are no outliers
            few[[0, -1]] = 0, len(distinct) - 1
        many = np.searchsorted(distinct, np.linspace(distinct[few[0]], distinct[few[-1]], CURVE_POINTS))
        table, curve = (Settings(distinct[at].tolist(), values[at]) for at in map(np.unique, (few, many)))
        return table, curve


@dataclass(frozen=True)
class Settings:
    """Some values of a variable: as a reader knows them, and as the regression does."""

    shown: list[Any]
    values: Floats


def find_variable(trial: pd.DataFrame, study: Study | None, name: str, missing: float) -> Variable:
    """A name that is both a feature and a column means the feature, which is `missing` where its input is."""
    coded = folded(name) in map(folded, describe(trial).categories)
    if study and name in study.features and not coded:
        return _feature(trial, study, name, missing)
    cells = Cells.of(trial, "trial")
    drawn = (*AFTER_RANDOMIZATION, "option") if describe(trial).options else AFTER_RANDOMIZATION
    if (header := cells.find(name)) is None:
        known = dict.fromkeys([*(study.features if study else ()), *map(str, trial.columns)])
        choices = ", ".join(other for other in known if other not in ("participant", *drawn))
        advice = "" if study else ". For a study's features, give its file with --study"
        raise StepcueError(f"there is no feature or column {name}; expected one of {choices}{advice}")
    if study and header in study.features and not coded:
        return _feature(trial, study, header, missing)
    if header in drawn:
        raise StepcueError(f"{header} is not known before the randomization, so adjusting for it would bias the effect")
    if pd.api.types.is_numeric_dtype(trial[header].dtype) and not coded and header not in describe(trial).categories:
        values = cells.numbers(header)
        return Variable(header, header, values, values)
    return _category(cells, header, _declared_order(trial, study, header))


def _feature(trial: pd.DataFrame, study: Study, name: str, missing: float) -> Variable:
    feature = study.features[name]
    values = feature_table(trial, study, [name], missing=missing)[name].to_numpy()
    plain = values * feature.sd + feature.mean
    if feature.input is None:
        return Variable(name, name, values, plain.round(9))
    if feature.equals is not None or feature.above is not None:
        return Variable(name, feature.input, values, np.rint(plain), ("no", "yes"))
    natural = trial[feature.input].to_numpy()
    hides = name in trial and not (feature.is_linear and (feature.mean, feature.sd) == (0, 1))
    return Variable(name, feature.input, values, natural, hides_column=hides)


def _declared_order(trial: pd.DataFrame, study: Study | None, name: str) -> tuple[str, ...] | None:
    if study and name in study.inputs and study.inputs[name].levels:
        return study.inputs[name].levels
    if pd.api.types.is_numeric_dtype(trial[name].dtype):
        return tuple(map(spelled, np.unique(trial[name].dropna()).tolist()))
    if isinstance(trial[name].dtype, pd.CategoricalDtype):
        return tuple(map(spelled, trial[name].cat.categories))
    return describe(trial).arms or None if name == "arm" else None


def _category(cells: Cells, name: str, order: tuple[str, ...] | None) -> Variable:
    codes, texts = cells.categories(name)
    spelling = {folded(text): text for text in sorted(texts) if text}
    ordered = {folded(level): level for level in order or sorted(spelling.values(), key=natural_order)}
    levels = [level for key, level in ordered.items() if key in spelling]
    numeric = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce").notna()
    if not order and 0.7 < numeric.mean() < 1:
        raise StepcueError(f"{name} is {levels[numeric.argmin()]!r} in some rows; expected a number, as in the others")
    if not 2 <= len(levels) <= MAX_LEVELS:
        raise StepcueError(f"{name} is text with {len(levels):,} different values; a category needs 2 to {MAX_LEVELS}")
    indexes = {folded(level): index for index, level in enumerate(levels)}
    values = np.array([indexes.get(folded(text), np.nan) for text in texts], np.float32)[codes]
    return Variable(name, name, values, values, tuple(levels), is_category=True)
