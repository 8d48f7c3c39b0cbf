"""The OpenAPI document of the study in force, and a page to read and try it that needs nothing from other hosts."""

from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from importlib import metadata, util
from pathlib import Path
from typing import Any

from flask import Blueprint
lazy from flask_openapi3.models.info import Info  # slow to import, and only needed here
lazy from flask_openapi3.models.tag import Tag
lazy from flask_openapi3.openapi import OpenAPI

from service.api.access import current_trial
from service.api.examples import Examples, today
from service.api.models import Problem, model_for
from service.api.routing import Route
from service.trial.trial import StudyVersion, Trial

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Stepcue API</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="docs/css/swagger-ui.css">
<div id="api"></div>
<script src="docs/js/swagger-ui-bundle.js"></script>
<script>SwaggerUIBundle({url: "openapi.json", dom_id: "#api", validatorUrl: null})</script>
</html>
"""
_PROBLEM = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
# The page's sections, in the order of use. A route is in that of its module, unless only staff would call it.
_SECTIONS = {
    "participants": "Enrol somebody first",
    "decisions": "What the app sends",
    "staff": "The rest of a participant's life",
    "operations": "The trial and the service as a whole",
    "erasure": "It cannot be undone",
}


def documentation(routes: Sequence[Route]) -> Blueprint:
    swagger: Any = util.find_spec("flask_openapi3_swagger")
    assets = Path(swagger.origin).parent / "templates" / "swagger"
    blueprint = Blueprint("documentation", __name__, static_folder=assets, static_url_path="/docs")

    @lru_cache(maxsize=1)
    def document(version: StudyVersion, day: date) -> dict[str, Any]:  # the examples change with the day
        return _document(routes, current_trial(), version)

    blueprint.add_url_rule(
        "/openapi.json", "openapi", lambda: document(current_trial().current(), today(current_trial()))
    )
    blueprint.add_url_rule("/docs", "page", lambda: PAGE)
    return blueprint


def _document(routes: Sequence[Route], trial: Trial, version: StudyVersion) -> dict[str, Any]:
    about = "Decides whether to send each trial participant a suggestion, and learns from the outcomes every night."
    api = OpenAPI(
        __name__,
        info=Info(title="Stepcue", version=metadata.version("stepcue"), description=about),
        security_schemes={"token": {"type": "http", "scheme": "bearer"}},
        validation_error_model=Problem,
        doc_ui=False,
    )
    examples = Examples(trial, version)
    routes = sorted(routes, key=lambda route: list(_SECTIONS).index(_section(route)))
    for route in routes:
        for component, rule, operation_id in _forms(route, version):

            def signature() -> None: ...

            models = {"path": route.path, "query": route.query, "body": route.body}
            signature.__annotations__ = {
                part: model_for(model, version, component) for part, model in models.items() if model
            }
            summary, _, description = " ".join((route.view.__doc__ or "").replace("\n\n", "|").split()).partition("|")
            responses: dict[Any, Any] = {
                status: {"content": _PROBLEM} if status >= 400 else model and model_for(model, version, component)
                for status, model in (dict.fromkeys(_refusals(route)) | route.replies).items()
            }
            getattr(api, route.method.lower())(
                rule,
                endpoint=operation_id,
                operation_id=operation_id,
                tags=[Tag(name=_section(route), description=_SECTIONS[_section(route)])],
                summary=summary,
                description=description.strip() + _tokens(route),
                security=None if route.access == "open" else [{"token": []}],
                responses=responses,
            )(signature)

    document: dict[str, Any] = api.api_doc
    for route in routes:
        for component, rule, _ in _forms(route, version):
            methods = document["paths"][rule.replace("<", "{").replace(">", "}")]
            operation = methods[route.method.lower()] = methods.pop(route.method.lower())  # into the order of use
            _illustrate(operation, route, examples, component, version)
    _mark_doubles(document)
    return document


def _section(route: Route) -> str:
    module = route.view.__module__.rpartition(".")[2]
    if module == "participants" and route.access == "admin" and not route.scope:
        return "erasure" if route.method == "DELETE" else "staff"
    return "decisions" if module == "batches" else module


def _forms(route: Route, version: StudyVersion) -> list[tuple[int, str, str]]:
    """The component, rule and operation id of a route. Components differ in their types, so each is listed by name."""
    names = version.study.names if route.per_component else []
    view = route.view.__name__
    named = [(index, route.rules[1].replace("<component>", name), f"{view}_{name}") for index, name in enumerate(names)]
    return named if len(named) > 1 else [(0, route.rule, view)]


def _tokens(route: Route) -> str:
    named = f"a named token with the scope {route.scope}"
    if route.access == "admin":
        return f" Needs the admin token, or {named}." if route.scope else " Needs the admin token."
    return f" A backend may use {named}." if route.scope else ""


def _illustrate(
    operation: dict[str, Any], route: Route, examples: Examples, component: int, version: StudyVersion
) -> None:
    path = examples.path(route.view.__name__, component)
    for parameter in operation.get("parameters", []):
        if parameter["in"] == "path":
            parameter["example"] = path[parameter["name"]]
        if parameter["name"] == "slot":
            parameter["schema"]["maximum"] = version.slots[component]
    if route.body:
        fields = model_for(route.body, version, component).model_fields.values()
        operation["requestBody"]["required"] = any(field.is_required() for field in fields)
        operation["requestBody"]["content"]["application/json"]["example"] = examples.body(
            route.view.__name__, component
        )


def _mark_doubles(part: Any) -> None:
    """Of a `number` with no format, generators make a decimal type, which Kotlin's clients send as a string."""
    if isinstance(part, dict) and part.get("type") == "number":
        part["format"] = "double"
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        _mark_doubles(inner)


def _refusals(route: Route) -> list[int]:
    return [
        *([400, 413] if route.body else []),
        *([] if route.access == "open" else [401, 403, 410, 429]),
        *([404] if route.path else []),
        422,
        503,
    ]
