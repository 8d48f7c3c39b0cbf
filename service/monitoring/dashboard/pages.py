"""The pages that only read."""

import io
import math
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from flask import abort, render_template, request, send_file
from flask.typing import ResponseReturnValue
from sqlalchemy import Connection, Row, select

from service.api.access import current_trial
from service.monitoring import charts, words
from service.monitoring.as_of import DAMAGE
from service.monitoring.checks import CHECKS
from service.monitoring.course import read_course, read_events
from service.monitoring.dashboard.login import current_staff
from service.monitoring.decision import read_account
from service.monitoring.health import STATES, Health, Standing
from service.monitoring.report import read_report
from service.monitoring.tallies import WEEK, Tally, read_last_weeks, read_period
from service.storage.schema import participants
from service.trial.calendar import EARLIEST, LATEST, ONE_DAY
lazy from service.monitoring import exports  # Arrow is slow to import, and a server seldom needs it

PAGE_SIZE, MOST_URGENT = 50, 8
TREND = timedelta(days=27)
_CHECKS = {check.name: check for check in CHECKS}


def overview() -> str:
    trial = current_trial()
    with trial.database.reading() as connection:
        health = _health(connection)
        troubled, study = health.ranked(troubled=True), health.as_of.study
        week, trend = (read_period(connection, health, health.as_of.date - length) for length in (WEEK, TREND))
        return render_template(
            "overview.html",
            health=health,
            troubled=len(troubled),
            people=_people(connection, health, troubled[:MOST_URGENT]),
            week=week,
            plan=None if study.arms or len(study.names) > 1 else charts.planned_per_day(study),
            trend=trend,
            charts=list(charts.trend_charts(trial, trend, health)) if trend.dates else [],
        )


def listing() -> str:
    check, state = _choice("check", [*_CHECKS, "any"]), _choice("state", STATES)
    search = request.args.get("search", "").strip()[:64]
    with current_trial().database.reading() as connection:
        health = _health(connection)
        keys = health.ranked(None if check == "any" else check, state, troubled=bool(check))
        if search:
            alike = select(participants.c.key).where(participants.c.id.icontains(search, autoescape=True))
            matching = set(connection.scalars(alike) if search.isprintable() else ())
            keys = [key for key in keys if key in matching]
        pages = max(math.ceil(len(keys) / PAGE_SIZE), 1)
        page = min(max(request.args.get("page", 1, type=int), 1), pages)
        people = _people(connection, health, keys[(page - 1) * PAGE_SIZE :][:PAGE_SIZE])
    return render_template(
        "listing.html",
        health=health,
        people=people,
        count=len(keys),
        page=page,
        pages=pages,
        chosen=_CHECKS.get(check or ""),
        filters={"check": check, "state": state, "search": search or None},
    )


def participant(id: str) -> str:
    trial, blinded = current_trial(), current_staff().blinded
    with trial.database.reading() as connection:
        try:
            details = find_row(connection, id)
            health = _health(connection, only=details.key)
            [(standing, week, _)], version = _people(connection, health, [details.key]), health.as_of.version
            last = min(standing.today, standing.calendar.last)
            last = max(last, details.decided_date or last)
            through = min(max(request.args.get("through", last, type=date.fromisoformat), EARLIEST), LATEST)
            course = read_course(connection, version, details.key, details.start_date, through)
            drawers = [
                charts.CourseCharts(trial, version.study.focus(name), details.arm, course, blinded)
                for name in version.study.names
            ]
            wide, narrow = ([c for one in drawers for c in one.draw(width)] for width in (charts.WIDE, charts.NARROW))
            return render_template(
                "participant.html",
                health=health,
                standing=standing,
                state=words.state_in_words(standing.calendar, standing.today),
                bookings=words.booked(standing.calendar, standing.today),
                details=details,
                week=week,
                course=course,
                earlier=course.listed_from - ONE_DAY if course.listed_from > details.start_date else None,
                later=min(through + (through - course.listed_from) + ONE_DAY, last) if through < last else None,
                charts=list(zip(wide, narrow, strict=True)),
                effects=[] if blinded else list(charts.effect_charts(version, details.arm, course)),
                events=read_events(connection, details.key),
            )
        except DAMAGE:
            abort(500, _damaged(id))


def decision(id: str, when: str, slot: int) -> str:
    trial, blinded = current_trial(), current_staff().blinded
    study = trial.current().study
    component = study.names.index(_choice("component", study.names) or study.names[0])
    try:
        day = min(max(date.fromisoformat(when), EARLIEST), LATEST)
    except ValueError:
        abort(404, "There is no such date; expected one written YYYY-MM-DD.")
    with trial.database.reading() as connection:
        try:
            details = find_row(connection, id)
            if (account := read_account(trial, connection, details, day, component, slot)) is None:
                abort(404, f"Nothing is logged for {id} on {day} at slot {slot}.")
            hides_sends = blinded and bool(study.arms)
            return render_template(
                "decision.html",
                details=details,
                account=account,
                sentences=account.sentences(blinded, hides_sends),
                hides_sends=hides_sends,
                term_label=charts.term_label,
            )
        except DAMAGE:
            abort(500, _damaged(id))


def report() -> str:
    with current_trial().database.reading() as connection:
        health = _health(connection)
        return render_template(
            "report.html", health=health, report=read_report(connection, health, "all" in request.args)
        )


def download(table: str, kind: str) -> ResponseReturnValue:
    with TemporaryDirectory() as folder, current_trial().database.reading() as connection:
        path = Path(folder, f"{table}.{kind}")
        if table == "participants":
            exports.export_participants(connection, _health(connection), path, current_staff().blinded)
        else:
            exports.export_changes(connection, path)
        return send_file(io.BytesIO(path.read_bytes()), as_attachment=True, download_name=path.name)


def find_row(connection: Connection, id: str) -> Row[Any]:
    query = select(participants).where(participants.c.id == id)
    return (id.isprintable() and connection.execute(query).first()) or abort(404, f"Participant {id} is not enrolled.")


def _health(connection: Connection, only: int | None = None) -> Health:
    return Health(current_trial(), connection, blinded=current_staff().blinded, only=only)


def _people(connection: Connection, health: Health, keys: Sequence[int]) -> list[tuple[Standing, Tally, str]]:
    """Each one's health, last seven days and state."""
    standings = health.standings(keys)
    weeks = read_last_weeks(connection, {one.key: one.today for one in standings})
    return [(one, weeks[one.key], words.state_in_brief(one.calendar, one.today)) for one in standings]


def _damaged(id: str) -> str:
    return f"A stored row of participant {id} is damaged. Whoever runs the service can find it with: stepcue audit"


def _choice(name: str, choices: Sequence[str]) -> str | None:
    if (value := request.args.get(name) or None) and value not in choices:
        abort(404, f"There is no such {name}; expected one of {', '.join(choices)}.")
    return value
