"""Routes as WSGI applications."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Response
from pydantic import ValidationError
from pydantic_core import to_json

from service.api.access import Service
from service.api.problems import invalid, problem_response
from service.api.routing import Call, Reply, Route

_STATUS_LINES = {int(status): f"{status:d} {status.phrase}" for status in HTTPStatus}
_HEADERS = (("Content-Type", "application/json"), ("Cache-Control", "no-store"))


@dataclass(frozen=True)
class Endpoint:
    service: Service
    route: Route

    def at(self, **arguments: str) -> WSGIApplication:
        """The application that answers for these parts of the path. This is the view that Flask is given."""
        return partial(self._answer, arguments)

    def _answer(self, arguments: dict[str, str], environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        environ["stepcue.route"] = self.route.rule
        if isinstance(reply := self._reply(arguments, environ), Response):
            return reply(environ, respond)
        status, content = reply
        body = b"" if content is None else to_json(content) + b"\n"
        respond(_STATUS_LINES[status], [*_HEADERS, ("Content-Length", str(len(body)))])
        return [body]

    def _reply(self, arguments: dict[str, str], environ: WSGIEnvironment) -> Reply | Response:
        try:
            try:
                call = Call(self.service, self.route, environ, arguments)
            except ValidationError as error:
                raise invalid(error) from None
            return self.route.view(call)
        except Exception as error:
            return problem_response(error, environ)


class Shortcut:
    """Hands the frequent routes straight to their endpoints, and every other request to Flask.

    A decision needs none of Flask's contexts, sessions and general URL matching. Going round them gives about 1.3 times
    the decisions a second (the benchmark `service.shortcuts`).
    """

    def __init__(self, flask: WSGIApplication, endpoints: Sequence[Endpoint]) -> None:
        self.flask = flask
        self.frequent = [
            (endpoint.route.method, re.compile(re.sub(r"<(\w+)>", r"(?P<\1>[^/]+)", rule)), endpoint)
            for endpoint in endpoints
            if endpoint.route.frequent
            for rule in endpoint.route.rules
        ]

    def __call__(self, environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        for method, pattern, endpoint in self.frequent:
            if environ["REQUEST_METHOD"] == method and (found := pattern.fullmatch(environ["PATH_INFO"])):
                return endpoint.at(**found.groupdict())(environ, respond)
        return self.flask(environ, respond)
