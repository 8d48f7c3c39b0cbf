"""Routes for a study's own backend. Each item has a result of its own, and one that fails does not stop the others."""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import ValidationError

from service.api import models, study_models
from service.api.decisions import present
from service.api.problems import describe, invalid, log
from service.api.routing import Call, Reply, Routes
from service.trial.decisions import decide_many
from service.trial.outcomes import Outcome, record_outcomes
from service.trial.participants import find_participants, not_enrolled
from service.trial.points import Request
from service.trial.refusals import Forbidden, Invalid, NotFound, Refusal
from service.trial.trial import StudyVersion

route = Routes()
Results = dict[int, dict[str, Any]]  # by the item's place in the batch


@route(
    "POST",
    "/v1/decisions",
    access="token",
    scope="decide",
    body=study_models.decision_batch,
    replies={200: study_models.decision_results},
)
def decide_many_points(call: Call) -> Reply:
    """Decide for a batch of decision points

    Each item has the result that it would have had as a request of its own, in order. The whole batch is safe to send
    again.
    """
    results: Results = {}
    requests = {
        index: (item.participant, Request(item.date, item.slot, item.available, item.context, component))
        for index, component, item in _valid_items(call, call.body.decisions, study_models.decision_item, results)
    }
    answers = decide_many(call.trial, list(requests.values()))
    for (index, (_, request)), answer in zip(requests.items(), answers, strict=True):
        if isinstance(answer, Exception):
            results[index] = _failure(answer)
        else:
            options = call.version.options[request.component]
            results[index] = {"status": 201 if answer[1] else 200, **present(answer[0], options)}
    return 200, {"results": [results[index] for index in range(len(results))]}


@route(
    "POST",
    "/v1/outcomes",
    access="token",
    scope="outcomes",
    body=study_models.outcome_batch,
    replies={200: models.BatchResults},
)
def record_many_outcomes(call: Call) -> Reply:
    """Record a batch of outcomes

    Each item has a result of its own, in order. Of several values for one point, the last counts.
    """
    results: Results = {}
    items = list(_valid_items(call, call.body.outcomes, study_models.outcome_item, results))
    known = find_participants(call.trial, list({item.participant for _, _, item in items}))
    accepted = {}
    for index, component, item in items:
        if item.participant in known:
            accepted[index] = Outcome(known[item.participant], item.date, item.slot, item.value, component)
        else:
            results[index] = describe(not_enrolled(item.participant))
    for index, refusal in zip(accepted, record_outcomes(call.trial, list(accepted.values())), strict=True):
        results[index] = describe(refusal) if refusal else {"status": 200}
    return 200, {"results": [results[index] for index in range(len(results))]}


def _valid_items(
    call: Call, items: list[Any], model: Callable[[StudyVersion, int], type[models.Model]], results: Results
) -> Iterator[tuple[int, int, Any]]:
    """The place, component and checked form of each item that passes. The others get their refusals in `results`."""
    version = call.version
    validators = [model(version, index).model_validate for index in range(len(version.slots))]
    for index, given in enumerate(items):
        try:
            component = _component(version, given)
            item: Any = validators[component](given)
            if call.caller not in (None, item.participant):
                raise Forbidden("the token is another participant's", "participant")
        except ValidationError as error:
            results[index] = describe(invalid(error))
        except Refusal as refusal:
            results[index] = describe(refusal)
        else:
            yield index, component, item


def _component(version: StudyVersion, given: Any) -> int:
    """An unknown one is a fault in the item. A backend would take 404 to mean that the participant is gone."""
    name = given.get("component") if isinstance(given, dict) else None
    try:
        return version.index(name if isinstance(name, str) else None)
    except NotFound:
        raise Invalid(f"expected one of {', '.join(version.study.names)}", "component") from None


def _failure(error: Exception) -> dict[str, Any]:
    if isinstance(error, Refusal):
        return describe(error)
    log.error("item failed", exc_info=error)
    return {"status": 500, "detail": "the service failed on this item; `stepcue audit` will show what is damaged"}
