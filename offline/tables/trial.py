"""The trial table: one checked row for each decision point."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.tables.cells import MISSING, Cells, folded, natural_order, spelled
from offline.tables.reading import read_cells
from offline.tables.writing import write_frame
from policy.study import Input, Study
from stepcue.errors import StepcueError
from stepcue.progress import progress

COLUMNS = ("participant", "day", "slot", "available", "probability", "action", "outcome")
MAX_DAY = 36_500
MAX_SLOT = 1440


def read_trial(
    path: str | Path,
    study: Study | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    others: Iterable[str] | None = None,
) -> pd.DataFrame:
    """Read and check a trial table.

    Parameters
    ----------
    path
        A CSV, TSV, Parquet or xlsx file.
    study
        If given, the slots, outcomes and inputs are checked against it, and its missing codes become missing values.
    columns
        The file's own header for any column, such as ``{"participant": "user_id"}``.
    others
        The further columns that are needed. Naming them lets a large file's others be skipped.

    Returns
    -------
    DataFrame
        Sorted by participant (2 before 10), day and slot. `participant` and inputs with levels are text; `day`, `slot`,
        `available` and `action` are integers; a missing value is NaN. An unavailable point has probability 0.
        Other columns are kept.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "trial.csv"
    >>> _ = path.write_text("ID;Day;Slot;Probability;Action;Outcome\\n007;0;1;0,6;TRUE;NA\\n")
    >>> read_trial(path, columns={"participant": "ID"})
      participant  day  slot  available  probability  action  outcome
    0         007    0     1          1          0.6       1      NaN
    """
    headers = {name: name for name in (*COLUMNS, *(study.inputs if study else ()))} | dict(columns or {})
    with progress(f"Reading {path}"):
        cells = read_cells(path, headers.values())
        cells.require((columns or {}).values())
        cells.adopt(headers)
        if others is not None:
            cells.keep_only([*headers, *others])
        return _checked(cells, study, ". Name another with --column NAME=HEADER")


def as_trial(frame: pd.DataFrame, study: Study | None = None) -> pd.DataFrame:
    """Check and order a DataFrame as `read_trial` does a file. The original is left as it is."""
    cells = Cells.of(frame, "trial")
    if frame.empty:
        raise StepcueError("trial has no rows")
    cells.adopt({name: name for name in (*COLUMNS, *(study.inputs if study else ()))})
    return _checked(cells, study)


def write_trial(trial: pd.DataFrame, path: str | Path) -> None:
    """Check a trial table and write it as CSV, TSV, Parquet or xlsx, by the ending of `path`.

    Examples
    --------
    >>> from offline import sample_trial
    >>> path = getfixture("tmp_path") / "trial.parquet"
    >>> write_trial(sample_trial(participants=2, days=3), path)
    >>> len(read_trial(path))
    30
    """
    write_frame(as_trial(trial), path)


def select_participants(trial: pd.DataFrame, ids: Iterable[object] | None) -> pd.DataFrame:
    """The rows of these participants, or all rows for None. An id that is not in the table is an error."""
    if ids is None:
        return trial
    wanted = [spelled(one) for one in (ids.split(",") if isinstance(ids, str) else ids)]
    known = trial["participant"].unique().tolist()
    if unknown := sorted(set(wanted).difference(known), key=natural_order):
        examples = ", ".join(known[:5]) + ", …" * (len(known) > 5)
        raise StepcueError(f"the trial has no participant {', '.join(unknown[:10])}; its ids are {examples}")
    if not wanted:
        raise StepcueError("the list of participants is empty")
    return trial[trial["participant"].isin(wanted)].reset_index(drop=True)


def participant_starts(trial: pd.DataFrame) -> NDArray[np.intp]:
    """Where each participant's rows start in a checked table, and last the number of rows."""
    ids = trial["participant"].array
    return np.concatenate([[0], np.flatnonzero(ids[1:] != ids[:-1]) + 1, [len(ids)]])


