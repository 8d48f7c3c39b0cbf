"""The columns of a table that describe a decision point or a participant, and whether the draws were even on them."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr

from offline.tables.description import describe
from policy import Study
from policy.study.study import RESERVED_NAMES

MAX_LEVELS = 12
_BOOKKEEPING = re.compile(r"_?(cancelled|replaced_action|decision_point)")


def covariates(rows: pd.DataFrame, study: Study | None = None) -> list[str]:
    """The study's inputs that one component's rows have; or without a study, every number and category that varies."""
    if study:
        return [name for name in (*study.inputs, *study.history) if name in rows]
    about = describe(rows)
    design = {"component": about.component, "arm": about.arms, "option": about.options}
    taken = {*RESERVED_NAMES, *filter(design.get, design), *(f"probability_{option}" for option in about.options)}
    return [
        name
        for name, column in rows.items()
        if isinstance(name, str)
        and name not in taken
        and not _BOOKKEEPING.fullmatch(name)
        and (column.max() > column.min() if is_number(column) else _is_category(column))
    ]


def is_number(column: pd.Series) -> bool:
    return bool(pd.api.types.is_numeric_dtype(column.dtype) and np.isfinite(column.dropna().to_numpy(float)).all())


def _is_category(column: pd.Series) -> bool:
    is_text = pd.api.types.infer_dtype(column) in ("string", "categorical")
    return is_text and bool(1 < column.nunique() <= MAX_LEVELS)


def balance(rows: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """For each `column`, or `level` of one: its mean at randomized points `without` a send and `with_send`.

    Means are weighted by the inverse of the action's probability. `difference` is their gap in SDs of the column, with
    its `se` and `p`. They hold under a bandit too, since whatever is known before a draw is unrelated to its luck.
    """
    probability = rows["probability"].to_numpy()
    randomized = (probability > 0) & (probability < 1)
    probability, sent = probability[randomized], rows["action"].to_numpy()[randomized] > 0
    table = []
    for name in names:
        for level, values in _as_numbers(rows[name][randomized]):
            known = ~np.isnan(values)
            x, chance, drawn = values[known], probability[known], sent[known]
            if drawn.any() and not drawn.all() and np.ptp(x):
                table.append(
                    {"column": name, "level": level, "missing": 1 - known.mean()} | _compared(x, drawn, chance)
                )
    numbers = ["without", "with_send", "difference", "se", "missing", "p"]
    return pd.DataFrame(table, columns=["column", "level", *numbers]).astype(dict.fromkeys(numbers, float))


def _compared(x: NDArray[np.float64], sent: NDArray[np.bool_], chance: NDArray[np.float64]) -> dict[str, float]:
    without, after = np.average(x, weights=~sent / (1 - chance)), np.average(x, weights=sent / chance)
    difference = (after - without) / x.std()
    # From the probabilities alone: the draws themselves would give too small an error for a rare level.
    error = np.sqrt((((x - x.mean()) / x.std()) ** 2 / (chance * (1 - chance))).sum()) / len(x)
    p = 2 * ndtr(-abs(difference / error))
    return {"without": without, "with_send": after, "difference": difference, "se": error, "p": p}


def _as_numbers(column: pd.Series) -> Iterator[tuple[str | None, NDArray[np.float64]]]:
    if is_number(column):
        yield None, column.to_numpy(float, na_value=np.nan)
        return
    codes, levels = pd.factorize(column, sort=True)
    for code, level in enumerate(levels):
        yield str(level), np.where(codes < 0, np.nan, codes == code)
