"""Statements that a request runs. They are written in SQLAlchemy Core, compiled once, and then sent by the driver."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Date, Dialect, FromClause, Insert, Table, Update, bindparam, select
from sqlalchemy.sql import ClauseElement

from service.storage.schema import participants

Values = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Entry:
    """One kind of addition to the log: raise a participant's revision, and insert a row that bears the new one.

    It is run with a value for each column of `table` but `revision`, and for each parameter of `changes`, which are
    made to the participant's row. If `guarded`, nothing happens unless the revision is still `seen_revision`.
    """

    table: Table
    changes: Values
    guarded: bool = False

    def update(self) -> Update:
        conditions = [participants.c.key == bindparam("participant")]
        if self.guarded:
            conditions.append(participants.c.revision == bindparam("seen_revision"))
        return participants.update().where(*conditions).values(revision=participants.c.revision + 1, **self.changes)

    def insert(self, raised: FromClause) -> Insert:
        """Insert the row, with the revision that `raised` holds for the participant."""
        values = [raised.c.revision if c.name == "revision" else bindparam(c.name, type_=c.type) for c in self.table.c]
        row = select(*values).where(raised.c.key == bindparam("participant"))
        return self.table.insert().from_select(self.table.c.keys(), row)


class Compiled:
    """A statement's SQL with numbered parameters, and the conversions that its types need on the way in and out."""

    def __init__(self, statement: ClauseElement, dialect: Dialect) -> None:
        compiled: Any = statement.compile(dialect=dialect)
        self.sql: str = compiled.string
        binds = [compiled.binds[name] for name in compiled.positiontup]
        self._names = compiled.positiontup
        self._constants = {name: b.value for name, b in zip(self._names, binds, strict=True) if not b.required}
        self._dates = [index for index, bind in enumerate(binds) if isinstance(bind.type, Date)]
        self._readers = [
            (index, reader)
            for index, column in enumerate(getattr(statement, "selected_columns", ()))
            if dialect.name == "sqlite"
            and (reader := column.type.dialect_impl(dialect).result_processor(dialect, None))
        ]

    def parameters(self, values: Values) -> list[Any]:
        given = {**self._constants, **values}
        parameters = [given[name] for name in self._names]
        for index in self._dates:
            parameters[index] = parameters[index].isoformat()
        return parameters

    def row(self, fetched: Sequence[Any]) -> list[Any]:
        row = list(fetched)
        for index, read in self._readers:
            row[index] = read(row[index])
        return row


def among(column: ColumnElement[int], keys: Iterable[int]) -> ColumnElement[bool]:
    """`column IN (...)` for thousands of keys, which as parameters would cost more than the query."""
    return column.in_(bindparam(None, list(keys), expanding=True, literal_execute=True))
