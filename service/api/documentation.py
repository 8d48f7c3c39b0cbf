"""The OpenAPI document of the study in force, and a page to read and try it that needs nothing from other hosts."""

from collections.abc import Sequence
from functools import lru_cache
from importlib import metadata, util
from pathlib import Path
from typing import Any

from flask import Blueprint

from service.api.access import current_trial
from service.api.models import Problem, model_for
from service.api.routing import Route
from service.trial.trial import StudyVersion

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


def documentation(routes: Sequence[Route]) -> Blueprint:
    swagger: Any = util.find_spec("flask_openapi3_swagger")
    assets = Path(swagger.origin).parent / "templates" / "swagger"
    blueprint = Blueprint("documentation", __name__, static_folder=assets, static_url_path="/docs")
    document = lru_cache(maxsize=1)(lambda version: _document(routes, version))
    blueprint.add_url_rule("/openapi.json", "openapi", lambda: document(current_trial().current()))
    blueprint.add_url_rule("/docs", "page", lambda: PAGE)
    return blueprint


def _document(routes: Sequence[Route], version: StudyVersion) -> dict[str, Any]:
    from flask_openapi3.models.info import Info  # slow to import, and only needed here
    from flask_openapi3.models.tag import Tag
    from flask_openapi3.openapi import OpenAPI

    about = "Decides whether to send each trial participant a suggestion, and learns from the outcomes every night."
    api = OpenAPI(
        __name__,
        info=Info(title="Stepcue", version=metadata.version("stepcue"), description=about),
        security_schemes={"token": {"type": "http", "scheme": "bearer"}},
        validation_error_model=Problem,
        doc_ui=False,
    )
    for route in routes:

        def signature() -> None: ...

        models = {"path": route.path, "query": route.query, "body": route.body and model_for(route.body, version)}
        signature.__annotations__ = {part: model for part, model in models.items() if model}
        summary, _, description = " ".join((route.view.__doc__ or "").replace("\n\n", "|").split()).partition("|")
        responses: dict[Any, Any] = {
            status: {"content": _PROBLEM} if status >= 400 else model and model_for(model, version)
            for status, model in (dict.fromkeys(_refusals(route)) | route.replies).items()
        }
        getattr(api, route.method.lower())(
            route.rule,
            endpoint=route.view.__name__,
            operation_id=route.view.__name__,
            tags=[Tag(name=route.view.__module__.rpartition(".")[2])],
            summary=summary,
            description=description.strip() + (" Needs the admin token." if route.access == "admin" else ""),
            security=None if route.access == "open" else [{"token": []}],
            responses=responses,
        )(signature)
    return api.api_doc


def _refusals(route: Route) -> list[int]:
    return [
        *([400, 413] if route.body else []),
        *([] if route.access == "open" else [401, 403, 410, 429]),
        *([404] if route.path else []),
        422,
        503,
    ]
