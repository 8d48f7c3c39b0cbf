"""What every analysis returns: something that can print, tabulate, plot and report itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(ABC):
    """The base of every analysis's result. `print` it, or write it as a page with `report`."""

    title: ClassVar[str]

    @property
    @abstractmethod
    def conclusion(self) -> str:
        """The finding, in one plain sentence."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The numbers that `--json` prints."""

    @abstractmethod
    def tables(self) -> dict[str, pd.DataFrame]:
        """Tables by caption. Their indexes are not shown."""

    def notes(self) -> list[str]:
        """What a reader must know to trust the conclusion."""
        return []

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        """Plots, each after its caption."""
        return iter(())

    def report(self, path: str | Path) -> None:
        """Write one self-contained HTML page."""
        from offline.results.page import write_page

        write_page(self, path)

    def __str__(self) -> str:
        from offline.results.text import as_text

        return as_text(self)
