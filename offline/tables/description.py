"""What is known about a checked table beside its cells: where it came from, and how it was read."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_KEY = "stepcue"


@dataclass(frozen=True)
class Description:
    """It travels in a DataFrame's `attrs`, and so stays with a slice of the rows.

    `file` is the name of the file that was read, if one was, and `notes` say what was taken for what. `components` has
    the options of each, where the table has several. `component` and `options` are those of a table of one; options
    are in the order of their actions, and a yes-or-no has none. `labels` are the file's own, and `headers` its own
    names of the columns that were renamed. `categories` are the columns whose numbers are only codes. `counted` has
    `day` or `slot` where nothing but the order of the rows gave it.
    """

    file: str | None = None
    notes: tuple[str, ...] = ()
    components: dict[str, list[str]] = field(default_factory=dict)
    component: str | None = None
    options: tuple[str, ...] = ()
    arms: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    categories: tuple[str, ...] = ()
    counted: tuple[str, ...] = ()

    def noting(self, *notes: str) -> Description:
        """With these notes too. A table is checked more than once, and a note is given only once."""
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes])))


def describe(trial: pd.DataFrame) -> Description:
    """The description of a table. One that was never checked has an empty one."""
    stored = trial.attrs.get(_KEY, {})  # from Parquet, its tuples come back as lists
    keys: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}
    return Description(**keys)


def is_described(trial: pd.DataFrame) -> bool:
    """Whether these rows come from a table that has been checked."""
    return _KEY in trial.attrs


def described(trial: pd.DataFrame, description: Description) -> pd.DataFrame:
    """Attach a description, as plain values, since pandas writes `attrs` to Parquet as JSON."""
    trial.attrs = {_KEY: dict(vars(description))}
    return trial


def option_probabilities(rows: pd.DataFrame) -> NDArray[np.float64]:
    """The chance of actions 1 to K in one component's rows, of shape (rows, K). K is 1 for a yes-or-no."""
    names = [f"probability_{option}" for option in describe(rows).options]
    return np.asarray(rows[names or ["probability"]].to_numpy(float))
