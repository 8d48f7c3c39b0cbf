"""A participant's life in the trial, from enrolment to erasure. Each step is logged, and doing it twice is harmless."""

import hmac
import json
import secrets
from collections.abc import Callable
from datetime import date
from typing import Any

from sqlalchemy import Connection, Row, exc, select

from policy import Study
from service.storage.schema import participants, retired_tokens, trials
from service.trial.arms import drawn_arm, take_place
from service.trial.calendar import (
    EARLIEST,
    ONE_DAY,
    Calendar,
    Span,
    common,
    format_spans,
    including,
    local_time,
    without,
)
from service.trial.events import By, Changes, change, latest_event, log_event
from service.trial.participants import hash_token, not_enrolled
from service.trial.population import give_starting_posterior
from service.trial.refusals import Conflict, Invalid, NotFound
from service.trial.trial import Trial

__all__ = [
    "By",
    "add_note",
    "cancel_pause",
    "correct_dates",
    "enrol",
    "erase",
    "move",
    "pause",
    "replace_token",
    "resume",
    "withdraw",
]

FURTHEST_START_DAYS = 730  # from today; a start further off than this is a slip in the year


def enrol(
    trial: Trial,
    by: By,
    admin_token: str,
    id: str,
    timezone: str,
    start_date: date,
    end_date: date | None = None,
    arm: str | None = None,
    stratum: str | None = None,
    own_only: bool = False,
) -> tuple[str | None, bool]:
    """Returns the participant's token, and whether they are new. Unless it is given, the arm is drawn in the stratum.

    A token derives from the admin token, so that a repeat can give it again although the database holds only its hash.
    It is None in a repeat under another admin token. With `own_only`, somebody else's enrolment cannot be repeated,
    since whether a repeat matches would tell its details and its arm.
    """
    details = {"timezone": timezone, "start_date": start_date, "end_date": end_date}
    version = trial.current()
    _check_arm(version.study, arm, stratum)
    if (known := _stored(trial, id)) is None:
        _check_start(trial, timezone, start_date)
        _check_end(start_date, end_date, "end_date")
        token, credentials = _new_token(trial, admin_token)
        now = trial.clock()
        row: Changes = {
            "id": id,
            **details,
            **credentials,
            "enrolled_at": now,
            "revision": 1,
            "arm": arm,
            "stratum": stratum,
        }
        try:
            with trial.database.writing() as connection:
                if version.study.arms and arm is None:
                    place = take_place(connection, stratum)
                    row |= {"arm": drawn_arm(trial.secret, version.study, stratum, place), "arm_place": place}
                key = connection.execute(participants.insert().returning(participants.c.key), row).scalar_one()
                log_event(trial, connection, by, key, 1, "enrolment", details)
                give_starting_posterior(connection, version, key, start_date, now, row["arm"])
            return token, True
        except exc.IntegrityError:
            if (known := _stored(trial, id)) is None:  # otherwise a copy of this request came first
                raise
    with trial.database.reading() as connection:
        event = latest_event(connection, known.key, "enrolment")
    if own_only and not (event and event.actor == by.who):
        raise Conflict(f"participant {id} was enrolled by another caller", "id")
    _check_repeat(known, json.loads(event.details) if event else {}, details | {"stratum": stratum})
    if arm not in (None, known.arm):
        raise Conflict(f"participant {id} is enrolled in another arm", "arm")
    return _token_of(trial, admin_token, known), False


def pause(trial: Trial, by: By, id: str, when: date | None = None, until: date | None = None) -> None:
    """Send nothing from a date, by default at once, up to the first date back if there is one.

    This takes the place of whatever was booked from that date on, and of a booked pause that has no end.
    """

    def revise(row: Row[Any], pauses: list[Span]) -> list[Span]:
        start = _effective_date(trial, row, when)
        if until and until <= start:
            raise Invalid(f"expected a date after the pause starts, on {start}", "until")
        kept = [pause for pause in pauses if pause.stop or pause.start <= _present(trial, row)]
        return including(without(kept, Span(start, None)), Span(start, until))

    _revise_pauses(trial, by, id, "pause", revise, date=when, until=until)


def resume(trial: Trial, by: By, id: str, when: date | None = None) -> None:
    """Make a date, by default today, the first one back, whether the return was booked for earlier or later.

    Pauses booked from that date on are called off.
    """

    def revise(row: Row[Any], pauses: list[Span]) -> list[Span]:
        back = _effective_date(trial, row, when)
        kept = without(pauses, Span(back, None))
        if kept and kept[-1].limit > _present(trial, row):
            kept[-1] = Span(kept[-1].start, back)
        return kept

    _revise_pauses(trial, by, id, "resumption", revise, date=when)


