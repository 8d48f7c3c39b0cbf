"""Which component each row belongs to, and which arm each participant.

A study that has no components or arms may have an input called `component` or `arm`, so a header alone decides nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.tables.cells import Cells, natural_order
from offline.tables.values import read_levels
from policy import Study
from stepcue.errors import StepcueError

MAX_GROUPS = 16


@dataclass(frozen=True)
class Components:
    """`names` are those that have rows, and `codes` each row's index into them. `chosen` is the one asked for."""

    names: list[str]
    codes: Any
    in_column: bool
    chosen: str | None
    study: Study | None

    @property
    def slots(self) -> Any:
        """The number of slots in a day: one number, or one for each row; None without a study."""
        if self.study is None:
            return None
        slots = [self.study.focus(name).slots_per_day for name in self.names]
        return slots[0] if len(set(slots)) == 1 else np.array(slots)[self.codes]

    def each(self, cells: Cells) -> Iterator[tuple[str, Cells, Study | None]]:
        """Each component's name, rows and view of the study."""
        for code, name in enumerate(self.names):
            own = cells.take(np.flatnonzero(self.codes == code)) if len(self.names) > 1 else cells
            yield name, own, self.study and self.study.focus(name)

    def joined(self, parts: list[dict[str, Any]]) -> dict[str, Any]:
        """The columns of `each` component's rows, in the order of the table. A column that one lacks is empty there."""
        columns = dict(parts[0])
        if len(parts) > 1:
            back = np.argsort(np.argsort(self.codes, kind="stable"))
            for name in dict.fromkeys(name for part in parts for name in part):
                pieces = [part.get(name, np.full(len(part["action"]), np.nan)) for part in parts]
                columns[name] = np.concatenate(pieces)[back]
        if "option" in columns:
            columns["option"] = pd.array(columns["option"], dtype="str")
        if self.in_column:
            codes = np.broadcast_to(self.codes, len(columns["action"]))
            columns["component"] = pd.array(self.names, dtype="str").take(codes)
        return columns


def rows_for_lone_component(cells: Cells, study: Study | None, chosen: str | None) -> Cells:
    """A study of one component can be used for any one of a table's several. The others' rows are then left out."""
    if not (study and chosen and len(study.names) == 1):
        return cells
    if "component" not in cells.frame or "component" in study.sources:
        study.focus(chosen)  # refuses a name that it does not know
        return cells
    names = _distinct(cells, "component")
    if chosen not in names:
        raise StepcueError(f"{cells.source} has no component {chosen}; expected one of {', '.join(names)}")
    return cells.take(np.flatnonzero(read_levels(cells, "component", names) == chosen))


def read_components(cells: Cells, study: Study | None, chosen: str | None, person: NDArray[np.int64]) -> Components:
    """The rows' components. Without a column for them, the rows are all of the one `chosen`, or of the one in view."""
    if study and len(study.names) > 1:
        study = study.focus(chosen)
    elif study and "component" in cells.frame and "component" not in study.sources and _repeats(cells, person):
        raise StepcueError(
            f"{cells.source} has several components, and the study {study.name!r} only one; give the study file that "
            f"has them all, or choose one of {', '.join(_distinct(cells, 'component'))} with --component"
        )
    if "component" not in cells.frame or not (len(study.names) > 1 if study else chosen or _repeats(cells, person)):
        if study and len(study.names) > 1:
            cells.notes.append(f"There is no column component, so every row was taken to be of {study.component}.")
        elif chosen and not study:
            raise StepcueError(f"{cells.source} has no column component, so {chosen} cannot be picked out of it")
        return Components([study.component if study else ""], 0, False, chosen, study)
    texts = read_levels(cells, "component", study.names if study else _distinct(cells, "component"))
    codes, names = pd.factorize(texts, sort=True)
    return Components(names.tolist(), codes, True, chosen, study)


def _repeats(cells: Cells, person: NDArray[np.int64]) -> bool:
    """Whether decision points would stand twice if `component` were an ordinary column."""
    if not 1 < len(_distinct(cells, "component")) <= MAX_GROUPS:
        return False
    if "day" not in cells.frame or "slot" not in cells.frame:
        return True
    if cells.frame[["day", "slot"]].assign(person=person).duplicated().any():
        return True
    cells.notes.append(
        "The column component was taken for an ordinary one, since no decision point stands twice. "
        "To analyse one component alone, give --component."
    )
    return False


def read_arms(cells: Cells, study: Study | None, person: NDArray[np.int64], table: dict[str, Any]) -> tuple[str, ...]:
    """Put the column `arm` into `table`, and give the arms' names, if the trial has arms."""
    if "arm" not in cells.frame or (study and not study.arms):
        return ()
    names = list(study.arms) if study else _distinct(cells, "arm")
    if not study and not (1 < len(names) <= MAX_GROUPS and "" not in cells.categories("arm")[1]):
        return ()
    arm = read_levels(cells, "arm", names)
    codes = pd.factorize(arm)[0]
    first = np.empty(person.max() + 1, codes.dtype)
    first[person[::-1]] = codes[::-1]
    moved = codes != first[person]
    if study:
        cells.refuse(moved, "arm", "the same as in the participant's other rows")
    elif moved.any():
        return ()
    table["arm"] = arm
    return tuple(names)


def _distinct(cells: Cells, name: str) -> list[str]:
    words = cells.value_labels.get(name, {})
    return sorted({words.get(text, text) for text in cells.categories(name)[1] if text}, key=natural_order)
