"""Every error as an RFC 9457 problem document."""

import logging
from http import HTTPStatus
from typing import Any
from wsgiref.types import WSGIEnvironment

from flask import Response
from pydantic import ValidationError
from pydantic_core import to_json
from werkzeug.exceptions import HTTPException

from service.storage.database import DatabaseUnavailable
from service.trial.refusals import Invalid, Refusal

RETRY_SECONDS = 2
MAX_FAULTS = 10
log = logging.getLogger("stepcue")


def invalid(error: ValidationError) -> Refusal:
    """A refusal that names each field at fault."""
    problems = error.errors(include_url=False, include_input=False)[:MAX_FAULTS]
    if problems[0]["type"] == "json_invalid":
        cause = problems[0]["ctx"]["error"].replace("recursion limit exceeded", "it is nested too deeply")
        return Refusal(f"the body is not valid JSON: {cause}")
    wording = {"extra_forbidden": "unknown field", "model_type": "expected a JSON object"}
    faults = [
        {
            "field": ".".join(map(str, problem["loc"]))[:100] or "body",
            "detail": wording.get(problem["type"]) or problem["msg"].removeprefix("Value error, "),
        }
        for problem in problems
    ]
    refusal = Invalid("; ".join("{field}: {detail}".format_map(fault) for fault in faults))
    refusal.faults = faults
    return refusal


def describe(refusal: Refusal) -> dict[str, Any]:
    return {"status": refusal.status, "detail": str(refusal), **({"errors": refusal.faults} if refusal.faults else {})}


def problem_response(error: Exception, environ: WSGIEnvironment) -> Response:
    facts, headers = {"request_id": environ["stepcue.request_id"]}, {}
    if isinstance(error, Refusal):
        problem = describe(error)
    elif isinstance(error, HTTPException):
        problem = {"status": error.code, "detail": error.description}
        headers = {name: value for name, value in error.get_headers() if name != "Content-Type"}
    elif isinstance(error, DatabaseUnavailable):
        log.error("database unavailable", extra={"facts": facts | {"cause": str(error)}})
        problem = {"status": 503, "detail": "the database is unavailable; send the same request again"}
        headers = {"Retry-After": str(RETRY_SECONDS)}
    else:
        log.error("request failed", exc_info=error, extra={"facts": facts})
        problem = {"status": 500, "detail": f"the service failed; its log has request {facts['request_id']}"}
    document = {"type": "about:blank", "title": HTTPStatus(problem["status"]).phrase, **problem}
    return Response(to_json(document) + b"\n", problem["status"], headers, content_type="application/problem+json")
