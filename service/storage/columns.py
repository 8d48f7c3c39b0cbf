"""Reading many rows as NumPy columns.

The database joins each column's values into one text. That takes about as long as fetching rows would, but it leaves
the interpreter free meanwhile, so that threads can work on several batches at once: an export on two cores takes
half the time.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BigInteger, ColumnElement, Connection, Double, Integer, Select, Text, cast, func, select

Array = NDArray[Any]
NULL = -1  # in a column of whole numbers or dates; a null float is NaN, and null text is empty
_SEPARATOR = "\x1e"  # between texts; JSON and ids never hold it
_SCALE = 2.0**62
_DTYPES = {bool: np.bool_, int: np.int64, date: np.int64, float: np.float64, str: np.object_, bytes: np.object_}


class Columns:
    """Arrays of one length, as attributes. Indexing picks rows of them all. Dates are their `date.toordinal()`."""

    def __init__(self, **arrays: Array) -> None:
        vars(self).update(arrays)

    def __getattr__(self, name: str) -> Array:
        raise AttributeError(f"there is no column {name}")

    def __setattr__(self, name: str, array: Array) -> None:
        vars(self)[name] = array

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(**{name: array[rows] for name, array in vars(self).items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})

    def sorted_by(self, *names: str) -> Self:
        return self[np.lexsort([vars(self)[name] for name in reversed(names)])]


def read_columns(connection: Connection, query: Select[Any]) -> Columns:
    """The query's rows, in no particular order."""
    sqlite = connection.dialect.name == "sqlite"
    if not sqlite:  # batches share out the cores already, so further processes for each would only cost their start
        connection.exec_driver_sql("SET LOCAL max_parallel_workers_per_gather = 0")
    rows = query.subquery()
    kinds = {column.name: column.type.python_type for column in rows.c}
    values = [_plain(column, sqlite) for column in rows.c]
    if bytes not in kinds.values():
        with suppress(_NotExact):
            return Columns(**dict(zip(kinds, _joined(connection, values, list(kinds.values())), strict=True)))
    fetched = list(map(tuple, connection.execute(select(*values)).all()))
    table = np.array(fetched, [(name, _DTYPES[kind]) for name, kind in kinds.items()])
    return Columns(**{name: table[name].copy() for name in kinds})


class _NotExact(Exception):
    """A value would not come through as it is stored, so the rows must be fetched one by one."""


def _plain(column: ColumnElement[Any], sqlite: bool) -> ColumnElement[Any]:
    """The column as numbers or text that both databases write alike."""
    kind = column.type.python_type
    if kind in (int, str) and not getattr(column, "nullable", True):
        return column
    if kind is date and sqlite:
        column = cast(func.julianday(column) - func.julianday("0000-12-31"), Integer)
    elif kind is date:
        column = (column - date.min).cast(Integer) + 1
    elif kind is bool:
        return func.coalesce(cast(column, Integer), 0)
    if kind in (date, int):
        return func.coalesce(column, NULL)
    return func.coalesce(column, "") if kind is str else column


def _joined(connection: Connection, values: list[ColumnElement[Any]], kinds: list[type]) -> Iterator[Array]:
    sqlite = connection.dialect.name == "sqlite"
    parts: list[ColumnElement[Any]] = []
    for value, kind in zip(values, kinds, strict=True):
        if kind is str:
            parts.append(func.aggregate_strings(value, _SEPARATOR))
        elif not sqlite:
            parts.append(func.string_agg(func.coalesce(cast(value, Text), "nan"), ","))
        else:  # left to its default comma, group_concat takes half the time
            parts += _float_parts(value) if kind is float else [func.group_concat(value)]
    count, *joined = connection.execute(select(func.count(), *parts)).one()
    texts = iter(joined)
    array: Array
    for kind in kinds:
        if not count:
            array = np.empty(0, _DTYPES[kind])
        elif kind is str:
            array = np.array(next(texts).split(_SEPARATOR), object)
        elif kind is float and sqlite:
            array = _from_float_parts(next(texts), next(texts), next(texts))
        else:
            array = _numbers(next(texts), np.float64 if kind is float else np.int64).astype(_DTYPES[kind], copy=False)
        if len(array) != count:
            raise _NotExact
        yield array


def _numbers(text: str, dtype: type) -> Array:
    try:
        return np.fromstring(text, dtype, sep=",")
    except ValueError:
        raise _NotExact from None


def _float_parts(value: ColumnElement[Any]) -> list[ColumnElement[Any]]:
    """SQLite writes only 15 digits of a float. So get its whole part, 62 bits of fraction, and whether any is left."""
    whole = cast(value, BigInteger)
    scaled = cast(value - whole, Double) * _SCALE
    fraction = cast(scaled, BigInteger)
    return [
        func.group_concat(func.coalesce(whole, 0)),
        func.group_concat(func.coalesce(fraction, int(_SCALE))),  # a fraction of 1 stands for null
        func.max((scaled != fraction) | (func.abs(value) >= _SCALE)),
    ]


def _from_float_parts(whole: str, fraction: str, inexact: Any) -> Array:
    if inexact:
        raise _NotExact
    fractions = _numbers(fraction, np.int64) / _SCALE
    return np.where(fractions == 1, np.nan, _numbers(whole, np.int64) + fractions)
