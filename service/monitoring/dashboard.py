"""The staff's pages. They only read, run no script, and load nothing from other hosts."""

import json
import math
from datetime import UTC, date, datetime
from typing import Any

from flask import Blueprint, abort, current_app, redirect, render_template, request, url_for
from flask.blueprints import BlueprintSetupState
from flask.typing import ResponseReturnValue
from sqlalchemy import select
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from service.api.access import current_trial
from service.api.problems import RETRY_SECONDS
from service.monitoring import charts
from service.monitoring.checks import CHECKS, planned_per_day
from service.monitoring.health import STATES, Health, read_standings, time_ago
from service.monitoring.history import read_course, read_trend
from service.monitoring.login import COOKIE, Logins
from service.monitoring.moment import DAMAGE, Moment
from service.settings import read_settings
from service.storage.database import DatabaseUnavailable
from service.storage.schema import participants
from service.trial.calendar import EARLIEST, LATEST, ONE_DAY

PAGE_SIZE, MOST_URGENT = 50, 8
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_CHECKS = {check.name: check for check in CHECKS}

blueprint = Blueprint(
    "dashboard", __name__, url_prefix="/dashboard", template_folder="templates", static_folder="static"
)
blueprint.add_app_template_filter(time_ago)
blueprint.add_app_template_filter(json.loads, "from_json")
blueprint.add_app_template_filter(lambda at: f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC", "utc")
blueprint.add_app_template_filter("{:,}".format, "thousands")


@blueprint.record_once
def _set_up_logins(state: BlueprintSetupState) -> None:
    password = read_settings().dashboard_password
    extensions = state.app.extensions
    extensions["logins"] = Logins(extensions["stepcue"], password.get_secret_value() if password else "")


@blueprint.before_request
def _require_login() -> ResponseReturnValue | None:
    """Any page asks for the password in its own place, so a link still leads there after the login."""
    logins: Logins = current_app.extensions["logins"]
    if request.endpoint in ("dashboard.static", "dashboard.log_out"):
        return None
    if request.method != "POST":
        return None if logins.is_logged_in(request) else render_template("login.html")
    if wait := math.ceil(logins.attempts.wait(request.remote_addr or "")):
        error = f"Too many attempts. Try again in {wait} s."
        return render_template("login.html", error=error), 429, {"Retry-After": str(wait)}
    if not logins.accepts(request.form.get("password", "")):
        return render_template("login.html", error="That is not the password."), 403
    response = redirect(request.script_root + request.full_path.removesuffix("?"), 303)
    logins.log_in(request, response, url_for(".overview"))
    return response


@blueprint.after_request
def _protect(response: Response) -> Response:
    response.headers.update(HEADERS)
    return response


@blueprint.errorhandler(DatabaseUnavailable)
def _database_is_down(error: DatabaseUnavailable) -> ResponseReturnValue:
    message = "The database is unavailable, so phones get no decisions. Tell whoever runs the service."
    return render_template("error.html", message=message), 503, {"Retry-After": str(RETRY_SECONDS)}


@blueprint.errorhandler(HTTPException)
def _refused(error: HTTPException) -> ResponseReturnValue:
    return render_template("error.html", message=error.description), error.code or 400


@blueprint.post("/logout")
def log_out() -> ResponseReturnValue:
    response = redirect(url_for(".overview"), 303)
    response.delete_cookie(COOKIE, path=url_for(".overview"))
    return response


@blueprint.route("/", methods=["GET", "POST"], endpoint="slashed")
@blueprint.route("", methods=["GET", "POST"])
def overview() -> str:
    trial = current_trial()
    version = trial.current()
    with trial.database.reading() as connection:
        health = Health(trial, connection)
        troubled = health.keys(troubled=True)
        urgent = health.standings(troubled[:MOST_URGENT])
        trend = read_trend(connection, version, sorted(health.keys()), health.moment.date)
    return render_template(
        "overview.html",
        moment=health.moment,
        health=health,
        troubled=len(troubled),
        standings=urgent,
        plan=planned_per_day(version.study),
        trend=trend,
        charts=charts.trend_charts(version.study, trend) if trend.days else [],
    )


@blueprint.route("/participants", methods=["GET", "POST"])
def listing() -> ResponseReturnValue:
    check, state = _choice("check", _CHECKS), _choice("state", STATES)
    search, trial = request.args.get("search", "").strip()[:64], current_trial()
    with trial.database.reading() as connection:
        health = Health(trial, connection)
        keys = health.keys(check, state)
        if search:
            alike = select(participants.c.key).where(participants.c.id.icontains(search, autoescape=True))
            matching = set(connection.scalars(alike) if search.isprintable() else ())
            keys = [key for key in keys if key in matching]
        pages = max(math.ceil(len(keys) / PAGE_SIZE), 1)
        page = min(max(request.args.get("page", 1, type=int), 1), pages)
        standings = health.standings(keys[(page - 1) * PAGE_SIZE :][:PAGE_SIZE])
    return render_template(
        "listing.html",
        moment=health.moment,
        health=health,
        standings=standings,
        count=len(keys),
        page=page,
        pages=pages,
        chosen=_CHECKS.get(check or ""),
        filters={"check": check, "state": state, "search": search or None},
    )


@blueprint.route("/participants/<id>", methods=["GET", "POST"])
def participant(id: str) -> str:
    trial = current_trial()
    version = trial.current()
    with trial.database.reading() as connection:
        key = connection.scalar(select(participants.c.key).where(participants.c.id == id)) if id.isprintable() else None
        if key is None:
            abort(404, f"Participant {id} is not enrolled.")
        moment = Moment(trial, connection)
        [standing] = read_standings(connection, moment, [key])
        try:
            details = connection.execute(select(participants).where(participants.c.key == key)).one()
            last = min(filter(None, [moment.date, details.end_date, details.withdrawal_date]))
            last = max(last, details.decided_date or last)
            through = min(max(request.args.get("through", last, type=date.fromisoformat), EARLIEST), LATEST)
            course = read_course(connection, version, key, details.start_date, through)
            drawn = charts.course_charts(version.study, course), list(charts.effect_charts(version.study, course))
        except DAMAGE:
            abort(500, f"A stored row of participant {id} is damaged. Run: stepcue audit --participants {id}")
    return render_template(
        "participant.html",
        moment=moment,
        standing=standing,
        details=details,
        course=course,
        earlier=course.first - ONE_DAY if course.first > details.start_date else None,
        latest=through >= last,
        charts=drawn[0],
        effects=drawn[1],
    )


def _choice(name: str, choices: Any) -> str | None:
    if (value := request.args.get(name) or None) and value not in choices:
        abort(404, f"There is no such {name}; expected one of {', '.join(choices)}.")
    return value
