"""Writing a table as CSV, TSV, Parquet or xlsx, a batch at a time."""

import csv
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
lazy import pyarrow.parquet
lazy import xlsxwriter

from stepcue.errors import StepcueError
from stepcue.files import replacing

XLSX_ROWS = 1_048_576
XLSX_COLUMNS = 16_384
# A spreadsheet would run text that starts like this, so delimited files put an apostrophe before it.
FORMULA_START = r"'*[=+\-@\t\r]"


def check_format(path: str | Path) -> None:
    """Refuse a name that `write_table` would refuse, before the work of making the table is done."""
    if Path(path).suffix.lower() not in _WRITERS:
        raise StepcueError(f"cannot tell how to write {path}; expected a name that ends in {', '.join(_WRITERS)}")


def write_table(path: str | Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> int:
    """Write the batches in the format that the name's ending gives, whole or not at all. Returns the number of rows.

    Nulls become empty cells. No text runs as a formula when the file is opened in a spreadsheet.
    """
    check_format(path)
    rows = 0

    def counted() -> Iterable[pa.RecordBatch]:
        nonlocal rows
        for batch in batches:
            rows += batch.num_rows
            yield batch

    with replacing(path) as unfinished:
        _WRITERS[Path(path).suffix.lower()](unfinished, schema, counted())
    return rows


def _defused(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type not in (pa.string(), pa.large_string()):
        return column
    if not pc.any(pc.match_substring_regex(pc.unique(column), f"^{FORMULA_START}")).as_py():
        return column
    return pc.replace_substring_regex(column, f"^({FORMULA_START})", r"'\1")


def _write_delimited(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], delimiter: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as header:
        csv.writer(header, delimiter=delimiter, lineterminator="\n").writerow(
            re.sub(f"^({FORMULA_START})", r"'\1", name)
            for name in schema.names  # pa.array would import pandas
        )
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter, batch_size=16_384)
    with path.open("ab") as file:
        for batch in batches:
            pyarrow.csv.write_csv(pa.record_batch(list(map(_defused, batch.columns)), schema.names), file, options)


def _write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_xlsx(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    options = {
        "constant_memory": True,
        "default_date_format": "yyyy-mm-dd",
        "nan_inf_to_errors": True,
        "strings_to_formulas": False,
        "strings_to_urls": False,
    }
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        # Left to itself, `write` makes an array formula of text in braces whatever the options say.
        sheet.add_write_handler(str, type(sheet).write_string)
        sheet.freeze_panes(1, 0)
        sheet.write_row(0, 0, schema.names)
        written = 1
        for batch in batches:
            if written + batch.num_rows > XLSX_ROWS or batch.num_columns > XLSX_COLUMNS:
                raise StepcueError(
                    f"an xlsx sheet holds {XLSX_ROWS - 1:,} rows of {XLSX_COLUMNS:,} columns and this table is larger; "
                    "write .csv or .parquet"
                )
            columns = (c.cast(pa.string()) if pa.types.is_timestamp(c.type) else c for c in batch.columns)
            for row in zip(*(column.to_pylist() for column in columns), strict=True):
                sheet.write_row(written, 0, row)
                written += 1


_WRITERS: dict[str, Callable[[Path, pa.Schema, Iterable[pa.RecordBatch]], None]] = {
    ".csv": partial(_write_delimited, delimiter=","),
    ".tsv": partial(_write_delimited, delimiter="\t"),
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
}
