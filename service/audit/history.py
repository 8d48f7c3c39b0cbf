"""A participant's whole log, replaced rows and all."""

from collections import defaultdict, namedtuple
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Table, select

from service.storage.schema import decisions, deliveries, events, outcomes, participants, posteriors
from service.storage.statements import among

# A named tuple's fields are many times quicker to get than a SQLAlchemy row's.
_PLAIN: dict[Table, Any] = {
    table: namedtuple(table.name, table.c.keys()) for table in (decisions, outcomes, deliveries, events, posteriors)
}


@dataclass
class History:
    """`entries` has each row of the log with the name of its table, in order of revision."""

    participant: Any
    entries: list[tuple[str, Any]]


def read_histories(connection: Connection, keys: list[int]) -> list[History]:
    entries: dict[int, list[tuple[str, Any]]] = defaultdict(list)
    for table in _PLAIN:
        for row in connection.execute(select(table).where(among(table.c.participant, keys))).all():
            entries[row[0]].append((table.name, _PLAIN[table]._make(row)))
    rows = connection.execute(select(participants).where(among(participants.c.key, keys)).order_by(participants.c.key))
    return [History(row, sorted(entries[row.key], key=lambda entry: entry[1].revision)) for row in rows]
