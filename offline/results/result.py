"""What every analysis returns: something that can print, tabulate, plot and report itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
lazy from matplotlib.figure import Figure

from offline.results.content import Report, Section
from offline.results.provenance import Call
from offline.results.text import as_text
lazy from offline.results.page import write_page  # Matplotlib takes half a second to import
lazy from offline.results.saving import save


class Result(ABC):
    """The base of every analysis's result. `print` it, write it as a page with `report`, or `save` its parts."""

    call: Call | None = None  # left by `recorded`, or by the command

    @property
    @abstractmethod
    def title(self) -> str:
        """The question that the result answers."""

    @property
    @abstractmethod
    def conclusion(self) -> str:
        """The finding, in a plain sentence or two. Each number in it is also in a table."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The numbers that `--json` prints."""

    @abstractmethod
    def sections(self) -> Iterable[Section]:
        """The body of the report. The first section has what the conclusion rests on."""

    def notes(self) -> list[str]:
        """What a reader must know to trust the conclusion."""
        return []

    @property
    def methods(self) -> str:
        """A paragraph for a paper that says what was run."""
        return ""

    def glosses(self) -> dict[str, str]:
        """Terms of this analysis alone, each with a sentence. Common ones are in `glossary.py`."""
        return {}

    @property
    def provenance(self) -> dict[str, Any]:
        """What made this result: `command`, `data`, `study`, `options`, `seed`, `version`, `date`, `notes`."""
        return (self.call or Call(type(self).__name__, {})).provenance

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, by caption."""
        return {table.caption: table.frame for section in self.sections() for table in section.tables}

    def figures(self) -> Iterator[tuple[str, Figure]]:
        """Every plot, after its caption."""
        for section in self.sections():
            yield from section.plots()

    def document(self) -> dict[str, Any]:
        """All that `--json` prints: the conclusion, `to_dict`, the paragraph of methods and the provenance."""
        closing = {"methods_text": self._cited_methods(), "provenance": self.provenance}
        return {"conclusion": self.conclusion, **self.to_dict(), **closing}

    def report(self, path: str | Path) -> None:
        """Write one self-contained HTML page."""
        write_page(self._content(), path)

    def save(self, folder: str | Path) -> None:
        """Write every table as CSV, every plot as SVG and PDF, and `methods.txt` with the captions."""
        save(self._content(), folder)

    def __str__(self) -> str:
        return as_text(self.conclusion, self.sections(), self._all_notes())

    def _all_notes(self) -> list[str]:
        return list(dict.fromkeys([*(self.call.notes if self.call else ()), *self.notes()]))

    def _cited_methods(self) -> str:
        return f"{self.methods} The analysis was run with Stepcue {self.provenance['version']}.".strip()

    def _content(self) -> Report:
        return Report(
            title=self.title,
            conclusion=self.conclusion,
            notes=self._all_notes(),
            sections=list(self.sections()),
            glosses=self.glosses(),
            methods=self._cited_methods(),
            provenance=self.provenance,
        )
