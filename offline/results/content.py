"""What a report is made of, whichever way it is shown."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
lazy from matplotlib.figure import Figure

from offline.results.numbers import Format, cell, p_value

type Plots = Iterable[tuple[str, Figure]]  # each with its caption

HEADERS = {"estimate": "Estimate", "se": "Standard error", "low": "95% low", "high": "95% high"}


@dataclass(frozen=True)
class Table:
    """A frame of plain numbers, as its CSV has them, with the words and formats for a reader. No index is shown.

    A column named `p` or `q`, or that starts with `p_` or `q_`, is shown as a p-value.
    """

    caption: str
    frame: pd.DataFrame
    headers: Mapping[str, str] = field(default_factory=dict)
    formats: Mapping[str, Format] = field(default_factory=dict)

    def shown(self, rows: int) -> list[Column]:
        """The first `rows` rows as text."""
        columns = []
        for name, values in self.frame.head(rows).items():
            numeric = pd.api.types.is_numeric_dtype(values.infer_objects())
            show = self.formats.get(name, p_value if numeric and re.match(r"[pq](_|$)", str(name)) else cell)
            header = self.headers.get(name, HEADERS.get(name, str(name)))
            columns.append(Column(header, ["" if pd.isna(value) else show(value) for value in values], numeric))
        return columns


@dataclass(frozen=True)
class Column:
    header: str
    cells: list[str]
    numeric: bool


@dataclass(frozen=True)
class Section:
    """A heading, a paragraph, and the plots and tables under it.

    `plots` yields each figure after its caption. It is called only when they are drawn, so printing a result never
    imports Matplotlib. A `folded` section is closed on a screen until it is opened, and is printed whole.
    """

    heading: str
    text: str = ""
    tables: Sequence[Table] = ()
    plots: Callable[[], Plots] = tuple
    folded: bool = False


@dataclass(frozen=True)
class Report:
    title: str
    conclusion: str
    notes: list[str]
    sections: list[Section]
    glosses: Mapping[str, str]
    methods: str
    provenance: dict[str, Any]
