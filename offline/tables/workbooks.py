"""The sheets of an xlsx workbook, and the formulas in them that have no value."""

import re
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import python_calamine

from offline.tables.cells import UNCALCULATED
from stepcue.errors import StepcueError

Sheet = list[list[Any]]

MAX_BYTES = 2 << 30  # unpacked; a full sheet of a trial table takes about a quarter of this
_HAS_FORMULA = re.compile(rb"f(?<=[<:]f)[ >/]")
_FORMULA = re.compile(
    rb"<(?:\w+:)?c (?P<attributes>[^<>]*)>\s*<(?:\w+:)?f\b[^<>]*?(?:/>|>[^<]*</(?:\w+:)?f>)"
    rb"\s*(?:<(?:\w+:)?(?:v|is)(?: [^<>/]*)?>(?P<value>[^<]*))?"
)
_PLACE = re.compile(rb"""\br=["']([A-Z]{1,3})(\d{1,7})["']""")


def read_sheets(path: Path) -> dict[str, Sheet]:
    """Each sheet's rows of cells, from A1, by its name."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise StepcueError(f"{path} unpacks to over {MAX_BYTES >> 30} GB; save it as CSV or Parquet")
    try:
        with python_calamine.CalamineWorkbook.from_path(path) as book:
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
            return {name: s.to_python(skip_empty_area=False, preserve_errors=True) for name, s in sheets.items()}
    except python_calamine.CalamineError as error:
        raise StepcueError(f"cannot read {path}: {error}") from None


def cell_text(cell: object) -> str | None:
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return str(cell.value if isinstance(cell, python_calamine.CellError) else cell) or None


def mark_uncalculated(path: Path, title: str, rows: Sheet) -> bool:
    """Put `UNCALCULATED` in each cell of a sheet whose formula has no stored value, and say whether there was any.

    Programs that write formulas cannot work them out. They store nothing, which would read as a missing value, or they
    store 0 throughout and ask the spreadsheet to calculate when it opens the file.
    """
    with zipfile.ZipFile(path) as archive:
        try:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            sheet = archive.read(_member(archive, book, title))
        except KeyError, StopIteration, ElementTree.ParseError:
            raise StepcueError(f"cannot find the sheet {title} in {path}; save it again, or as CSV") from None
    if not _HAS_FORMULA.search(sheet):
        return False
    formulas = [(found["attributes"], found["value"]) for found in _FORMULA.finditer(sheet)]
    postponed = any(setting.get("fullCalcOnLoad") in ("1", "true") for setting in book.iterfind("{*}calcPr"))
    placeholders = postponed and all(value in (None, b"", b"0") for _, value in formulas)
    # A formula whose result is empty text, as in IF(A1="","",A1), has been calculated.
    lacking = [cell for cell, value in formulas if placeholders or (not value and b"str" not in cell.lower())]
    for cell in lacking:
        if (place := _PLACE.search(cell)) is None:
            raise StepcueError(f"{path} has {UNCALCULATED}; open the workbook in a spreadsheet and save it again")
        row = int(place[2]) - 1
        column = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(place[1][::-1])) - 1
        if row < len(rows) and column < len(rows[row]):
            rows[row][column] = UNCALCULATED
    return bool(lacking)


def _member(archive: zipfile.ZipFile, book: ElementTree.Element, title: str) -> str:
    """The name, in the archive, of the file that holds a sheet."""
    sheet = next(sheet for sheet in book.iterfind("{*}sheets/{*}sheet") if sheet.get("name") == title)
    key = next(value for name, value in sheet.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    return target[1:] if target.startswith("/") else f"xl/{target}"
