"""Statements that a request runs. They are written in SQLAlchemy Core, compiled once, and then sent by the driver.

Against running a request's read through SQLAlchemy, that gives 1.1 to 1.4 times the decisions a second (the benchmark
`service.shortcuts`).
"""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json
from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Date,
    Dialect,
    FromClause,
    Insert,
    Table,
    Text,
    Update,
    bindparam,
    column,
    select,
    table,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import ClauseElement, visitors
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import UserDefinedType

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


class Bulk:
    """An entry's SQL for many participants at once. Each statement reads `given`, a table of the entry's parameters.

    `passing` selects the participants for whom it would take effect, and `insert` must not see what `update` does.
    """

    def __init__(self, entry: Entry, dialect: Dialect) -> None:
        update = entry.update()
        binds = {**update.compile(dialect=dialect).binds, **entry.insert(participants).compile(dialect=dialect).binds}
        self.types = {_plain(name): bind.type for name, bind in binds.items() if bind.required}
        self.names = list(self.types)
        given = table("given", *(column(name, kind) for name, kind in self.types.items()))

        def swap(element: Any, **_: Any) -> Any:
            return given.c[element.key] if isinstance(element, BindParameter) and element.required else None

        def from_given(clause: Any) -> Any:
            return visitors.replacement_traverse(clause, {}, swap) if isinstance(clause, ClauseElement) else clause

        def sql(statement: ClauseElement) -> str:
            return str(statement.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))

        passes, revision = from_given(update.whereclause), participants.c.revision + 1
        row = select(*(revision if c.name == "revision" else given.c[c.name] for c in entry.table.c)).where(passes)
        changes = {name: from_given(change) for name, change in entry.changes.items()}
        self.passing = sql(select(participants.c.key).where(passes))
        self.insert = sql(entry.table.insert().from_select(entry.table.c.keys(), row))
        self.update = sql(participants.update().where(passes).values(revision=revision, **changes))


def in_rounds(rows: Sequence[Values]) -> list[list[int]]:
    """The rows' indexes, in lists that hold no participant twice and keep each one's rows in order."""
    rounds: list[list[int]] = []
    earlier: Counter[int] = Counter()
    for index, row in enumerate(rows):
        if (turn := earlier[row["participant"]]) == len(rounds):
            rounds.append([])
        rounds[turn].append(index)
        earlier[row["participant"]] = turn + 1
    return rounds


class Compiled:
    """A statement's SQL with numbered parameters, and the conversions that its types need on the way in and out."""

    def __init__(self, statement: ClauseElement, dialect: Dialect) -> None:
        compiled: Any = statement.compile(dialect=dialect)
        self.sql: str = compiled.string
        binds = [compiled.binds[name] for name in compiled.positiontup]
        self._names = list(map(_plain, compiled.positiontup))
        self._constants = {name: b.value for name, b in zip(self._names, binds, strict=True) if not b.required}
        self._dates = [index for index, bind in enumerate(binds) if isinstance(bind.type, Date)]
        self._lists = [index for index, bind in enumerate(binds) if isinstance(bind.type, _JsonList)]
        self._readers = [
            (index, reader)
            for index, column in enumerate(getattr(statement, "selected_columns", ()))
            if dialect.name == "sqlite"
            and (reader := column.type.dialect_impl(dialect).result_processor(dialect, None))
        ]

    def parameters(self, values: Values) -> list[Any]:
        given = {**self._constants, **values} if self._constants else values
        parameters = [given[name] for name in self._names]
        for index in self._dates:
            parameters[index] = parameters[index] and parameters[index].isoformat()
        for index in self._lists:
            parameters[index] = to_json(parameters[index]).decode()
        return parameters

    def row(self, fetched: Sequence[Any]) -> list[Any]:
        row = list(fetched)
        for index, read in self._readers:
            row[index] = read(row[index])
        return row


def _plain(name: str) -> str:
    """SQLAlchemy's names are of a subclass of str, which is many times slower to look up and to write as JSON."""
    return sys.intern(str(name))


def one_of(column: ColumnElement[Any], name: str) -> ColumnElement[bool]:
    """For `Database.fetch`: whether a column of text or integers has a value in the list that is given as `name`."""
    return _OneOf(column, bindparam(name, type_=_JsonList()))


class _JsonList(Text):
    """A list that travels as one parameter, so that the statement is the same for any length."""


class _OneOf(FunctionElement[bool]):
    inherit_cache = True


@compiles(_OneOf)
def _write_one_of(element: _OneOf, compiler: SQLCompiler, **options: Any) -> str:
    value, choices = (compiler.process(part, **options) for part in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"{value} IN (SELECT value FROM json_each({choices}))"
    kind = next(iter(element.clauses)).type.compile(compiler.dialect)
    return f"{value} = ANY(ARRAY(SELECT json_array_elements_text({choices}::json)::{kind}))"


def among(column: ColumnElement[int], keys: Iterable[int]) -> ColumnElement[bool]:
    """`column IN (...)` for thousands of keys, which as parameters would cost more than the query."""
    return column.op("IN", is_comparison=True)(bindparam(None, list(keys), type_=_Keys(), literal_execute=True))


class _Keys(UserDefinedType[list[int]]):
    """Whole numbers written into the statement at one go. One by one, they take a tenth of a large update's time."""

    cache_ok = True

    def literal_processor(self, dialect: Dialect) -> Any:
        return lambda keys: f"({','.join(map(str, map(int, keys))) or 'NULL'})"
