"""The files of R, Stata, SPSS and SAS, with their labels and missing codes."""

import bz2
import gzip
import io
import lzma
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import pyreadstat
lazy import rdata

from offline.tables.cells import Cells, folded, header_key, spelled
from stepcue.errors import StepcueError
lazy from offline.tables import workbooks

_YES_OR_NO = {"no": 0.0, "yes": 1.0, "false": 0.0, "true": 1.0}
_R_PACKINGS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
_NO_VALUE = re.compile(r"missing|refused|unknown|n/?a|don.?t know|no (answer|data|response)|not (appl|a[ns]|rec)\w+")


def _read_with_readstat(function: str, path: Path, keys: set[str]) -> Cells:
    """The library leaves out what the file declares missing: Stata's and SAS's .a to .z, and SPSS's own codes."""
    with _understood(path):
        frame, about = getattr(pyreadstat, function)(path, dates_as_pandas_datetime=True)
    value_labels, notes = about.variable_value_labels, []
    # SAS keeps the words for codes in a file of their own, which only some of its versions write readably.
    catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    if path.suffix.lower() == ".sas7bdat" and (catalog := next(filter(Path.is_file, catalogs), None)):
        try:
            formats = pyreadstat.read_sas7bcat(catalog)[1].value_labels
            value_labels = {name: formats[used] for name, used in about.variable_to_label.items() if used in formats}
        except pyreadstat.ReadstatError:
            notes.append(f"{catalog.name} could not be read, so codes stand without their labels.")
    cells = _labelled(frame, path, about.column_names_to_labels, value_labels)
    cells.notes += notes
    return cells


def _read_r(path: Path, keys: set[str]) -> Cells:
    """Of the data frames in a workspace, the one with the most expected names."""
    with _understood(path):
        parsed = rdata.parser.parse_data(_unpacked(path), extension=path.suffix.lower().replace(".rdata", ".rda"))
        # The library's own data frames drop their columns' attributes, and with them labels and dates.
        convert = rdata.conversion.SimpleConverter({}, default_encoding=parsed.extra.encoding or "utf-8").convert
        attributes = partial(rdata.conversion.convert_attrs, conversion_function=convert)
        frames = {
            name: dict(zip(map(str, attributes(item).get("names", ())), item.value, strict=True))
            for name, item in _r_objects(parsed.object, convert)
            if "data.frame" in attributes(item).get("class", ())
        }
        if not frames:
            raise StepcueError(f"{path} holds no data frame; save the table with saveRDS(as.data.frame(…))")
        fits = {name: len(keys.intersection(map(header_key, columns))) for name, columns in frames.items()}
        best = [name for name in frames if fits[name] == max(fits.values())]
        if len(best) > 1:
            raise StepcueError(f"{path} holds the data frames {', '.join(best)}; save the one to read with saveRDS")
        columns = {name: (convert(column), attributes(column)) for name, column in frames[best[0]].items()}
        # A column may have names, or be a matrix of one column. One of lists, or of several columns, is left out.
        vectors = {
            name: (np.ravel(values.to_numpy() if hasattr(values, "coords") else values), about)
            for name, (values, about) in columns.items()
            if hasattr(values, "shape") and values.size == len(values)
        }
        frame = pd.DataFrame({name: _r_column(*column) for name, column in vectors.items()})
        labels = {name: str(about["label"][0]) for name, (_, about) in vectors.items() if "label" in about}
        value_labels = {
            name: dict(zip(np.asarray(codes).tolist(), map(str, codes.coords[codes.dims[0]].values), strict=True))
            for name, (_, about) in vectors.items()
            if hasattr(codes := about.get("labels"), "coords")  # a named vector, as the haven package leaves it
        }
    cells = _labelled(frame, path, labels, value_labels)
    if len(frames) > 1:
        cells.notes.append(f"Of the data frames in {path.name}, {best[0]} was read.")
    return cells


