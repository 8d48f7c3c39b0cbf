"""The trial table: one checked row for each decision point."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.tables.actions import read_actions
from offline.tables.cells import UNCALCULATED, Cells, natural_order, spelled
from offline.tables.description import Description, describe, described, is_described
from offline.tables.groups import read_arms, read_components, rows_for_lone_component
from offline.tables.names import TELLING_NAMES, TIME_NAMES, adopt_names, check_unused_names
from offline.tables.reading import read_cells
from offline.tables.timing import MAX_DAY, MAX_SLOT, Timing
from offline.tables.values import read_input, read_other, read_outcome
from offline.tables.writing import write_frame
from policy import Study
from stepcue.errors import StepcueError
from stepcue.output import counted
from stepcue.progress import progress

COLUMNS = ("participant", "day", "slot", "available", "probability", "action", "outcome")


@dataclass(frozen=True)
class Reading:
    """How a table is to be read. `read_trial` explains each choice."""

    columns: Mapping[str, str] | None = None
    component: str | None = None
    categories: Sequence[str] = ()
    missing_outcome: Sequence[object] = ()
    constant_probability: Sequence[float] = ()
    probability_of_action: bool = False
    first_day: int | None = None

    def __post_init__(self) -> None:
        for name in ("categories", "missing_outcome", "constant_probability"):  # one value needs no list
            value = getattr(self, name)
            object.__setattr__(self, name, () if value is None else (value,) if np.isscalar(value) else tuple(value))


def read_trial(
    path: str | Path, study: Study | None = None, *, others: Iterable[str] | None = None, **reading: Any
) -> pd.DataFrame:
    """Read and check a trial table.

    Parameters
    ----------
    path
        A CSV, TSV, Parquet, xlsx, R, Stata, SPSS or SAS file.
    study
        If given, the slots, outcomes and inputs are checked against it, and its missing codes become missing values.
    others
        The further columns that are needed. Naming them lets a large file's others be skipped.
    columns
        The file's own header for any column, such as ``{"participant": "user_id"}``. The usual ones need no naming.
    component
        The component that analyses are to see. The rows of the others are kept, since histories may count them.
    categories
        Columns whose numbers are only codes.
    missing_outcome
        Numbers or words that stand for no outcome.
    constant_probability
        The chance of sending, or of each option, where the table has no column for it.
    probability_of_action
        Whether `probability` is the chance of the action taken, and not that of sending.
    first_day
        The table's own number for the first day. By default 0, or 1 where the days start there.

    Returns
    -------
    DataFrame
        Sorted by participant (2 before 10), day and slot. `participant` and inputs with levels are text; `day`, `slot`,
        `available` and `action` are integers; a missing value is NaN. An unavailable point has probability 0.
        Other columns are kept. Every analysis of it says what was taken for what.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "trial.csv"
    >>> _ = path.write_text("Kennung;Day;Slot;Prob;Treatment;Outcome\\n007;0;1;0,6;TRUE;NA\\n")
    >>> read_trial(path, columns={"participant": "Kennung"})
      participant  day  slot  available  probability  action  outcome
    0         007    0     1          1          0.6       1      NaN
    """
    choices = Reading(**reading)
    with progress(f"Reading {path}"):
        cells = read_cells(path, [*COLUMNS, *TELLING_NAMES, *_declared(study), *(choices.columns or {}).values()])
        return _checked(cells, study, choices, Description(file=Path(path).name), others)


def as_trial(frame: pd.DataFrame, study: Study | None = None, **reading: Any) -> pd.DataFrame:
    """Check and order a DataFrame as `read_trial` does a file, with the same choices. The original is not changed.

    Examples
    --------
    >>> theirs = pd.DataFrame({"userid": [1, 1], "A": [1, 0], "Y": [3, -99]})
    >>> as_trial(theirs, constant_probability=0.6, missing_outcome=-99)
      participant  day  slot  available  probability  action  outcome
    0           1    0     1          1          0.6       1      3.0
    1           1    1     1          1          0.6       0      NaN
    """
    cells = Cells.of(frame, "trial")
    if frame.empty:
        raise StepcueError("trial has no rows")
    if is_described(frame):  # it was checked before, so its days are right even if only later ones have been kept
        reading.setdefault("first_day", 0)
    return _checked(cells, study, Reading(**reading), describe(frame), None)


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
    write_frame(as_trial(trial, first_day=0), path)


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


def _declared(study: Study | None) -> list[str]:
    """The columns that a study adds to the table."""
    if study is None:
        return []
    options = [f"probability_{option}" for keys in study.components.values() for option in keys.options]
    used = {"component": len(study.names) > 1, "arm": bool(study.arms), "option": bool(options)}
    return [*(name for name in used if used[name]), *options, *study.inputs, *study.history]


def _checked(
    cells: Cells, study: Study | None, reading: Reading, known: Description, others: Iterable[str] | None
) -> pd.DataFrame:
    unneeded = ["probability"] if reading.constant_probability else []
    adopt_names(cells, _declared(study), reading.columns or {}, unneeded)
    cells.require(["participant", "outcome"], ". Name another with --column NAME=HEADER")
    cells.require(reading.categories)
    categories = [*known.categories, *filter(None, map(cells.find, reading.categories))]
    is_export = "study_version" in cells.frame
    if is_export:
        cells = _on_study_days(cells)
    remembered = "component" in cells.frame or (study and known.component in study.names)
    chosen = reading.component or (known.component if remembered else None)
    cells = rows_for_lone_component(cells, study, chosen)
    if others is not None:
        structure = [
            header for header in cells.frame if re.fullmatch("component|arm|option|probability_.+", str(header))
        ]
        needed = [*COLUMNS, *TIME_NAMES, *structure, *_declared(study), *categories, *others]
        check_unused_names(cells, reading.columns or {}, needed)
        cells.keep_only(needed)

    person, ids = _participants(cells)
    components = read_components(cells, study, chosen, person)
    timing = Timing(cells, person, person * len(components.names) + components.codes, components.slots)
    day, slot = timing.read(reading.first_day if reading.first_day is not None else 0 if is_export else None)
    table: dict[str, Any] = {"participant": ids.take(person), "day": day, "slot": slot}
    parts, options = [], {}
    for name, own, focused in components.each(cells):
        columns, options[name] = read_actions(own, focused, reading.constant_probability, reading.probability_of_action)
        parts.append(columns | {"outcome": read_outcome(own, focused, reading.missing_outcome)})
    drawn = components.joined(parts)
    table |= {name: drawn[name] for name in COLUMNS[3:]} | drawn
    arms = read_arms(cells, study, person, table)
    if timing.dates is not None:
        table["date"] = np.floor(timing.dates).astype(np.int64).astype("datetime64[D]").astype("datetime64[s]")
    cells.discard(*table)
    table |= _remaining(cells, study, table, categories)

    description = replace(
        known.noting(*cells.notes),
        components=options if components.in_column else {},
        component=components.chosen,
        options=tuple(options[components.names[0]]) if len(options) == 1 else (),
        arms=arms,
        labels=cells.labels,
        headers=cells.headers,
        categories=tuple(dict.fromkeys(categories)),
        counted=(*known.counted, *timing.counted),
    )
    point = ((person * (MAX_DAY + 1) + day) * (MAX_SLOT + 1) + slot) * len(components.names) + components.codes
    return described(_in_order(pd.DataFrame(table, copy=False), point, cells), description)


def _on_study_days(cells: Cells) -> Cells:
    """An export has no day where an offline phone followed its schedule outside the study, as during a pause."""
    if "day" not in cells.frame or "reason" not in cells.frame or not cells.frame["day"].hasnans:
        return cells
    outside = (cells.frame["day"].isna() & cells.frame["reason"].eq("fallback").fillna(False)).to_numpy(bool)
    if outside.all() or not outside.any():
        return cells
    cells.notes.append(f"Left out: {counted(int(outside.sum()), 'fallback decision')} on dates that were no study day.")
    return cells.take(np.flatnonzero(~outside))


def _remaining(cells: Cells, study: Study | None, done: Iterable[str], categories: list[str]) -> dict[str, Any]:
    """The study's inputs and histories, and any other column whose header stands once."""
    columns = {}
    for name in [name for name, times in Counter(cells.frame.columns).items() if times == 1 and name not in done]:
        if study and name in study.inputs:
            columns[name] = read_input(cells, name, study.inputs[name])
        elif study and name in study.history:
            columns[name] = cells.numbers(name)
        elif cells.is_calculated(name):
            columns[name] = read_other(cells, name, name in categories)
        else:
            cells.notes.append(f"The column {name} was left out, since it has {UNCALCULATED}.")
        cells.discard(name)
    return columns


def _in_order(trial: pd.DataFrame, point: NDArray[np.int64], cells: Cells) -> pd.DataFrame:
    if (point[1:] > point[:-1]).all():
        return trial
    order = np.argsort(point, kind="stable")
    for repeat in np.flatnonzero(np.diff(point[order]) == 0)[:1]:
        first, row = order[repeat : repeat + 2]
        which = ", ".join(f"{name} {trial[name].iloc[row]}" for name in COLUMNS[:3])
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