def _checked(cells: Cells, study: Study | None, advice: str = "") -> pd.DataFrame:
    cells.require([name for name in COLUMNS if name != "available"], advice)
    ranks, ids = _participants(cells)
    day = _whole(cells, "day", 0, MAX_DAY)
    slot = _whole(cells, "slot", 1, study.slots_per_day if study else MAX_SLOT)
    table: dict[str, Any] = {"participant": ids.take(ranks), "day": day, "slot": slot, **_randomization(cells)}
    table["outcome"] = (
        _measure(cells, "outcome", Input(range=study.outcome.range)) if study else cells.numbers("outcome")
    )
    cells.discard(*COLUMNS)
    for name in [name for name, times in Counter(cells.frame.columns).items() if times == 1 and name not in COLUMNS]:
        declared = study.inputs.get(name) if study else None
        table[name] = (
            cells.guessed(name) if declared is None else (_measure if declared.range else _level)(cells, name, declared)
        )
        cells.discard(name)
    trial = pd.DataFrame(table, copy=False)

    point = (ranks * (MAX_DAY + 1) + day) * (MAX_SLOT + 1) + slot
    if (point[1:] > point[:-1]).all():
        return trial
    order = np.argsort(point, kind="stable")
    for repeat in np.flatnonzero(np.diff(point[order]) == 0)[:1]:
        first, row = order[repeat : repeat + 2]
        which = f"participant {ids[ranks[row]]}, day {day[row]}, slot {slot[row]}"
        cells.fail(row, f"{which} is also on {cells.place(first)}; expected one row for each decision point")
    return trial.take(order).reset_index(drop=True)


def _participants(cells: Cells) -> tuple[NDArray[np.int64], Any]:
    """Each row's index into the ids, and the ids in order."""
    codes, texts = cells.categories("participant")
    if "" in texts:
        cells.refuse(np.array([not text for text in texts])[codes], "participant", "an id")
    if all(re.fullmatch(r"\d+\.0", text) for text in texts):  # numbers that some program has written as reals
        texts = [text.removesuffix(".0") for text in texts]
    ids = pd.Index(sorted(set(texts), key=natural_order), dtype="str")
    return ids.get_indexer(texts).astype(np.int64)[codes], ids.array


def _whole(cells: Cells, name: str, low: int, high: int) -> NDArray[np.int64]:
    if (column := cells.frame[name]).dtype == np.int64 and low <= column.min() and column.max() <= high:
        return np.asarray(column)  # a checked table is checked again without a copy
    values = cells.numbers(name)
    expected = "0 or 1" if (low, high) == (0, 1) else f"a whole number from {low} to {high:,}"
    cells.refuse((values < low) | (values > high) | (values != np.rint(values)), name, expected)
    return values.astype(np.int64)


def _randomization(cells: Cells) -> dict[str, NDArray[Any]]:
    """Other people's files leave an unavailable point's probability and action empty, or at the protocol's value."""
    available = _whole(cells, "available", 0, 1) if "available" in cells.frame else np.ones(len(cells.frame), np.int64)
    randomized = available == 1
    probability, action = cells.numbers("probability"), cells.numbers("action")
    sent = action == 1
    cells.refuse((probability < 0) | (probability > 1) | randomized & np.isnan(probability), "probability", "0 to 1")
    cells.refuse(~sent & (action != 0) & (randomized | ~np.isnan(action)), "action", "0 or 1")
    cells.refuse(sent & ~randomized, "action", "0, since available is 0")
    cells.refuse(sent & (probability == 0), "action", "0, since probability is 0")
    cells.refuse(randomized & ~sent & (probability == 1), "action", "1, since probability is 1")
    if probability[~randomized].any():
        probability = np.where(randomized, probability, 0)
    return {"available": available, "probability": probability, "action": sent.astype(np.int64)}


def _measure(cells: Cells, name: str, declared: Input) -> NDArray[np.float64]:
    if words := [code for code in declared.missing if isinstance(code, str)]:
        codes, texts = cells.categories(name)
        cells.frame[name] = cells.frame[name].mask(np.isin(texts, words)[codes])
    values = cells.numbers(name)
    if (coded := np.isin(values, [code for code in declared.missing if not isinstance(code, str)])).any():
        values = np.where(coded, np.nan, values)
    low, high = declared.range or (-np.inf, np.inf)
    cells.refuse((values < low) | (values > high), name, f"{low:g} to {high:g}, the study's range")
    return values


def _level(cells: Cells, name: str, declared: Input) -> Any:
    levels = declared.levels or ()
    absent = [*MISSING, *(code if isinstance(code, str) else f"{code:g}" for code in declared.missing)]
    meanings = dict.fromkeys(map(folded, absent), -1) | {folded(level): index for index, level in enumerate(levels)}
    codes, texts = cells.categories(name)
    indexes = np.array(
        [meanings.get(key, meanings.get(re.sub(r"(?<=\d)\.0$", "", key), -2)) for key in map(folded, texts)]
    )[codes]
    cells.refuse(indexes == -2, name, f"one of {', '.join(levels)}")
    return pd.array(levels, dtype="str").take(indexes, allow_fill=True)
