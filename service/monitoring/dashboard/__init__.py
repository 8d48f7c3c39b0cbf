"""The staff's pages. They run no script, and load nothing from other hosts."""

from flask import Blueprint, abort, redirect, render_template, url_for
from flask.blueprints import BlueprintSetupState
from flask.typing import ResponseReturnValue, RouteCallable
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from service.api.problems import RETRY_SECONDS
from service.monitoring.dashboard import actions, login, pages
from service.monitoring.words import FILTERS
from service.storage.database import DatabaseUnavailable

HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
# Every page takes a POST, since each asks for the password in its own place.
VIEWS: dict[str, RouteCallable] = {
    "": pages.overview,
    "/participants": pages.listing,
    "/participants/<id>": pages.participant,
    "/participants/<id>/decisions/<when>/<int:slot>": pages.decision,
    "/participants/<id>/<name>": actions.act,
    "/enrol": actions.enrol,
    "/report": pages.report,
    "/exports/<any(participants, changes):table>.<any(csv, xlsx):kind>": pages.download,
    "/account": login.account,
    "/logout": login.log_out,
}

blueprint = Blueprint(
    "dashboard", __name__, url_prefix="/dashboard", template_folder="../templates", static_folder="../static"
)
for rule, view in VIEWS.items():
    blueprint.add_url_rule(rule, view_func=view, methods=["GET", "POST"])
blueprint.before_request(login.require_login)


@blueprint.record_once
def _set_up(state: BlueprintSetupState) -> None:
    login.set_up(state.app)
    state.app.jinja_env.filters |= FILTERS
    state.app.add_url_rule("/", "home", _to_overview)


@blueprint.route("/", methods=["GET", "POST"])
def _to_overview() -> ResponseReturnValue:
    return redirect(url_for("dashboard.overview"))


@blueprint.route("/<path:rest>", methods=["GET", "POST"])
def _unknown(rest: str) -> ResponseReturnValue:
    abort(404, "There is no such page.")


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
