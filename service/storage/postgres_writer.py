"""Adding rows to the log on PostgreSQL."""

from collections.abc import Sequence

from pydantic_core import to_json
from sqlalchemy import Dialect, LargeBinary, select

from service.storage.libpq import Cursor
from service.storage.schema import participants
from service.storage.statements import Bulk, Compiled, Entry, Values, in_rounds, one_of

# In order of key, so that two writers never deadlock.
_LOCK = select().where(one_of(participants.c.key, "keys")).order_by(participants.c.key).with_for_update(key_share=True)


class PostgresWriter:
    """Runs an entry: one row in one statement, or many, inside a transaction, as one JSON document."""

    def __init__(self, entry: Entry, dialect: Dialect) -> None:
        raised = entry.update().returning(participants.c.key, participants.c.revision).cte("raised")
        self._one, self._lock = Compiled(entry.insert(raised), dialect), Compiled(_LOCK, dialect)
        bulk = Bulk(entry, dialect)
        in_hex = {name for name, kind in bulk.types.items() if isinstance(kind, LargeBinary)}
        sent = (f"{name} {'text' if name in in_hex else kind.compile(dialect)}" for name, kind in bulk.types.items())
        read = (f"decode({name}, 'hex') AS {name}" if name in in_hex else name for name in bulk.names)
        self._names = bulk.names
        self._many = f"""
            WITH given AS (SELECT {", ".join(read)} FROM json_to_recordset($1) AS sent({", ".join(sent)})),
            inserted AS ({bulk.insert})
            {bulk.update} RETURNING participants.key
        """

    def write(self, cursor: Cursor, rows: Sequence[Values]) -> list[bool]:
        if len(rows) == 1:
            return [cursor.run(self._one.sql, self._one.parameters(rows[0]))[0] == 1]
        cursor.run(self._lock.sql, self._lock.parameters({"keys": [row["participant"] for row in rows]}))
        stored = [False] * len(rows)
        for indexes in in_rounds(rows):
            document = to_json([{name: rows[i][name] for name in self._names} for i in indexes], bytes_mode="hex")
            passed = {key for (key,) in cursor.run(self._many, [document.decode()])[1]}
            for index in indexes:
                stored[index] = rows[index]["participant"] in passed
        return stored
