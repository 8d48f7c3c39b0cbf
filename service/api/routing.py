"""What happens around every view: the token, the path, the rate limit and the body are checked, in that order."""

import hmac
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal
from urllib.parse import parse_qsl
from wsgiref.types import WSGIEnvironment

from flask import Response
from gunicorn.http.errors import ParseException
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import RequestEntityTooLarge, RequestTimeout, TooManyRequests, Unauthorized

from service.api.access import Scope, Service
from service.api.models import Model, ParticipantPath, PointPath, StudyModel, model_for
from service.trial.decisions import stored_decisions
from service.trial.participants import Participant, find_participant, hash_token, not_enrolled, token_owner
from service.trial.refusals import Forbidden, Refusal
from service.trial.trial import StudyVersion

MAX_BODY_BYTES = 1 << 20
Reply = tuple[int, Any]  # a status, and what to send as JSON


@dataclass(frozen=True)
class Route:
    """`access` is `own` for the admin or the participant in the path, and `token` for the admin or any participant."""

    method: str
    rule: str
    view: Callable[["Call"], Reply | Response]
    access: Literal["open", "token", "own", "admin"]
    replies: dict[int, StudyModel | None]
    body: StudyModel | None = None
    query: type[Model] | None = None
    scope: Scope | None = None  # a named token with this scope may call it too, for any participant
    frequent: bool = False  # if so, it is answered ahead of Flask's dispatch: see `endpoints.Shortcut`
    repeats_decisions: bool = False  # if so, a retry of a stored one is exempt from the rate limit

    @cached_property
    def path(self) -> type[Model] | None:
        return PointPath if "<slot>" in self.rule else ParticipantPath if "<id>" in self.rule else None


class Routes(list[Route]):
    """The routes of one module. Calling it makes a decorator, whose arguments are those of `Route`."""

    def __call__(self, method: str, rule: str, **details: Any) -> Callable[[Any], None]:
        return lambda view: self.append(Route(method, rule, view, **details))


class Call:
    """A request that has passed its route's checks."""

    participant: Participant  # the one in the path, where access is `own`

    def __init__(self, service: Service, route: Route, environ: WSGIEnvironment, arguments: dict[str, str]) -> None:
        self.service, self.trial = service, service.trial
        self.caller: str | None = None  # the id of the participant whose token it bears
        token = self.token = "" if route.access == "open" else _bearer_token(environ)
        self.path: Any = (model := route.path) and model.model_validate(arguments)
        if route.access != "open":
            self._authorize(route, token)
        if self.caller and (wait := service.rate_limit.wait(self.caller)) and not self._is_retry(route):
            raise TooManyRequests("this participant's token has made too many requests", retry_after=math.ceil(wait))
        self.query: Any = route.query and route.query.model_validate(dict(parse_qsl(environ.get("QUERY_STRING", ""))))
        if route.body is not None:
            body = model_for(route.body, self._version(route))
            self.body: Any = body.model_validate_json(_read_body(environ) or b"{}")

    @property
    def who(self) -> str:
        """The caller as the log of events names them."""
        return "phone" if self.caller else "admin"

    def _authorize(self, route: Route, token: str) -> None:
        found = find_participant(self.trial, self.path.id) if route.access == "own" else None
        if found and hmac.compare_digest(found.token_hash, hash_token(token)):
            self.caller = found.id
        elif not self.service.is_admin(token):
            if (owner := token_owner(self.trial, token)) is None:
                raise _unauthorized("the token is not valid")
            if route.access != "token":
                raise Forbidden(
                    "this needs the admin token" if route.access == "admin" else "the token is another participant's"
                )
            self.caller = owner
        if route.access == "own":
            if found is None:
                raise not_enrolled(self.path.id)
            self.participant = found

    def _is_retry(self, route: Route) -> bool:
        path = self.path
        return route.repeats_decisions and bool(stored_decisions(self.trial, self.participant, path.date, path.slot))

    def _version(self, route: Route) -> StudyVersion:
        return self.trial.version(self.participant.study_version) if route.access == "own" else self.trial.current()


def _bearer_token(environ: WSGIEnvironment) -> str:
    scheme, _, token = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer" or not (token := token.strip()):
        raise _unauthorized("expected the header Authorization: Bearer TOKEN")
    return str(token)


def _unauthorized(detail: str) -> Unauthorized:
    return Unauthorized(detail, www_authenticate=WWWAuthenticate("bearer"))


def _read_body(environ: WSGIEnvironment) -> bytes:
    stated = int(environ.get("CONTENT_LENGTH") or 0)
    if stated <= MAX_BODY_BYTES:
        try:
            body: bytes = environ["wsgi.input"].read(stated or MAX_BODY_BYTES + 1)  # it ends where the body does
        except TimeoutError:
            raise RequestTimeout("the body stopped coming") from None
        except (OSError, ParseException):
            raise Refusal("the body was cut short, or its chunks are malformed") from None
        if len(body) <= MAX_BODY_BYTES:
            return body
    raise RequestEntityTooLarge(f"the body is too large; expected at most {MAX_BODY_BYTES} bytes")
