"""A column of dates or times, however it was saved."""

import re
import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from offline.tables.cells import Cells

Days = NDArray[np.float64]  # since 1970, by the clock on the wall; the fraction is the time of day

EARLIEST_SERIAL = 10_000  # no trial has lasted 27 years, so a column of larger numbers holds dates
_EXCEL_1970 = 25_569
_SECONDS = 86_400
_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d|\d[-/. ]*[^\W\d]{3,}[-/., ]*\d\d|[^\W\d]{3,}\.? \d+,? \d{4}")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?", re.IGNORECASE)
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$"


def read_dates(cells: Cells, name: str) -> Days | None:
    """A column of dates or timestamps, as such, as text or as serial numbers; None if it holds anything else."""
    column = cells.frame[name]
    if pd.api.types.is_datetime64_any_dtype(column.dtype):
        days = _as_days(pd.DatetimeIndex(column).tz_localize(None))
    elif not pd.api.types.is_numeric_dtype(column.dtype) and _DATE.search(_example(column)):
        days = _from_text(cells, name)
    else:
        return _from_serials(cells, name)
    cells.refuse(np.isnan(days), name, "a date such as 2024-12-31, written as in the other rows")
    return days


def read_clock(cells: Cells, name: str) -> Days | None:
    """A column of times of day such as 8:30 or 2:15 pm, on some one day; None if it holds anything else."""
    if not _CLOCK.fullmatch(_example(cells.frame[name])):
        return None
    codes, texts = cells.categories(name)
    times = _as_days(pd.to_datetime(texts, format="mixed", errors="coerce"))[codes] % 1
    cells.refuse(np.isnan(times), name, "a time such as 14:30")
    return times


def _example(column: pd.Series) -> str:
    first = column.iloc[:1000].dropna()
    return str(first.iloc[0]).strip() if len(first) else ""


def _from_serials(cells: Cells, name: str) -> Days | None:
    column = cells.frame[name]
    if column.dtype == np.int64 and column.to_numpy().max() < EARLIEST_SERIAL:
        return None
    start = pd.to_numeric(column.iloc[:: len(column) // 100 + 1].astype("str").str.replace(",", "."), errors="coerce")
    if start.isna().all() or start.median() < EARLIEST_SERIAL:
        return None
    numbers, typical = cells.numbers(name), start.median()
    if 19_000_101 <= typical <= 22_001_231:  # 20241231
        days = _as_days(
            pd.to_datetime(np.nan_to_num(numbers).astype(np.int64).astype(str), format="%Y%m%d", errors="coerce")
        )
    elif typical > 1e8:  # seconds, milliseconds or finer since 1970
        days = numbers / _SECONDS / 1000 ** np.floor(np.log10(typical / 1e8) / 3)
    else:  # only differences matter, so the first day of the count need not be exactly known
        days = numbers - _EXCEL_1970 * (typical > 32_000)
    cells.refuse(~(np.abs(days) < 100_000), name, "a date, as in the other rows")
    return days


def _from_text(cells: Cells, name: str) -> Days:
    codes, spellings = cells.categories(name)
    texts = pd.Index(spellings, dtype="str").str.replace(_ZONE, r"\1", regex=True)
    if re.match(r"\d{4}-", _example(cells.frame[name])):
        return _as_days(pd.to_datetime(texts, format="ISO8601", errors="coerce"))[codes]
    readings = [_as_days(pd.to_datetime(texts, format=form, errors="coerce")) for form in _formats(texts)]
    unread = [int(np.isnan(days).sum()) for days in readings]
    best = [days for days, count in zip(readings, unread, strict=True) if count == min(unread)]
    if not best:
        return np.full(len(codes), np.nan)
    if not min(unread):
        cells.refuse(
            np.any([days != best[0] for days in best], axis=0)[codes],
            name,
            "a date such as 2024-12-31, since no row shows whether the day or the month comes first",
        )
    return best[0][codes]


def _formats(texts: pd.Index) -> list[str]:
    """The ways to read the first date: with the day first, and with the month first."""
    example = next(text for text in texts if text)
    if short := re.fullmatch(r"\d\d?([-/.])\d\d?[-/.]\d\d( .*)?", example):  # pandas guesses no year of two digits
        example = re.sub(r"(\d\d)( |$)", r"20\1\2", example, count=1)
    with warnings.catch_warnings(action="ignore"):  # it warns when the example allows only the other order
        found = {guess_datetime_format(example, dayfirst=first) or "" for first in (True, False)} - {""}
    if re.match(r"\d{4}", example):
        found = {form for form in found if form.find("%m") < form.find("%d")}
    elif re.match(r"\d+\.\d+\.", example):  # where dates have points, the day comes first
        found = {form for form in found if form.startswith("%d")}
    return sorted(form.replace("%Y", "%y") if short else form for form in found)


def _as_days(moments: pd.DatetimeIndex) -> Days:
    return np.asarray((moments - pd.Timestamp(0)) / pd.Timedelta(days=1), float)
