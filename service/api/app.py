"""The Flask app."""

import re
from collections.abc import Iterable, Sequence
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, request
from flask_cors import CORS

from service.api import batches, decisions, operations, participants
from service.api.access import RateLimit, Service
from service.api.documentation import documentation
from service.api.endpoints import Endpoint, Shortcut
from service.api.problems import problem_response
from service.api.routing import MAX_BODY_BYTES
from service.api.telemetry import Observed
from service.monitoring import dashboard
from service.storage.waiting import REQUEST_SECONDS, waiting_up_to
from service.trial.trial import Trial

ROUTES = [*decisions.route, *batches.route, *participants.route, *operations.route]


def create_app(trial: Trial, admin_token: str, rate_limit: int = 600, origins: Sequence[str] = ()) -> Flask:
    """`rate_limit` is the requests a minute that each participant's token may make.

    Web pages from `origins` may call the API.
    """
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    app.url_map.merge_slashes = False
    app.json.sort_keys = False  # type: ignore[attr-defined]
    service = app.extensions["stepcue"] = Service(trial, admin_token, RateLimit(rate_limit))
    endpoints = [Endpoint(service, route) for route in ROUTES]
    for endpoint in endpoints:
        view = endpoint.at
        for rule in endpoint.route.rules:
            app.add_url_rule(rule, endpoint.route.view.__name__, view, methods=[endpoint.route.method])
    app.register_blueprint(documentation(ROUTES))
    app.register_blueprint(dashboard.blueprint)
    app.register_error_handler(Exception, lambda error: problem_response(error, request.environ))
    if origins:
        exactly = [re.compile(rf"{re.escape(origin)}\Z") for origin in origins]
        told = ["Retry-After", "X-Request-Id"]
        CORS(app, resources="/v1/.*", origins=exactly, expose_headers=told, max_age=7200, always_send=False)
    # Flask adds the headers that browsers need, so with `origins` no request goes round it.
    dispatch = app.wsgi_app if origins else Shortcut(app.wsgi_app, endpoints)
    app.wsgi_app = Observed(_impatient(dispatch))  # type: ignore[method-assign]
    return app


def _impatient(app: WSGIApplication) -> WSGIApplication:
    """No request waits long for the database."""

    def answer(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        with waiting_up_to(REQUEST_SECONDS):
            return app(environ, respond)

    return answer
