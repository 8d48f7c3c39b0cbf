"""Routes about the trial and the service as a whole."""

import math

from flask import Response
from prometheus_client import CONTENT_TYPE_LATEST

from policy.study_file import study_keys
from service.api.models import Health, ServedStudy, UpdateRequest, UpdateResult
from service.api.routing import Call, Reply, Routes
from service.api.telemetry import render_metrics
from service.nightly.schedule import update_aside
from service.storage.waiting import waiting_up_to

route = Routes()


@route("POST", "/v1/updates", access="admin", body=UpdateRequest, replies={200: UpdateResult})
def run_update(call: Call) -> Reply:
    """Run the nightly update

    The reply comes when it has finished.
    """
    call.trial.database.probe_writing()  # an outage gets its 503 as soon as any other request would
    with waiting_up_to(math.inf):
        return 200, update_aside(call.trial, call.body.through)


@route("GET", "/v1/study", access="token", scope="decide", replies={200: ServedStudy})
def show_study(call: Call) -> Reply:
    """Show the study in force"""
    version = call.trial.current()
    return 200, {"version": version.number, "rehearsal": call.trial.rehearsal, "study": study_keys(version.study)}


@route("GET", "/healthz", access="open", replies={200: Health})
def check_alive(call: Call) -> Reply:
    """Is the process alive?"""
    return 200, {"status": "ok"}


@route("GET", "/readyz", access="open", replies={200: Health})
def check_ready(call: Call) -> Reply:
    """Can it write to the database?"""
    call.trial.database.probe_writing()
    return 200, {"status": "ok"}


@route("GET", "/metrics", access="admin", scope="metrics", replies={200: None})
def show_metrics(call: Call) -> Response:
    """Prometheus metrics, summed over this server's workers"""
    return Response(render_metrics(call.trial), content_type=CONTENT_TYPE_LATEST)
