"""Changing a participant's details. Each change is logged as an event that says who made it, when and why."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlalchemy import Connection, Row, select

from service.storage.schema import events, participants
from service.trial.cancellations import follow_calendar
from service.trial.participants import not_enrolled
from service.trial.refusals import Invalid
from service.trial.trial import Trial

MAX_REASON = 2000
Changes = dict[str, Any]  # new values for columns of `participants`
_SHOWN = ("timezone", "start_date", "end_date", "withdrawal_date", "pauses")


class By(NamedTuple):
    """Who makes a change, and why. A change that bears the same `request` as an earlier one is not made again."""

    who: str
    why: str = ""
    request: str | None = None


def change(
    trial: Trial,
    by: By,
    id: str,
    kind: str,
    work_out: Callable[[Connection, Row[Any]], Changes | None],
    **asked: Any,
) -> None:
    """Make the changes that `work_out` gives from the participant's locked row. With None, nothing is logged.

    The event's details are what was `asked`, and the new values of those columns that mean something to staff.
    """
    with trial.database.writing() as connection:
        row = connection.execute(select(participants).where(participants.c.id == id).with_for_update()).first()
        if row is None:
            raise not_enrolled(id)
        repeated = select(events.c.revision).where(events.c.participant == row.key, events.c.request == by.request)
        if (by.request and connection.scalar(repeated)) or (changes := work_out(connection, row)) is None:
            return
        revision, this = row.revision + 1, participants.update().where(participants.c.key == row.key)
        shown = {name: changes[name] for name in _SHOWN if name in changes}
        log_event(trial, connection, by, row.key, revision, kind, asked | shown)
        row = connection.execute(this.values(**changes, revision=revision).returning(participants)).one()
        if shown and (added := follow_calendar(trial, connection, row)):
            connection.execute(this.values(revision=revision + added))


def log_event(
    trial: Trial, connection: Connection, by: By, key: int, revision: int, kind: str, details: dict[str, Any]
) -> None:
    if len(by.why) > MAX_REASON or "\0" in by.why:
        raise Invalid(f"expected plain text of at most {MAX_REASON} characters", "reason")
    row = {"participant": key, "revision": revision, "kind": kind, "details": to_json(details).decode()}
    author = {"actor": by.who, "reason": by.why or None, "request": by.request}
    connection.execute(events.insert(), row | author | {"created_at": trial.clock()})


def latest_event(connection: Connection, key: int, *kinds: str) -> Row[Any] | None:
    query = select(events).where(events.c.participant == key, events.c.kind.in_(kinds))
    return connection.execute(query.order_by(events.c.revision.desc()).limit(1)).first()
