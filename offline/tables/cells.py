"""A table's cells as they were typed, and their meaning as numbers or text."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from offline.tables.description import describe
from stepcue.errors import StepcueError
from stepcue.output import counted

MISSING = ("", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"} | dict.fromkeys(MISSING)
# For each decimal mark: a number that can only be read with it, and a number with its thousands grouped.
_PROOF = {
    mark: rf"^\s*[-+−]?((0?|\d{{4,}})[{mark}]\d+|\d+[{mark}](\d\d?|\d{{4,}})|\d+[{other} ]\d{{3}}[{mark}]\d+)\s*$"
    for mark, other in (".,", ",.")
}
_GROUPED = {mark: rf"^[-+]?[1-9]\d{{0,2}}([{other} '’]\d{{3}})+([{mark}]\d*)?$" for mark, other in (".,", ",.")}
_PLAIN = {mark: rf"^[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)(e[-+]?\d+)?$" for mark in ".,"}
_BLOCK = 10_000
UNCALCULATED = "a formula that was never calculated"  # stands in such a cell of a workbook


def folded(text: str) -> str:
    """Text without the differences of case, width and outer spaces that typing brings."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def header_key(header: object) -> str:
    """What is left of a header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", folded(str(header)))


def natural_order(name: str) -> tuple[list[tuple[int, str]], str]:
    """A sort key under which p2 comes before p10."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in enumerate(parts)], name


