"""The Flask app."""

from flask import Flask, request

from service.api import decisions, operations, participants
from service.api.access import RateLimit, Service
from service.api.documentation import documentation
from service.api.endpoints import Endpoint, Shortcut
from service.api.problems import problem_response
from service.api.routing import MAX_BODY_BYTES
from service.api.telemetry import Observed
from service.monitoring import dashboard
from service.trial.trial import Trial

ROUTES = [*decisions.route, *participants.route, *operations.route]


def create_app(trial: Trial, admin_token: str, rate_limit: int = 600) -> Flask:
    """`rate_limit` is the requests a minute that each participant's token may make."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    app.url_map.merge_slashes = False
    app.json.sort_keys = False  # type: ignore[attr-defined]
    service = app.extensions["stepcue"] = Service(trial, admin_token, RateLimit(rate_limit))
    endpoints = [Endpoint(service, route) for route in ROUTES]
    for endpoint in endpoints:
        app.add_url_rule(
            endpoint.route.rule, endpoint.route.view.__name__, endpoint.at, methods=[endpoint.route.method]
        )
    app.register_blueprint(documentation(ROUTES))
    app.register_blueprint(dashboard.blueprint)
    app.register_error_handler(Exception, lambda error: problem_response(error, request.environ))
    app.wsgi_app = Observed(Shortcut(app.wsgi_app, endpoints))  # type: ignore[method-assign]
    return app