def _unpacked(path: Path) -> bytes:
    """The library would unpack a file however large it became."""
    content, room = path.read_bytes(), workbooks.MAX_BYTES
    while unpack := _R_PACKINGS.get(content[:2]):
        with unpack(io.BytesIO(content)) as file:
            content = b"".join(islice(iter(partial(file.read, 1 << 20), b""), (room >> 20) + 1))
        if (room := room - len(content)) < 0:
            raise StepcueError(f"{path} unpacks to over {workbooks.MAX_BYTES >> 30} GB; save it as CSV or Parquet")
    return content


def _r_objects(item: Any, convert: Callable[[Any], Any]) -> Iterator[tuple[str, Any]]:
    """The one object of an .rds file, or the named ones of an .rda file, which R keeps as a linked list."""
    if item.info.type.name != "LIST":
        yield "", item
    while item.info.type.name == "LIST":
        yield str(convert(item.tag)), item.value[0]
        item = item.value[1]


def _r_column(values: Any, attributes: dict[str, Any]) -> Any:
    kinds = set(attributes.get("class", ()))
    if values.dtype.kind in "UO":
        return pd.array(values.tolist(), dtype="str")
    if "integer64" in kinds:  # whole numbers kept in the bits of reals
        whole = np.asarray(values, float).view(np.int64)
        return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)
    numbers = np.ma.filled(values.astype(float), np.nan)
    if "factor" in kinds:
        levels = pd.array(attributes["levels"].tolist(), dtype="str")  # NA can be a level
        words = levels.take(np.nan_to_num(numbers).astype(int) - 1, allow_fill=True)
        return pd.Categorical(words, levels.dropna())
    if "Date" in kinds:
        return pd.to_datetime(numbers, unit="D")
    if "POSIXct" in kinds:
        zone = str(attributes.get("tzone", [""])[0]) or "UTC"
        return pd.to_datetime(numbers, unit="s", utc=True).tz_convert(zone)
    low, high = attributes.get("na_range", (np.inf, -np.inf))
    declared_missing = np.isin(numbers, attributes.get("na_values", ())) | (numbers >= low) & (numbers <= high)
    return np.where(declared_missing, np.nan, numbers)


def _labelled(
    frame: pd.DataFrame, path: Path, labels: dict[str, Any], value_labels: dict[str, dict[Any, str]]
) -> Cells:
    """Codes that are labelled as no value become gaps, and those labelled yes and no become 1 and 0."""
    cells = Cells(frame, str(path), lambda row: f"row {row + 1}")
    cells.labels = {name: label for name, label in labels.items() if label and label != name}
    for name, words in value_labels.items():
        gaps = [code for code, word in words.items() if _NO_VALUE.fullmatch(folded(word))]
        if found := [code for code in gaps if frame[name].eq(code).any()]:
            frame[name] = frame[name].mask(frame[name].isin(found))
            listed = ", ".join(f"{spelled(code)} ({words[code]})" for code in found)
            cells.notes.append(f"In {name}, {listed} was taken for a missing value.")
        words = {code: word for code, word in words.items() if code not in gaps}
        if all(folded(word) in _YES_OR_NO for word in words.values()) and frame[name].dropna().isin(words).all():
            frame[name] = frame[name].map({code: _YES_OR_NO[folded(word)] for code, word in words.items()})
            words = {_YES_OR_NO[folded(word)]: word for word in words.values()}
        cells.value_labels[name] = {spelled(code): word.strip() for code, word in words.items()}
    return cells


@contextmanager
def _understood(path: Path) -> Iterator[None]:
    """A damaged file makes these libraries raise errors of any type, and they warn of each unknown R class."""
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except StepcueError, MemoryError:
            raise
        except Exception as error:
            raise StepcueError(f"cannot read {path} as a {path.suffix} file: {error or type(error).__name__}") from None


READERS: dict[str, Callable[[Path, set[str]], Cells]] = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), _read_r),
    **dict.fromkeys((".sav", ".zsav"), partial(_read_with_readstat, "read_sav")),
    ".por": partial(_read_with_readstat, "read_por"),
    ".dta": partial(_read_with_readstat, "read_dta"),
    ".sas7bdat": partial(_read_with_readstat, "read_sas7bdat"),
    ".xpt": partial(_read_with_readstat, "read_xport"),
}