@dataclass
class Cells:
    """A table that remembers where its rows came from, so that an error can point at one.

    `place` turns a row's position in `frame` into words such as "line 214". `usual_mark` is the decimal mark to take
    where no number shows which is meant; without one, a number such as 1.234 is then refused.

    `labels` and `value_labels` are the file's own words for a column and for its codes. `headers` has the file's name
    for each column that was renamed, and `notes` gathers what was taken for what. `uncalculated` has the
    `header_key` of each column with a cell that is `UNCALCULATED`.
    """

    frame: pd.DataFrame
    source: str
    place: Callable[[int], str]
    usual_mark: str | None = "."
    labels: dict[str, str] = field(default_factory=dict)
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    uncalculated: set[str] = field(default_factory=set)
    _adopted: list[str] = field(default_factory=list)  # so that a column nobody asked for cannot sway the decimal mark

    @classmethod
    def of(cls, frame: pd.DataFrame, source: str) -> Cells:
        if not isinstance(frame, pd.DataFrame):
            raise StepcueError(f"{source} is a {type(frame).__name__}; expected a DataFrame")
        known, bare = describe(frame), frame.reset_index(drop=True)
        bare.attrs = {}  # pandas copies them at every step
        return cls(bare, source, lambda row: f"row {frame.index[row]}", labels=known.labels, headers=known.headers)

    def take(self, rows: NDArray[np.intp]) -> Cells:
        """Some of the rows, which still know where they came from."""
        frame = self.frame.take(rows).reset_index(drop=True)
        part = replace(self, frame=frame, place=lambda row: self.place(rows[row]))
        vars(part)["_mark"] = self._mark
        return part

    def find(self, name: str) -> str | None:
        """The header that spells `name`, exactly if one does, else in another case or with other punctuation.

        A column that was renamed answers to its old header too.
        """
        headers = self.frame.columns.tolist()
        found = [h for h in headers if h == name] or [h for h in headers if header_key(h) == header_key(name)]
        found = found or [h for h, old in self.headers.items() if h in headers and header_key(old) == header_key(name)]
        if len(found) > 1:
            raise StepcueError(f"{self.source} has {len(found)} columns named {name}; expected one")
        return found[0] if found else None

    def adopt(self, headers: dict[str, str]) -> None:
        """Give each name in `headers` to the column under that header, if there is one."""
        names: dict[str, str] = {}
        for name, header in sorted(headers.items(), key=lambda pair: (pair[0] == pair[1], pair[1] not in self.frame)):
            if (found := self.find(header)) is not None:
                names.setdefault(found, name)
        self._adopted = list(names.values())
        displaced = [name for name in names.values() if name in self.frame and name not in names]
        if any(header != name for header, name in names.items()):
            self.frame = self.frame.drop(columns=displaced).rename(columns=names)
            self.labels, self.value_labels = _renamed(self.labels, names), _renamed(self.value_labels, names)
            renamed = {name: str(header) for header, name in names.items() if header_key(header) != header_key(name)}
            self.headers = self.headers | renamed

    def keep_only(self, names: Iterable[str]) -> None:
        keys = set(map(header_key, names))
        self.discard(*(header for header in self.frame.columns if header_key(header) not in keys))

    def discard(self, *names: str) -> None:
        """Give back the memory of a large table's columns that are no longer needed."""
        if len(self.frame) > _BLOCK * 10:
            _ = self._mark  # they may be the only ones that show it
            self.frame = self.frame.drop(columns=list(names), errors="ignore")
            pa.default_memory_pool().release_unused()

    def require(self, names: Iterable[str], advice: str = "") -> None:
        if absent := [name for name in names if self.find(name) is None]:
            found = ", ".join(str(self.headers.get(name, name)) for name in self.frame.columns[:30])[:600]
            raise StepcueError(f"{self.source} has no column {', '.join(absent)}; its columns are {found}{advice}")

    def fail(self, row: int, problem: str) -> NoReturn:
        raise StepcueError(f"{self.source}, {self.place(row)}: {problem}")

    def refuse(self, wrong: NDArray[np.bool_], name: str, expected: str) -> None:
        """Fail at the first wrong cell of a column, if there is one."""
        if wrong.any():
            row, others = int(wrong.argmax()), int(wrong.sum()) - 1
            cell = self.frame[name].iloc[row]
            shown = "empty" if pd.isna(cell) or not str(cell).strip() else spelled(cell)[:80]
            more = f" ({counted(others, 'more row')} like it)" if others else ""
            shown = shown if shown.isprintable() else repr(shown)
            self.fail(row, f"{self.headers.get(name, name)} is {shown}; expected {expected}{more}")

    def is_calculated(self, name: str) -> bool:
        """False for a column of a workbook in which some formulas have no stored value."""
        return header_key(self.headers.get(name, name)) not in self.uncalculated

    def require_calculated(self, name: str) -> None:
        if not self.is_calculated(name):
            uncalculated = self.frame[name].eq(UNCALCULATED).fillna(False).to_numpy(bool)
            self.refuse(uncalculated, name, "its value; open the workbook in a spreadsheet and save it again")

    def categories(self, name: str) -> tuple[NDArray[np.intp], list[str]]:
        """A column as each row's index into a list of trimmed texts, which may repeat. An empty cell is ''."""
        self.require_calculated(name)
        codes, values = pd.factorize(self.frame[name], use_na_sentinel=False)
        return codes, ["" if pd.isna(value) else spelled(value) for value in values.tolist()]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column as finite numbers, with NaN where it is missing. True and false are 1 and 0."""
        self.require_calculated(name)
        values, wrong = self._parse(self.frame[name])
        if wrong.any():
            example = {".": "1234.5", ",": "1234,5", None: "1234 or 1.2340: 1.234 and 1,234 could be either"}
            self.refuse(wrong, name, f"a number such as {example[self._mark]}")
        self.refuse(np.isinf(values), name, "a finite number")
        return values

    def whole_numbers(self, name: str, low: int, high: Any) -> NDArray[np.int64]:
        """A column with no gaps, from `low` to `high`. That may be an array with a limit for each row."""
        if (column := self.frame[name]).dtype == np.int64 and low <= column.min() and column.max() <= np.min(high):
            return np.asarray(column)  # a checked table is checked again without a copy
        values = self.numbers(name)
        wrong = (values < low) | (values > high) | (values != np.rint(values))
        limit = high[wrong.argmax()] if np.ndim(high) else high
        self.refuse(wrong, name, "0 or 1" if (low, limit) == (0, 1) else f"a whole number from {low} to {limit:,}")
        return values.astype(np.int64)

    def translate(self, name: str, words: Mapping[str, int | None]) -> None:
        """Put numbers, or gaps, in place of the cells that are among these `words`, in any letter case."""
        if not pd.api.types.is_numeric_dtype(self.frame[name].dtype):
            codes, texts = self.categories(name)
            if any(folded(text) in words for text in texts):
                meanings = [words.get(folded(text), text) for text in texts]
                self.frame[name] = pd.array([None if m in (None, "") else str(m) for m in meanings], "str").take(codes)

    def guessed(self, name: str) -> Any:
        """A column of no declared kind: numbers if every cell reads as one, else text. Codes like 007 stay text."""
        column = self.frame[name]
        if column.dtype != pd.ArrowDtype(pa.string()):  # not text from a file: it has its type already
            return column.array
        start = column.iloc[:_BLOCK]
        values, wrong = self._parse(start)
        codes_like_007 = pc.match_substring_regex(pa.array(start), r"^(0\d|\d{16,}$)")
        if wrong.sum() <= 0.2 * np.isfinite(values).sum() and not pc.any(codes_like_007).as_py():
            values, wrong = self._parse(column) if len(column) > _BLOCK else (values, wrong)
            if not wrong.any():
                whole = (np.abs(values) < 2**53).all() and (values == np.rint(values)).all()
                return values.astype(np.int64) if whole else values
        codes, texts = self.categories(name)
        return pd.array([None if text in ("", "NA") else text for text in texts], dtype="str").take(codes)

    def _parse(self, column: pd.Series) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The numbers in a column, and which cells are neither a number nor missing."""
        if pd.api.types.is_numeric_dtype(column.dtype):
            return column.to_numpy(np.float64, na_value=np.nan), np.zeros(len(column), bool)
        text, mark = _arrow_text(column), self._mark
        if mark == ".":
            try:
                return text.cast(pa.float64()).to_numpy(zero_copy_only=False), np.zeros(len(column), bool)
            except pa.ArrowInvalid:
                pass
        distinct = pc.unique(text)
        values, wrong = _typed_numbers(distinct, mark or ".")
        if mark is None:
            wrong |= pc.match_substring_regex(distinct, r"\d[.,]\d").fill_null(False).to_numpy(zero_copy_only=False)
        codes = pc.index_in(text, distinct).to_numpy(zero_copy_only=False)
        return values[codes], wrong[codes]

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark: the one that most numbers prove, in the first rows that prove any."""
        deciding = self.frame[self._adopted] if self._adopted else self.frame.iloc[:, :200]
        columns = [column for _, column in deciding.items() if pd.api.types.is_string_dtype(column.dtype)]
        # Where a mark is usual, the first rows settle it: a later number in another style is refused, not misread.
        for start in range(0, _BLOCK if self.usual_mark else len(self.frame), _BLOCK):
            block = [pc.unique(_arrow_text(column.iloc[start : start + _BLOCK])) for column in columns]
            votes = {
                mark: sum(pc.match_substring_regex(text, proof).true_count for text in block)
                for mark, proof in _PROOF.items()
            }
            if any(votes.values()):
                return max(votes, key=votes.__getitem__)
        return self.usual_mark


def spelled(value: object) -> str:
    """A cell as trimmed text, in which an accented letter has one spelling."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", str(value).strip())


def _renamed(by_header: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    """A column that gave up its name to another loses its entry."""
    displaced = set(names.values()).difference(names)
    return {names.get(header, header): value for header, value in by_header.items() if header not in displaced}


def _arrow_text(column: pd.Series) -> Any:
    return pa.array(column if column.dtype == pd.ArrowDtype(pa.string()) else column.astype("str"))


def _typed_numbers(text: Any, mark: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    text = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(text.cast(pa.string()), "NFKC")))
    text = pc.replace_substring(text, "−", "-")
    word = pc.index_in(text, pa.array(list(_WORDS)))
    text = pc.if_else(word.is_valid(), pa.array(_WORDS.values()).take(word), text)
    readable = pc.match_substring_regex(text, f"{_PLAIN[mark]}|{_GROUPED[mark]}")
    digits = pc.replace_substring(pc.replace_substring_regex(text, rf"[^-+\de{mark}]", ""), mark, ".")
    values = pc.if_else(readable, digits, None).cast(pa.float64())
    return values.to_numpy(zero_copy_only=False), ~readable.fill_null(True).to_numpy(zero_copy_only=False)
