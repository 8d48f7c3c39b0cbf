"""The Flask app."""

from flask import Flask

from service.api import decisions, operations, participants
from service.api.access import RateLimit, Service
from service.api.documentation import documentation
from service.api.problems import problem_response
from service.api.routing import MAX_BODY_BYTES, mount
from service.api.telemetry import Observed
from service.trial.trial import Trial

ROUTES = [*decisions.route, *participants.route, *operations.route]


def create_app(trial: Trial, admin_token: str, rate_limit: int = 600) -> Flask:
    """`rate_limit` is the requests a minute that each participant's token may make."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES + 1  # a body of unstated length is cut here, and then refused
    app.url_map.merge_slashes = False
    app.json.sort_keys = False  # type: ignore[attr-defined]
    service = app.extensions["stepcue"] = Service(trial, admin_token, RateLimit(rate_limit))
    for route in ROUTES:
        mount(app, service, route)
    app.register_blueprint(documentation(ROUTES))
    app.register_error_handler(Exception, problem_response)
    app.wsgi_app = Observed(app.wsgi_app)  # type: ignore[method-assign]
    return app
