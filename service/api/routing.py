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

from service.api.access import Service
from service.api.models import Model, ParticipantPath, PointPath, StudyModel, model_for
from service.trial.participants import Participant, find_participant, hash_token, not_enrolled, token_owner
from service.trial.points import stored_decisions
from service.trial.refusals import Forbidden, Refusal
from service.trial.tokens import NamedToken, Scope, find_token
from service.trial.trial import StudyVersion

MAX_BODY_BYTES = 1 << 20
Reply = tuple[int, Any]  # a status, and what to send as JSON


@dataclass(frozen=True)
class Route:
    """`access` is `own` for the admin or the participant in the path, and `token` for the admin or any participant."""

    method: str
    rule: str
    view: Callable[[Call], Reply | Response]
    access: Literal["open", "token", "own", "admin"]
    replies: dict[int, StudyModel | None]
    body: StudyModel | None = None
    query: StudyModel | None = None
    scope: Scope | None = None  # a named token with this scope may call it too, for any participant
    per_component: bool = False  # if so, it concerns the first component, and has a second rule that names one
    frequent: bool = False  # if so, it is answered ahead of Flask's dispatch: see `endpoints.Shortcut`
    repeats_decisions: bool = False  # if so, a retry of a stored one is exempt from the rate limit

    @cached_property
    def rules(self) -> list[str]:
        return [self.rule, *[self.rule.replace("<id>", "<id>/components/<component>")] * self.per_component]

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
        self.service, self.trial, self._route = service, service.trial, route
        self._version: StudyVersion | None = None
        self.caller: str | None = None  # the id of the participant whose token it bears
        self.who = "admin"  # the caller, as the log of events names them
        token = self.token = "" if route.access == "open" else _bearer_token(environ)
        name = arguments.pop("component", None)
        self.path: Any = (model := route.path) and model.model_validate(arguments)
        if route.access != "open":
            self._authorize(route, token)
        self.component = 0 if name is None else self.version.index(name)  # its place in the study
        if self.caller and (wait := service.rate_limit.wait(self.caller)) and not self._is_retry(route):
            raise TooManyRequests("this participant's token has made too many requests", retry_after=math.ceil(wait))
        if route.query is not None:
            query = model_for(route.query, self.version, self.component)
            self.query: Any = query.model_validate(dict(parse_qsl(environ.get("QUERY_STRING", ""))))
        if route.body is not None:
            body = model_for(route.body, self.version, self.component)
            self.body: Any = body.model_validate_json(_read_body(environ) or b"{}")

    def _authorize(self, route: Route, token: str) -> None:
        found = find_participant(self.trial, self.path.id) if route.access == "own" else None
        if found and hmac.compare_digest(found.token_hash, hash_token(token)):
            self.caller, self.who = found.id, "phone"
        elif named := find_token(self.trial, token):
            _check_scope(named, route)
            self.who = named.name
        elif not self.service.is_admin(token):
            if (owner := token_owner(self.trial, token)) is None:
                raise _unauthorized("the token is not valid")
            if route.access != "token":
                raise Forbidden(
                    "this needs the admin token" if route.access == "admin" else "the token is another participant's"
                )
            self.caller, self.who = owner, "phone"
        if route.access == "own":
            if found is None:
                raise not_enrolled(self.path.id)
            self.participant = found

    def _is_retry(self, route: Route) -> bool:
        return route.repeats_decisions and bool(
            stored_decisions(self.trial, self.participant, self.path.date, self.path.slot, self.component)
        )

    @property
    def version(self) -> StudyVersion:
        """The study in force."""
        if self._version is None:
            own = self._route.access == "own"
            self._version = self.trial.version(self.participant.study_version) if own else self.trial.current()
        return self._version


def _check_scope(token: NamedToken, route: Route) -> None:
    if token.revoked_at is not None:
        raise _unauthorized("the token has been revoked")
    if route.scope not in token.scopes:
        raise Forbidden(f"this needs the admin token{f', or one with the scope {route.scope}' if route.scope else ''}")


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
        except OSError, ParseException:
            raise Refusal("the body was cut short, or its chunks are malformed") from None
        if len(body) <= MAX_BODY_BYTES:
            return body
    raise RequestEntityTooLarge(f"the body is too large; expected at most {MAX_BODY_BYTES} bytes")