def cancel_pause(trial: Trial, by: By, id: str, start: date) -> None:
    """Call off the one pause that is booked to start on a date."""

    def revise(row: Row[Any], pauses: list[Span]) -> list[Span]:
        if start <= _present(trial, row) and any(pause.start == start for pause in pauses):
            raise Conflict(f"the pause from {start} has begun, so it cannot be cancelled; resume instead", "date")
        if any(pause.start < start < pause.limit for pause in pauses):
            raise NotFound(f"{start} is within a pause; expected the date on which a pause starts", "date")
        return [pause for pause in pauses if pause.start != start]

    _revise_pauses(trial, by, id, "cancellation", revise, date=start)


def correct_dates(trial: Trial, by: By, id: str, **dates: date | None) -> None:
    """Change `end_date`, which may be None, or `start_date` while nothing is decided. One that is not given stays."""

    def work_out(connection: Connection, row: Row[Any]) -> Changes | None:
        start, end = dates.get("start_date") or row.start_date, dates.get("end_date", row.end_date)
        _check_end(start, end, "end_date" if "end_date" in dates else "start_date")
        changes: Changes = {}
        if end != row.end_date:
            if end and row.decided_date and end < (last := min(row.decided_date, _present(trial, row))):
                raise Conflict(f"expected {last} or later, since there are decisions up to then", "end_date")
            changes["end_date"] = end
        if start != row.start_date:
            if row.decided_date:
                raise Conflict(f"it must stay {row.start_date}, since decisions count their days from it", "start_date")
            _check_start(trial, row.timezone, start)
            changes |= {"start_date": start, "start_revision": row.revision + 1, "uncounted": row.pauses}
            changes |= _relearn_from(row, EARLIEST) | {"learned_date": None, "learned_study_version": None}
        return changes or None

    change(trial, by, id, "dates", work_out)


def move(trial: Trial, by: By, id: str, timezone: str) -> None:
    """Change the time zone, which says what date it is for the participant and when their night's update is due.

    A move westward can turn the date back to before a pause that has begun, which then begins on that date.
    """

    def work_out(connection: Connection, row: Row[Any]) -> Changes | None:
        if row.timezone == timezone:
            return None
        calendar, before, today = Calendar.of(row), _today(trial, row.timezone), _today(trial, timezone)
        if trial.rehearsal or today >= before or calendar.refusal(before) != "paused":
            return {"timezone": timezone}
        return {"timezone": timezone} | _with_pauses(row, including(calendar.pauses, Span(today, before)))

    change(trial, by, id, "timezone", work_out)


def withdraw(trial: Trial, by: By, id: str) -> None:
    """Send nothing more, from this moment and for good. The log is kept."""

    def work_out(connection: Connection, row: Row[Any]) -> Changes | None:
        last = max(_today(trial, row.timezone), _present(trial, row))
        return None if row.withdrawal_date else {"withdrawal_date": last}

    change(trial, by, id, "withdrawal", work_out)


def replace_token(trial: Trial, by: By, admin_token: str, id: str) -> str | None:
    """Make a new token. The old one stops working at once.

    A repeat of the same `by.request` gives the token that it made, or None if that has been replaced in its turn.
    """
    token, credentials = _new_token(trial, admin_token)

    def work_out(connection: Connection, row: Row[Any]) -> Changes:
        connection.execute(retired_tokens.insert().values(token_hash=row.token_hash, owner=row.key))
        return credentials

    change(trial, by, id, "token", work_out)
    if not by.request:
        return token
    with trial.database.reading() as connection:
        row = connection.execute(select(participants).where(participants.c.id == id)).first()
        event = row and latest_event(connection, row.key, "token")
    return _token_of(trial, admin_token, row) if row and event and event.request == by.request else None


def add_note(trial: Trial, by: By, id: str) -> None:
    """Log `by.why`, and change nothing."""
    if not by.why.strip():
        raise Invalid("expected some text", "reason")
    change(trial, by, id, "note", lambda *_: {})


