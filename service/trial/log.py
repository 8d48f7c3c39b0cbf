"""Reading the log as it now stands, with reports and corrections in the place of what they replace."""

from collections.abc import Iterable
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import Connection, ScalarSelect, Table, select

from service.storage.schema import decisions, deliveries, outcomes
from service.storage.statements import among


class Point(NamedTuple):
    """A row of `decisions`, with its outcome."""

    participant: int  # the key
    date: date
    slot: int
    fallback: bool
    revision: int
    day: int
    available: bool
    context: str
    dosage: int | None
    probability: float
    action: int
    study_version: int
    posterior_version: int | None
    outcome: float | None


def _latest(table: Table, column: str, *conditions: Any) -> ScalarSelect[Any]:
    same_point = [table.c[name] == decisions.c[name] for name in ("participant", "date", "slot")]
    newest = select(table.c[column]).where(*same_point, *conditions).order_by(table.c.revision.desc()).limit(1)
    return newest.correlate(decisions).scalar_subquery()


# For a row of `decisions`. What was said of a suggestion before a fallback report was not said of that report.
LATEST_OUTCOME = _latest(outcomes, "value")
LATEST_DELIVERY = _latest(deliveries, "delivered", deliveries.c.revision > decisions.c.revision)
_POINTS = select(*decisions.c[Point._fields[:-1]], LATEST_OUTCOME).order_by(*decisions.primary_key)


def read_points(
    connection: Connection, keys: Iterable[int], after: date | None = None, through: date | None = None
) -> list[Point]:
    """One row for each decision point of these participants, in order of key and time."""
    query = _POINTS.where(among(decisions.c.participant, keys))
    if after:
        query = query.where(decisions.c.date > after)
    if through:
        query = query.where(decisions.c.date <= through)
    rows = connection.execute(query).all()
    return list({row[:3]: Point._make(row) for row in rows}.values())  # a fallback report comes last
