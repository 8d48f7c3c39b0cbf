"""From the names that an analyst gives to the columns of a regression."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.tables.cells import Cells, folded, natural_order
from offline.tables.features import feature_table
from policy import Study
from stepcue.errors import StepcueError

MAX_LEVELS = 50
AFTER_RANDOMIZATION = ("action", "outcome", "delivered")


def listed(names: str | Iterable[str] | None) -> list[str]:
    names = names.split(",") if isinstance(names, str) else names or ()
    return list(dict.fromkeys(name.strip() for name in names if name.strip() not in ("", "intercept")))


def term_columns(trial: pd.DataFrame, study: Study | None, names: Iterable[str]) -> dict[str, NDArray[Any]]:
    """A column for each feature or number, and an indicator `name[level]` for each level of a category but its first.

    A missing value is NaN. A name that is both a feature and a column means the feature.
    """
    columns: dict[str, NDArray[Any]] = {}
    for name in names:
        if study and name in study.features:
            columns[name] = feature_table(trial, study, [name])[name].to_numpy()
            continue
        cells = Cells.of(trial, "trial")
        if (header := cells.find(name)) is None:
            known = dict.fromkeys([*(study.features if study else ()), *map(str, trial.columns)])
            choices = ", ".join(other for other in known if other not in ("participant", *AFTER_RANDOMIZATION))
            advice = "" if study else ". For a study's features, give its file with --study"
            raise StepcueError(f"there is no feature or column {name}; expected one of {choices}{advice}")
        if study and header in study.features:
            columns |= term_columns(trial, study, [header])
        elif header in AFTER_RANDOMIZATION:
            raise StepcueError(
                f"{header} is not known before the randomization, so adjusting for it would bias the effect"
            )
        elif pd.api.types.is_numeric_dtype(trial[header].dtype):
            columns[header] = cells.numbers(header)
        else:
            declared = study.inputs.get(header) if study else None
            columns |= _indicators(cells, header, declared.levels if declared else None)
    return columns


def _indicators(cells: Cells, name: str, order: tuple[str, ...] | None) -> dict[str, NDArray[Any]]:
    codes, texts = cells.categories(name)
    spelling = {folded(text): text for text in sorted(texts) if text}
    levels = [level for level in order or sorted(spelling.values(), key=natural_order) if folded(level) in spelling]
    numeric = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce").notna()
    if not order and 0.7 < numeric.mean() < 1:
        raise StepcueError(f"{name} is {levels[numeric.argmin()]!r} in some rows; expected a number, as in the others")
    if not 2 <= len(levels) <= MAX_LEVELS:
        raise StepcueError(f"{name} is text with {len(levels):,} different values; a category needs 2 to {MAX_LEVELS}")
    return {
        f"{name}[{level}]": np.array([folded(t) == folded(level) if t else np.nan for t in texts], np.float16)[codes]
        for level in levels[1:]
    }
