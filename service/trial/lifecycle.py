"""A participant's life in the trial, from enrolment to erasure. Each step is logged, and doing it twice is harmless."""

import hmac
import secrets
from collections.abc import Callable
from datetime import date
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Row, exc, select

from service.storage.schema import events, participants
from service.trial.calendar import EARLIEST, ONE_DAY, Calendar, local_time
from service.trial.participants import hash_token, not_enrolled
from service.trial.population import give_starting_posterior
from service.trial.refusals import Conflict, Invalid
from service.trial.trial import Trial

Changes = dict[str, Any]


def enrol(
    trial: Trial, admin_token: str, id: str, timezone: str, start_date: date, end_date: date | None = None
) -> tuple[str | None, bool]:
    """Returns the participant's token, and whether they are new.

    A token derives from the admin token, so that a repeat can give it again although the database holds only its hash.
    It is None in a repeat under another admin token.
    """
    if end_date and end_date < start_date:
        raise Invalid(f"{end_date} is before the start, {start_date}", "end_date")
    details = {"timezone": timezone, "start_date": start_date, "end_date": end_date}
    if (known := _stored(trial, id)) is None:
        token, credentials = _new_token(trial, admin_token)
        version, now = trial.current(), trial.clock()
        row = {"id": id, **details, **credentials, "enrolled_at": now, "revision": 1, "sends": b""}
        try:
            with trial.database.writing() as connection:
                key = connection.execute(participants.insert().returning(participants.c.key), row).scalar_one()
                connection.execute(events.insert(), _event(trial, key, 1, "enrolment", details))
                if version.study.policy.pooling:
                    give_starting_posterior(connection, version, key, start_date, now)
            return token, True
        except exc.IntegrityError:
            if (known := _stored(trial, id)) is None:  # otherwise a copy of this request came first
                raise
    for field, value in details.items():
        if (stored := getattr(known, field)) != value:
            raise Conflict(f"participant {id} is enrolled with {stored or 'none'}, not {value or 'none'}", field)
    token = _derive_token(trial, admin_token, known.token_salt)
    return token if hash_token(token) == known.token_hash else None, False


def pause(trial: Trial, id: str, when: date | None = None) -> None:
    """Pause from a date, by default today; but from no date that has been decided or learned."""

    def change(row: Row[Any]) -> Changes:
        pauses = Calendar.of(row).pauses
        if pauses and pauses[-1][1] is None:
            return {}
        first = max(_first_open_date(trial, row, when), row.start_date, *(back for _, back in pauses if back))
        return {"pauses": to_json([*pauses, (first, None)]).decode()}

    _change(trial, id, "pause", change)


def resume(trial: Trial, id: str, when: date | None = None) -> None:
    """End the pause, so that a date, by default today, is a study day again. A pause yet to start is called off."""

    def change(row: Row[Any]) -> Changes:
        pauses = Calendar.of(row).pauses
        if not pauses or pauses[-1][1] is not None:
            return {}
        (first, _), back = pauses.pop(), _first_open_date(trial, row, when)
        return {"pauses": to_json([*pauses, (first, back)] if back > first else pauses).decode()}

    _change(trial, id, "resumption", change)


def move(trial: Trial, id: str, timezone: str) -> None:
    """Change the time zone, which says what date it is for the participant and when their night's update is due."""
    _change(trial, id, "timezone", lambda row: {} if row.timezone == timezone else {"timezone": timezone})


def withdraw(trial: Trial, id: str) -> None:
    """Decide nothing more, from this moment and for good. The log is kept."""

    def change(row: Row[Any]) -> Changes:
        today = local_time(row.timezone, trial.clock()).date()
        return {} if row.withdrawal_date else {"withdrawal_date": max(today, row.decided_date or today)}

    _change(trial, id, "withdrawal", change)


def replace_token(trial: Trial, admin_token: str, id: str) -> str:
    """Make a new token. The old one stops working at once."""
    token, credentials = _new_token(trial, admin_token)
    _change(trial, id, "token", lambda row: credentials)
    return token


def erase(trial: Trial, id: str) -> None:
    """Delete the participant and every row about them."""
    with trial.database.writing() as connection:
        if not connection.execute(participants.delete().where(participants.c.id == id)).rowcount:
            raise not_enrolled(id)
    trial.database.scrub()


def _stored(trial: Trial, id: str) -> Row[Any] | None:
    with trial.database.reading() as connection:
        return connection.execute(select(participants).where(participants.c.id == id)).first()


def _change(trial: Trial, id: str, kind: str, change: Callable[[Row[Any]], Changes]) -> None:
    with trial.database.writing() as connection:
        row = connection.execute(select(participants).where(participants.c.id == id).with_for_update()).first()
        if row is None:
            raise not_enrolled(id)
        if changes := change(row):
            revision = row.revision + 1
            connection.execute(
                participants.update().where(participants.c.key == row.key), {**changes, "revision": revision}
            )
            connection.execute(
                events.insert(), _event(trial, row.key, revision, kind, {} if kind == "token" else changes)
            )


def _event(trial: Trial, key: int, revision: int, kind: str, details: Changes) -> dict[str, Any]:
    text = to_json(details).decode()
    return {"participant": key, "revision": revision, "kind": kind, "details": text, "created_at": trial.clock()}


def _first_open_date(trial: Trial, row: Row[Any], wanted: date | None) -> date:
    """The first date from `wanted` whose day number may still change."""
    today = local_time(row.timezone, trial.clock()).date()
    settled = max(row.decided_date or EARLIEST, row.learned_date or EARLIEST)
    return max(wanted or today, settled + ONE_DAY, EARLIEST if trial.rehearsal else today)


def _new_token(trial: Trial, admin_token: str) -> tuple[str, Changes]:
    salt = secrets.token_bytes(16)
    token = _derive_token(trial, admin_token, salt)
    return token, {"token_salt": salt, "token_hash": hash_token(token)}


def _derive_token(trial: Trial, admin_token: str, salt: bytes) -> str:
    return hmac.digest(trial.secret + admin_token.encode(), b"token/" + salt, "sha256")[:24].hex()