def erase(trial: Trial, id: str) -> None:
    """Delete the participant and every row about them.

    The hashes of their tokens stay, tied to nobody, so that their phone can be told to stop and forget.
    """
    with trial.database.writing() as connection:
        erased = participants.delete().where(participants.c.id == id).returning(participants.c.token_hash)
        if (token_hash := connection.scalar(erased)) is None:
            raise not_enrolled(id)
        connection.execute(retired_tokens.insert().values(token_hash=token_hash))
        connection.execute(trials.update().values(erasures=trials.c.erasures + 1))
    trial.database.scrub()


def _revise_pauses(
    trial: Trial, by: By, id: str, kind: str, revise: Callable[[Row[Any], list[Span]], list[Span]], **asked: Any
) -> None:
    def work_out(connection: Connection, row: Row[Any]) -> Changes | None:
        return None if row.withdrawal_date else _with_pauses(row, revise(row, Calendar.of(row).pauses)) or None

    change(trial, by, id, kind, work_out, **asked)


def _with_pauses(row: Row[Any], pauses: list[Span]) -> Changes:
    """What stores other pauses. Their dates leave the day count, except where that would change a day in the log."""
    if pauses == (old := Calendar.of(row)).pauses:
        return {}
    decided, learned = row.decided_date or EARLIEST, row.learned_date or EARLIEST
    unsettled = Span(max(decided, learned) + ONE_DAY, None)
    new = old._replace(pauses=pauses, uncounted=common(pauses, including(old.uncounted, unsettled)))
    if new.day(decided) != old.day(decided):
        raise Conflict(f"{decided} is decided already, so the paused dates before it cannot become study days")
    changes = {"pauses": format_spans(pauses), "uncounted": format_spans(new.uncounted)}
    return changes if new.last_day(learned) == old.last_day(learned) else changes | _relearn_from(row, decided)


def _relearn_from(row: Row[Any], when: date) -> Changes:
    return {"changed_date": min(row.changed_date or when, when), "changed_revision": row.revision + 1}


def _today(trial: Trial, timezone: str) -> date:
    return local_time(timezone, trial.clock()).date()


def _present(trial: Trial, row: Row[Any]) -> date:
    """What comes after this date is only booked. A rehearsal's dates may lie years off, so it goes by its decisions."""
    return (row.decided_date or EARLIEST) if trial.rehearsal else _today(trial, row.timezone)


def _effective_date(trial: Trial, row: Row[Any], wanted: date | None) -> date:
    """The date from which an instruction holds. The past cannot be changed."""
    return max(wanted, _present(trial, row)) if wanted else _today(trial, row.timezone)


def _check_arm(study: Study, arm: str | None, stratum: str | None) -> None:
    if not study.arms and (arm or stratum):
        raise Invalid("the study has no arms", "arm" if arm else "stratum")
    if arm is not None and arm not in study.arms:
        raise Invalid(f"expected one of {', '.join(study.arms)}", "arm")


def _check_start(trial: Trial, timezone: str, start: date) -> None:
    if not trial.rehearsal and abs((start - (today := _today(trial, timezone))).days) > FURTHEST_START_DAYS:
        raise Invalid(f"{start} is more than two years from today, which is {today}", "start_date")


def _check_end(start: date, end: date | None, field: str) -> None:
    if end and end < start:
        raise Invalid(f"the end, {end}, is before the start, {start}", field)


def _check_repeat(known: Row[Any], original: dict[str, Any], details: dict[str, Any]) -> None:
    """A repeat may give each detail as it was at enrolment, or as it is now."""
    for field, value in details.items():
        stored = getattr(known, field)
        if str(value) not in (str(stored), str(original.get(field, stored))):
            raise Conflict(f"participant {known.id} is enrolled with {stored or 'none'}, not {value or 'none'}", field)


def _stored(trial: Trial, id: str) -> Row[Any] | None:
    with trial.database.reading() as connection:
        return connection.execute(select(participants).where(participants.c.id == id)).first()


def _new_token(trial: Trial, admin_token: str) -> tuple[str, Changes]:
    salt = secrets.token_bytes(16)
    token = _derive_token(trial, admin_token, salt)
    return token, {"token_salt": salt, "token_hash": hash_token(token)}


def _token_of(trial: Trial, admin_token: str, row: Row[Any]) -> str | None:
    token = _derive_token(trial, admin_token, row.token_salt)
    return token if hash_token(token) == row.token_hash else None


def _derive_token(trial: Trial, admin_token: str, salt: bytes) -> str:
    return hmac.digest(trial.secret + admin_token.encode(), b"token/" + salt, "sha256")[:24].hex()
