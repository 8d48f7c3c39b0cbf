"""Adding rows to the log on SQLite."""

import sqlite3
from collections.abc import Sequence
from operator import itemgetter

from sqlalchemy import Date, Dialect

from service.storage.schema import participants
from service.storage.statements import Bulk, Compiled, Entry, Values, in_rounds

# Rows are padded to one of a few numbers, since each connection keeps a compiled statement for each.
BULK_SIZES = (4, 16, 64, 128, 256, 512)


class SQLiteWriter:
    """Runs an entry. Many rows go by a few statements, since each lets other threads take the interpreter."""

    def __init__(self, entry: Entry, dialect: Dialect) -> None:
        self._update, self._insert = Compiled(entry.update(), dialect), Compiled(entry.insert(participants), dialect)
        self._bulk = Bulk(entry, dialect)
        self._pick = itemgetter(*self._bulk.names)
        self._dates = [index for index, kind in enumerate(self._bulk.types.values()) if isinstance(kind, Date)]

    def write(self, cursor: sqlite3.Cursor, rows: Sequence[Values]) -> list[bool]:
        if len(rows) == 1:
            return [self._write_one(cursor, rows[0])]
        stored = [False] * len(rows)
        for turn in in_rounds(rows):
            for first in range(0, len(turn), BULK_SIZES[-1]):
                indexes = turn[first : first + BULK_SIZES[-1]]
                passed = self._write_many(cursor, [rows[index] for index in indexes])
                for index in indexes:
                    stored[index] = passed is None or rows[index]["participant"] in passed
        return stored

    def _write_one(self, cursor: sqlite3.Cursor, row: Values) -> bool:
        return all(cursor.execute(s.sql, s.parameters(row)).rowcount == 1 for s in (self._update, self._insert))

    def _write_many(self, cursor: sqlite3.Cursor, rows: Sequence[Values]) -> set[int] | None:
        """The participants whose rows were stored, or None for all."""
        names, parameters = self._bulk.names, [value for row in rows for value in self._pick(row)]
        for index in self._dates:
            parameters[index :: len(names)] = [when and when.isoformat() for when in parameters[index :: len(names)]]
        size = next(size for size in BULK_SIZES if size >= len(rows))
        parameters += [None] * len(names) * (size - len(rows))  # a row of nulls is no participant's
        blanks = ", ".join([f"({', '.join('?' * len(names))})"] * size)
        given = f"WITH given ({', '.join(names)}) AS (VALUES {blanks}) "
        before, passed = cursor.connection.total_changes, None
        cursor.execute(given + self._bulk.insert, parameters)
        if cursor.connection.total_changes - before < len(rows):
            passed = {key for (key,) in cursor.execute(given + self._bulk.passing, parameters)}
        cursor.execute(given + self._bulk.update, parameters)
        return passed
