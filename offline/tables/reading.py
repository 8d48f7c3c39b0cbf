"""Finding the table in a file of any of the formats that are read, whatever stands above or around it."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
lazy import pyarrow.parquet

from offline.tables.cells import UNCALCULATED, Cells, header_key
from offline.tables.statistical import READERS
from stepcue.errors import StepcueError
from stepcue.files import read_utf8
from stepcue.tables import FORMULA_START
lazy from offline.tables.workbooks import cell_text, mark_uncalculated, read_sheets

Rows = Sequence[Sequence[str | None]]

HEADER_WITHIN = 200  # rows
MAX_COLUMNS = 20_000
_COMMENT = re.compile(r"#(\s|$|.*[:=])")


def read_cells(path: str | Path, expected: Collection[str] = ()) -> Cells:
    """Read a table's cells. The `expected` headers tell its header row from titles, and its sheet from notes."""
    path, keys = Path(path), {header_key(name) for name in expected}
    readers = {".parquet": _read_parquet, ".xlsx": _read_xlsx, **READERS}
    try:
        cells = readers.get(path.suffix.lower(), _read_delimited)(path, keys)
    except (pa.ArrowException, csv.Error, zipfile.BadZipFile) as error:
        raise StepcueError(f"cannot read {path}: {error}") from None
    if cells.frame.empty:
        raise StepcueError(f"{path} has no rows below its header")
    return cells


def _read_parquet(path: Path, keys: set[str]) -> Cells:
    table = pyarrow.parquet.ParquetFile(path).read()
    frame = table.to_pandas(ignore_metadata=True, split_blocks=True, self_destruct=True, date_as_object=False)
    frame = frame.drop(columns=["__index_level_0__"], errors="ignore")
    return Cells(frame, str(path), lambda row: f"row {row + 1}")


def _read_xlsx(path: Path, keys: set[str]) -> Cells:
    sheets = read_sheets(path)
    tops = [[list(map(cell_text, row)) for row in rows[:HEADER_WITHIN]] for rows in sheets.values()]
    choice, first, names = _find_header(tops, keys, path)
    title, rows = list(sheets.items())[choice]
    marked = mark_uncalculated(path, title, rows)
    columns = [pa.array(map(cell_text, column), pa.string()) for column in zip(*rows[first:], strict=True)]
    frame, kept = _tidied(pa.table(columns, names) if columns else pa.table({}))
    uncalculated = {header_key(name) for name, column in frame.items() if marked and column.eq(UNCALCULATED).any()}
    return Cells(frame, str(path), lambda row: f"row {first + kept[row] + 1}", uncalculated=uncalculated)


def _read_delimited(path: Path, keys: set[str]) -> Cells:
    content = read_utf8(path)
    tops = [[row for _, row in islice(_records(content, delimiter), HEADER_WITHIN)] for delimiter in ",;\t"]
    choice, first, names = _find_header(tops, keys, path)
    delimiter = ",;\t"[choice]
    below = next(islice(_records(content, delimiter), first, None), None)
    if below is None:
        raise StepcueError(f"{path} has no rows below its header")
    start = sum(len(line.encode()) for line in islice(_lines(content), below[0] - 1))

    def body() -> Iterator[tuple[int, list[str]]]:
        """The rows as the parser below counts them, with their line numbers. Only errors need these."""
        for line, row in islice(_records(read_utf8(path), delimiter), first, None):
            if row and (len(row) == len(names) or not _is_aside(delimiter.join(row))):
                yield line, row

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[start:]),
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 22),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "skip" if _is_aside(row.text) else "error",
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        for line, row in body():
            if len(row) != len(names):
                problem = f"expected {len(names)} cells, as in the header, and found {len(row)}"
                raise StepcueError(f"{path}, line {line}: {problem}") from None
        raise
    # Stan's comments among its draws may happen to be as wide as a row. In a trial's table such a cell is an id.
    frame, kept = _tidied(pa.table(list(map(_unescaped, table.columns)), names), comments=not keys)
    usual_mark = None if delimiter == ";" else "."
    cells = Cells(frame, str(path), lambda row: f"line {next(islice(body(), kept[row], None))[0]}", usual_mark)
    if b'"' in content and content.count(b"\n", start) != table.num_rows:
        _refuse_open_quotes(cells, delimiter)
    return cells


def _unescaped(column: Any) -> Any:
    """Take off the apostrophe that keeps a spreadsheet from running text as a formula."""
    if pc.any(pc.starts_with(column, "'")).as_py():
        return pc.replace_substring_regex(column, f"^'({FORMULA_START})", r"\1")
    return column


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")


