"""A report as one self-contained HTML page, for a phone, a desk and a printer."""

import base64
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib.style
from matplotlib.figure import Figure
from rich.cells import cell_len

from offline.results.content import Column, Report, Table
from offline.results.drawing import narrowed, pictures
from offline.results.glossary import glosses_for
from offline.results.plots import NARROW, STYLE
from offline.results.provenance import in_words
from stepcue.files import replacing
from stepcue.progress import progress

MAX_ROWS = 500
PAPER_LETTERS = 104  # what a line of a printed table holds, on A4 and on Letter
SHORT_PHRASE = 12  # a cell of no more letters is kept on one line
LONGEST_WORD = 44  # a longer id is broken over lines
CODE = re.compile(r"(`[^`]+`|(?<![\w-])--[a-z][a-z-]*)")  # so every second piece of a text that it splits is code


class Picture(NamedTuple):
    caption: str
    svg: str
    for_phones: str | None  # a wide plot is drawn a second time, since shrinking it would shrink its labels


def write_page(report: Report, path: str | Path) -> None:
    with progress("Drawing the report"), matplotlib.style.context(STYLE):
        drawn = [[_picture(*pair) for pair in section.plots()] for section in report.sections]
    words = [report.conclusion, *report.notes, *(picture.caption for section in drawn for picture in section)]
    for section in report.sections:
        words += [section.heading, section.text, *(table.caption for table in section.tables)]
        words += [column.header for table in section.tables for column in table.shown(0)]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("offline.results", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.tests["one_word"] = lambda text: cell_len(text) <= (SHORT_PHRASE if " " in text else LONGEST_WORD)
    templates.filters["pieces"] = CODE.split
    page = templates.get_template("page.html").render(
        report=report,
        drawn=drawn,
        blocks=_blocks,
        max_rows=MAX_ROWS,
        glosses=glosses_for("\n".join(words), report.glosses),
        provenance=in_words(report.provenance),
    )
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _picture(caption: str, figure: Figure) -> Picture:
    for_phones = _encoded(narrowed(figure)) if figure.get_figwidth() > 1.4 * NARROW else None
    return Picture(caption, _encoded(figure), for_phones)


def _encoded(figure: Figure) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(pictures(figure, 'svg')[0]).decode()}"


def _blocks(table: Table) -> Iterator[list[Column]]:
    """The table's columns in groups that each fit on paper. The first column leads every group."""
    columns = table.shown(MAX_ROWS)
    block = columns[:1]
    for column in columns[1:]:
        if len(block) > 1 and sum(map(_letters, [*block, column])) > PAPER_LETTERS:
            yield block
            block = columns[:1]
        block.append(column)
    yield block


def _letters(column: Column) -> int:
    """The least width of a column, with its padding. Headers and sentences wrap at their spaces."""
    words = column.cells if column.numeric else [word for cell in column.cells for word in cell.split()]
    short = [cell for cell in column.cells if cell_len(cell) <= SHORT_PHRASE]
    return 2 + min(max(map(cell_len, [*column.header.split(), *words, *short]), default=0), LONGEST_WORD)
