"""Routes that phones call every day. Each is also served for a named component: see `routing.Route.rules`."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from service.api import models, study_models
from service.api.routing import Call, Reply, Routes
from service.trial import decisions, fallback
from service.trial.outcomes import Outcome, record_delivery, record_outcomes
from service.trial.points import Decision, Request
from service.trial.refusals import Invalid

route = Routes()
POINT = "/v1/participants/<id>/decisions/<date>/<slot>"
DECIDED = {201: study_models.decision, 200: study_models.decision}
DECIDING: dict[str, Any] = {"access": "own", "scope": "decide", "per_component": True}
MEASURING: dict[str, Any] = DECIDING | {"scope": "outcomes"}


@route(
    "PUT", POINT, **DECIDING, body=study_models.decision_request, replies=DECIDED, frequent=True, repeats_decisions=True
)
def decide(call: Call) -> Reply:
    """Decide whether to send a suggestion

    The date is the participant's today, give or take one. A repeat gets 200 and the stored decision, whatever its
    body says. Outside the study, in a pause and after a withdrawal the reply is 200 with action 0, in a repeat too.
    """
    decision, new = decisions.decide(call.trial, call.participant, *_request(call))
    return 201 if new else 200, present(decision, call.version.options[call.component])


@route(
    "PUT",
    f"{POINT}/outcome",
    **MEASURING,
    body=study_models.outcome,
    replies={200: study_models.outcome, 409: None},
    frequent=True,
)
def record_outcome(call: Call) -> Reply:
    """Record an outcome

    It may come late. A different value for the same point is a correction.
    """
    _record(call, call.body.value)
    return 200, call.body


@route("DELETE", f"{POINT}/outcome", **MEASURING, replies={204: None})
def retract_outcome(call: Call) -> Reply:
    """Make an outcome missing again

    It is for a false value, such as 0 from a tracker that was not worn. The log keeps what was said before.
    """
    _record(call, None)
    return 204, None


@route(
    "GET",
    "/v1/participants/<id>/fallback",
    **DECIDING,
    query=study_models.schedule_query,
    replies={200: study_models.schedule},
)
def fetch_fallback(call: Call) -> Reply:
    """Fetch the schedule to follow without a connection

    Each action is for a participant who is available. The phone applies availability itself, and any `cap`.
    """
    trial, participant, index = call.trial, call.participant, call.component
    start, options = call.query.start or participant.today(trial), call.version.options[index]
    rows = [
        {"date": when, "slot": slot, **present(decision, options, with_day=False)}
        for when, slot, decision in fallback.schedule(trial, participant, start, call.query.days, index)
    ]
    reply = {"study_version": participant.study_version, "decisions": rows}
    if cap := call.version.component(index).study.policy.cap:
        slots = call.version.slots[index]
        sent = fallback.logged_sends(trial, participant, start - timedelta(days=cap.gap // slots + 1), index)
        reply["cap"] = {**dict(cap), "slots_per_day": slots, "sent": [{"date": d, "slot": s} for d, s in sent]}
    return 200, reply


@route(
    "PUT",
    f"{POINT}/fallback",
    **DECIDING,
    body=study_models.fallback_report,
    replies={**DECIDED, 409: None},
    repeats_decisions=True,
)
def report_fallback(call: Call) -> Reply:
    """Report a point at which the phone followed the schedule

    Report every such point, sent or not, and then its outcome as usual. If the service had decided too and its reply
    was lost, the report is what is exported and learned. An action that is not the schedule's gets 409.
    """
    body = call.body
    if not body.scheduled and body.available:
        raise Invalid("with no entry in the schedule nothing could be sent, so expected false", "available")
    decision, new = fallback.report(
        call.trial, call.participant, _request(call), body.action, body.study_version, body.capped, body.scheduled
    )
    return 201 if new else 200, present(decision, call.version.options[call.component])


@route("PUT", f"{POINT}/delivery", **DECIDING, body=models.Delivery, replies={200: models.Delivery, 409: None})
def report_delivery(call: Call) -> Reply:
    """Report that a suggestion was never shown

    It becomes the export's `delivered` column. The action stays as it was randomized.
    """
    record_delivery(call.trial, call.participant, call.path.date, call.path.slot, call.body.delivered, call.component)
    return 200, call.body


def present(decision: Decision, options: Sequence[str], with_day: bool = True) -> dict[str, Any]:
    reply: dict[str, Any] = {"action": decision.action, "probability": decision.probability, "reason": decision.reason}
    if with_day:
        reply["day"] = decision.day
    if options:
        reply["option"] = options[decision.action - 1] if decision.action else None
        reply["probabilities"] = dict(zip(options, decision.chances or [0.0] * len(options), strict=True))
    return reply


def _request(call: Call) -> Request:
    return Request(call.path.date, call.path.slot, call.body.available, call.body.context, call.component)


def _record(call: Call, value: float | None) -> None:
    outcome = Outcome(call.participant, call.path.date, call.path.slot, value, call.component)
    if refusal := record_outcomes(call.trial, [outcome])[0]:
        raise refusal
