"""Routes that phones call every day."""

from typing import Any

from pydantic import ValidationError

from service.api import models
from service.api.problems import describe, invalid
from service.api.routing import Call, Reply, Routes
from service.trial import decisions, fallback
from service.trial.outcomes import Outcome, record_delivery, record_outcomes
from service.trial.participants import Participant, get_participant
from service.trial.refusals import Forbidden, Refusal

route = Routes()
POINT = "/v1/participants/<id>/decisions/<date>/<slot>"
DECIDED = {201: models.Decision, 200: models.Decision}


@route("PUT", POINT, access="own", body=models.decision_request, replies=DECIDED, frequent=True, repeats_decisions=True)
def decide(call: Call) -> Reply:
    """Decide whether to send a suggestion

    The date is the participant's today, give or take one. A repeat gets 200 and the stored decision, whatever its
    body says. Outside the study the reply is 200 with action 0, and nothing is stored.
    """
    path, body = call.path, call.body
    decision, new = decisions.decide(call.trial, call.participant, path.date, path.slot, body.available, body.context)
    return 201 if new else 200, decision._asdict()


@route(
    "PUT",
    f"{POINT}/outcome",
    access="own",
    body=models.outcome,
    replies={200: models.outcome, 409: None},
    frequent=True,
)
def record_outcome(call: Call) -> Reply:
    """Record an outcome

    It may come late. A different value for the same point is a correction.
    """
    [refusal] = record_outcomes(
        call.trial, [Outcome(call.participant, call.path.date, call.path.slot, call.body.value)]
    )
    if refusal:
        raise refusal
    return 200, call.body


@route("DELETE", f"{POINT}/outcome", access="own", replies={204: None})
def retract_outcome(call: Call) -> Reply:
    """Make an outcome missing again

    It is for a false value, such as 0 from a tracker that was not worn. The log keeps what was said before.
    """
    [refusal] = record_outcomes(call.trial, [Outcome(call.participant, call.path.date, call.path.slot, None)])
    if refusal:
        raise refusal
    return 204, None


@route("POST", "/v1/outcomes", access="token", body=models.outcome_batch, replies={200: models.BatchResults})
def record_many_outcomes(call: Call) -> Reply:
    """Record a batch of outcomes

    Each item has a result of its own, in order. One that is refused does not stop the others.
    """
    model = models.outcome_item(call.trial.current())
    known: dict[str, Participant] = {}
    accepted: dict[int, Outcome] = {}
    refusals: dict[int, Refusal | None] = {}
    for index, given in enumerate(call.body.outcomes):
        try:
            item: Any = model.model_validate(given)
            if call.caller not in (None, item.participant):
                raise Forbidden("the token is another participant's", "participant")
            if item.participant not in known:
                known[item.participant] = get_participant(call.trial, item.participant)
            accepted[index] = Outcome(known[item.participant], item.date, item.slot, item.value)
        except ValidationError as error:
            refusals[index] = invalid(error)
        except Refusal as refusal:
            refusals[index] = refusal
    refusals |= zip(accepted, record_outcomes(call.trial, list(accepted.values())), strict=True)
    return 200, {"results": [describe(why) if why else {"status": 200} for _, why in sorted(refusals.items())]}


@route("PUT", f"{POINT}/delivery", access="own", body=models.Delivery, replies={200: models.Delivery, 409: None})
def report_delivery(call: Call) -> Reply:
    """Report that a suggestion was never shown

    It becomes the export's `delivered` column. The action stays as it was randomized.
    """
    record_delivery(call.trial, call.participant, call.path.date, call.path.slot, call.body.delivered)
    return 200, call.body


@route(
    "GET", "/v1/participants/<id>/fallback", access="own", query=models.ScheduleQuery, replies={200: models.Schedule}
)
def fetch_fallback(call: Call) -> Reply:
    """Fetch the schedule to follow without a connection

    Each action is for a participant who is available. The phone applies availability itself.
    """
    points = fallback.schedule(call.trial, call.participant, call.query.start, call.query.days)
    rows = [
        {"date": when, "slot": slot, "action": action, "probability": probability, "reason": reason}
        for when, slot, (action, probability, reason, _) in points
    ]
    return 200, {"study_version": call.participant.study_version, "decisions": rows}


@route(
    "PUT",
    f"{POINT}/fallback",
    access="own",
    body=models.fallback_report,
    replies={**DECIDED, 409: None},
    repeats_decisions=True,
)
def report_fallback(call: Call) -> Reply:
    """Report a point at which the phone followed the schedule

    Report every such point, sent or not, and then its outcome as usual. If the service had decided too and its reply
    was lost, the report is what is exported and learned. An action that is not the schedule's gets 409.
    """
    decision, new = fallback.report(call.trial, call.participant, call.path.date, call.path.slot, **dict(call.body))
    return 201 if new else 200, decision._asdict()