def _records(content: bytes, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of the line on which it starts."""
    reader, line = csv.reader(_lines(content), delimiter=delimiter), 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(f"line {line}: a cell runs on for over 128 kB; is a quotation mark left open?") from None


def _refuse_open_quotes(cells: Cells, delimiter: str) -> None:
    """A quote that is never closed takes the rows below it into its cell, and the parser does not mind."""
    swallowed_row = f"[\r\n]([^\r\n{delimiter}]*{delimiter}){{{min(cells.frame.shape[1] - 1, 1000)}}}"
    for name, column in cells.frame.items():
        if (row := pc.index(pc.match_substring_regex(pa.array(column), swallowed_row), True).as_py()) >= 0:
            cells.fail(row, f"{name} has a quotation mark that is not closed, and takes in the rows below")


def _is_aside(line: str) -> bool:
    """Whether a line of the wrong width is a comment or holds nothing."""
    return bool(_COMMENT.match(line)) or not line.strip(' \t,;"\x1a')


def _find_header(candidates: Sequence[Rows], keys: set[str], path: Path) -> tuple[int, int, list[str]]:
    """Choose among sheets, or among ways to split lines: which one, its first row of data, and its headers."""
    found = {choice: best for choice, rows in enumerate(candidates) if (best := _header_row(rows, keys))}
    if not found:
        raise StepcueError(f"{path} is empty")
    choice = max(found, key=lambda choice: found[choice][1])
    header = found[choice][0]
    names = [(cell or "").strip() for cell in candidates[choice][header]]
    if len(names) > MAX_COLUMNS:
        raise StepcueError(f"{path} has {len(names):,} columns; expected at most {MAX_COLUMNS:,}")
    if all(map(_is_number, names)) and not all(map(str.isdigit, names)):
        return choice, header, [f"column_{number + 1}" for number in range(len(names))]
    below = [row for row in candidates[choice][header + 1 :] if row]
    if {len(row) for row in below} == {len(names) + 1}:
        # R's write.table puts no header over its row names; otherwise each row ends in a delimiter.
        names = ["", *names] if any(row[-1] for row in below) else [*names, ""]
    return choice, header + 1, names


def _header_row(rows: Rows, keys: set[str]) -> tuple[int, tuple[int, ...]] | None:
    """The row with the most expected names, or else the first about as full as any; and how like a table it looks."""
    filled = {
        number: cells
        for number, row in enumerate(rows)
        if (cells := [cell for cell in row if cell and cell.strip()]) and not _COMMENT.match(cells[0])
    }
    if not filled:
        return None
    width, times = Counter(len(rows[number]) for number in filled).most_common(1)[0]
    fullest = max(len(cells) for number, cells in filled.items() if len(rows[number]) == width)
    matches = {
        number: len(keys.intersection(map(header_key, cells))) if keys else 0 for number, cells in filled.items()
    }
    header = max(filled, key=lambda number: (matches[number], len(filled[number]) >= max(fullest - 1, min(fullest, 2))))
    in_words = bool(re.search(r"[^\W\deE]", "".join(filled[header])))
    return header, (matches[header], in_words, fullest > 1, times, fullest)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?", cell))


def _is_total(column: Any) -> bool:
    """Whether a column's last cell, and no other, says Total."""
    last = column[-1].as_py() or ""
    return header_key(last) in ("total", "totals", "grandtotal") and column.index(last).as_py() == len(column) - 1


def _tidied(table: Any, *, comments: bool = False) -> tuple[pd.DataFrame, Sequence[int]]:
    """Leave out unnamed columns, empty rows, any `comments` and a last row of totals. Also gives the rows kept."""
    wanted = np.ones(table.num_rows, bool)
    if comments and pc.any(pc.starts_with(table[0], "#")).as_py():
        wanted = ~pc.match_substring_regex(table[0], f"^{_COMMENT.pattern}").fill_null(False).to_numpy()
    table = table.select([number for number, name in enumerate(table.column_names) if name not in ("", "Unnamed: 0")])
    if all(column.null_count for column in table.columns) and table.num_columns:
        wanted &= np.any([column.is_valid().to_numpy() for column in table.columns], axis=0)
    kept: Any = range(table.num_rows)
    if not wanted.all():
        kept = np.flatnonzero(wanted)
        table = table.take(kept)
    if table.num_columns and table.num_rows > 1 and _is_total(table[0]):
        table = table[:-1]
    return table.to_pandas(types_mapper=pd.ArrowDtype), kept
