"""Reading the log as it now stands, with reports and corrections in the place of what they replace."""

from collections.abc import Iterable
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import Connection, Date, FromClause, ScalarSelect, Table, bindparam, case, exists, false, func, select

from service.storage.schema import decisions, deliveries, outcomes
from service.storage.statements import among

_POINT = ("participant", "date", "component", "slot")


class Point(NamedTuple):
    """The row of `decisions` that stands for a decision point, with its outcome."""

    participant: int  # the key
    date: date
    component: int
    slot: int
    fallback: bool
    revision: int
    day: int | None
    available: bool
    capped: bool
    context: str
    history: str | None
    dosage: int | None
    probability: float
    chances: bytes | None
    action: int
    study_version: int
    posterior_version: int | None
    outcome: float | None
    replaced_action: int | None  # that of the service's own decision, where a fallback report took its place


def _same_point(table: FromClause) -> list[Any]:
    return [table.c[name] == decisions.c[name] for name in _POINT]


def _latest(table: Table, column: str, *conditions: Any) -> ScalarSelect[Any]:
    newest = select(table.c[column]).where(*_same_point(table), *conditions).order_by(table.c.revision.desc()).limit(1)
    return newest.correlate(decisions).scalar_subquery()


# These are for a row of `decisions`. A point may have two, the service's decision and the phone's fallback report. The
# report stands, since it is what the participant saw; and what was said of a delivery before it was not said of it.
_report = decisions.alias("report")
STANDS = ~exists().where(*_same_point(_report), _report.c.fallback > decisions.c.fallback).correlate(decisions)
LATEST_OUTCOME = _latest(outcomes, "value")
LATEST_DELIVERY = _latest(deliveries, "delivered", deliveries.c.revision > decisions.c.revision)
CANCELLED = func.coalesce(_latest(deliveries, "cancelled", deliveries.c.revision > decisions.c.revision), false())
_live = decisions.alias("live")
_live_action = select(_live.c.action).where(*_same_point(_live), ~_live.c.fallback).correlate(decisions)
REPLACED_ACTION = case((decisions.c.fallback, _live_action.scalar_subquery()))
AT_POINT = [decisions.c[name] == bindparam(name, type_=Date if name == "date" else None) for name in _POINT]

_POINTS = (
    select(*decisions.c[Point._fields[:-2]], LATEST_OUTCOME, REPLACED_ACTION)
    .where(STANDS)
    .order_by(*decisions.primary_key)
)


def read_points(
    connection: Connection, keys: Iterable[int], after: date | None = None, through: date | None = None
) -> list[Point]:
    """Each decision point of these participants, in order of key, date, component and slot."""
    query = _POINTS.where(among(decisions.c.participant, keys))
    if after:
        query = query.where(decisions.c.date > after)
    if through:
        query = query.where(decisions.c.date <= through)
    return list(map(Point._make, connection.execute(query)))
