"""A result as plain text."""

import textwrap
from collections.abc import Iterable

from rich.cells import cell_len

from offline.results.content import Column, Section, Table

MAX_ROWS = 100
NARROWEST_HEADER = 14  # characters; a header wider than this and than its column is wrapped


def as_text(conclusion: str, sections: Iterable[Section], notes: list[str]) -> str:
    parts = [conclusion]
    for section in sections:
        if section.tables:  # a section of plots alone has nothing to say without them
            parts += [section.text, *map(_table, section.tables)]
    return "\n\n".join(filter(None, [*parts, *notes]))


def _table(table: Table) -> str:
    columns = table.shown(MAX_ROWS)
    headers = [
        textwrap.wrap(column.header, max([NARROWEST_HEADER, *map(cell_len, column.cells)]), break_long_words=False)
        for column in columns
    ]
    depth = max(map(len, headers), default=0)
    padded = [
        _aligned([""] * (depth - len(header)) + header, column) for header, column in zip(headers, columns, strict=True)
    ]
    lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    if len(table.frame) > MAX_ROWS:
        lines.append(f"… and {len(table.frame) - MAX_ROWS:,} more rows")
    return "\n".join([table.caption, *lines])


def _aligned(header: list[str], column: Column) -> list[str]:
    """Numbers to the right and text to the left. A Chinese character is two cells of a terminal wide."""
    lines = [*header, *column.cells]
    width = max(map(cell_len, lines), default=0)
    gaps = (" " * (width - cell_len(line)) for line in lines)
    return [gap + line if column.numeric else line + gap for gap, line in zip(gaps, lines, strict=True)]
