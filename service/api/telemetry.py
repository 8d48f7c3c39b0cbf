"""Logs and metrics. Neither holds a token, a participant's id or anything that a phone sent in a body."""

import logging
import os
import random
import re
import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from pydantic_core import to_json
from sqlalchemy import func, select

from service.storage.database import DatabaseUnavailable
from service.storage.schema import participants, trials
from service.trial.trial import Trial

_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
# gunicorn goes on to quote the request: its path with a participant's id, or a header with a token.
_QUOTING = re.compile(r"(Invalid request|Error handling request).*", re.DOTALL)
_METHODS = {"GET", "HEAD", "PUT", "POST", "PATCH", "DELETE", "OPTIONS"}
_SECONDS = Histogram(
    "stepcue_request_seconds",
    "Time taken to answer a request",
    ["method", "route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 10),
    registry=None,
)
_seconds_of = cache(_SECONDS.labels)


class Observed:
    """Wraps the app to give each request an id, a line in the log and a count in the metrics."""

    def __init__(self, app: WSGIApplication) -> None:
        self.app = app

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        began, given = time.perf_counter(), environ.get("HTTP_X_REQUEST_ID")
        request_id = given if given and _REQUEST_ID.fullmatch(given) else random.randbytes(8).hex()
        environ["stepcue.request_id"] = request_id

        def respond(status: str, headers: list[tuple[str, str]], *error: Any) -> Any:
            seconds = time.perf_counter() - began
            method = environ["REQUEST_METHOD"] if environ["REQUEST_METHOD"] in _METHODS else "other"
            route = environ.get("stepcue.route") or str(environ["werkzeug.request"].url_rule or "unknown")
            _seconds_of(method, route, status[:3]).observe(seconds)
            facts = {"request_id": request_id, "method": method, "route": route, "status": int(status[:3])}
            with suppress(OSError):  # a full disk under the log must not cost a reply
                sys.stderr.write(f"{_line('info', 'request', facts | {'ms': round(1000 * seconds, 2)})}\n")
            return start_response(status, [*headers, ("X-Request-Id", request_id)], *error)

        return self.app(environ, respond)


class JsonLines(logging.Formatter):
    """An exception is logged by its type and place only, since its message may quote health data."""

    def format(self, record: logging.LogRecord) -> str:
        facts = dict(getattr(record, "facts", {}))
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            facts |= {"error": type(error).__name__, "traceback": [f"{f.filename}:{f.lineno} {f.name}" for f in frames]}
        return _line(record.levelname.lower(), _QUOTING.sub(r"\1", record.getMessage()), facts)


def _line(level: str, event: str, facts: dict[str, Any]) -> str:
    return to_json({"time": round(time.time(), 3), "level": level, "event": event, **facts}).decode()


def render_metrics(trial: Trial) -> bytes:
    registry = CollectorRegistry(auto_describe=False)
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(_SECONDS)
    registry.register(_TrialGauges(trial))
    return generate_latest(registry)


class _TrialGauges(Collector):
    """Read from the database at each scrape, so every replica gives the same."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial

    def collect(self) -> Iterator[Metric]:
        try:
            with self.trial.database.reading() as connection:
                version, updated_at = connection.execute(select(*trials.c["study_version", "updated_at"])).one()
                enrolled, failed = connection.execute(
                    select(func.count(), func.count(participants.c.update_error))
                ).one()
        except DatabaseUnavailable:
            yield GaugeMetricFamily("stepcue_database_up", "Whether the database answers", 0)
            return
        yield GaugeMetricFamily("stepcue_database_up", "Whether the database answers", 1)
        yield GaugeMetricFamily("stepcue_study_version", "The study version in force", version)
        yield GaugeMetricFamily("stepcue_participants", "Participants enrolled", enrolled)
        yield GaugeMetricFamily("stepcue_update_failures", "Participants whose last update failed", failed)
        yield GaugeMetricFamily("stepcue_update_timestamp_seconds", "When an update last finished", updated_at or 0)
