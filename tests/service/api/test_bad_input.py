import itertools

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.service.driver import on
from tests.service.servers import ADMIN_TOKEN

ANN = "/v1/participants/ann"
POINT = f"{ANN}/decisions/{on(0)}/1"
AVAILABLE = '{"available": true}'


def context(text):
    return f'{{"available": true, "context": {{{text}}}}}'


BAD = [
    (POINT, '{"available": tru', 400, "not valid JSON"),
    (POINT, b"\xff\xfe{}", 400, "not valid JSON"),
    (POINT, context('"location": "\\ud800"'), 400, "not valid JSON"),
    (POINT, context('"location": ' + "[" * 100_000), 400, "nested too deeply"),
    (POINT, " " * (1 << 20) + AVAILABLE, 413, "too large"),
    (POINT, "", 422, "available: Field required"),
    (POINT, "[]", 422, "body: expected a JSON object"),
    (POINT, '{"available": 1}', 422, "available: "),
    (POINT, '{"available": true, "availble": true}', 422, "availble: unknown field"),
    (POINT, context('"weather": "wet"'), 422, "context.weather: unknown field"),
    (POINT, context('"day": 3'), 422, "context.day: unknown field"),
    (POINT, context('"location": "gym"'), 422, "context.location: Input should be 'home', 'work' or 'other'"),
    *[
        (POINT, context(f'"{name}": {value}'), 422, f"context.{name}: ")
        for name in ("temperature", "steps_yesterday")
        for value in ("NaN", "Infinity", "1e999", "9" * 400, "-1025", '"20"', "true", "[1]", "{}")
    ],
    (POINT, context('"steps_yesterday": -1024'), 422, "greater than or equal to 0"),
    *[
        (f"{ANN}/decisions/{date}/1", AVAILABLE, 422, "date: ")
        for date in ("2031-02-29", "2031-3-3", "20310303", "86400", "2031-03-03T00:00:00", "0001-01-01", "9999-12-31")
    ],
    *[(f"{ANN}/decisions/{on(0)}/{slot}", AVAILABLE, 422, "slot: ") for slot in (0, 6, -1, "x", 1.5, "9" * 30)],
    *[(f"/v1/participants/{id}", "{}", 422, "id: ") for id in ("-a", "a%20b", "a%00", "a%0A", "é", "a" * 65)],
    *[
        ("/v1/participants/bob", f'{{"timezone": "{zone}", "start_date": "2031-03-03"}}', 422, "timezone: ")
        for zone in ("Mars/Olympus", "", "localtime", "America", "+15:00", "GMT+1:60")
    ],
    ("/v1/participants/bob", '{"timezone": "UTC", "start_date": 0}', 422, "start_date: "),
    (
        "/v1/participants/bob",
        '{"timezone": "UTC", "start_date": "2031-03-03", "end_date": "2031-03-02"}',
        422,
        "end_date: ",
    ),
    *[(f"{POINT}/outcome", f'{{"value": {value}}}', 422, "value: ") for value in ("NaN", -1, 20001, '"5"', "null")],
    (f"{POINT}/outcome", '{"value": 5}', 404, "no decision"),
    (f"/v1/participants/bob/decisions/{on(0)}/1", AVAILABLE, 404, "bob is not enrolled"),
    ("/v1/nothing", "{}", 404, "not found"),
    ("/v1/updates", "{}", 405, "not allowed"),
]


def test_bad_input_gets_a_problem_that_names_the_cause_and_stores_nothing(api):
    api.enrol()
    for path, body, status, cause in BAD:
        problem = api.call("PUT", path, data=body, status=status)
        assert api.reply.content_type == "application/problem+json"
        assert (problem["status"], cause in problem["detail"]) == (status, True), (path, body[:80], problem)
        assert status != 422 or problem["detail"].startswith(problem["errors"][0]["field"])
    assert api.sql("SELECT id, revision FROM participants") == [("ann", 1)]


def test_each_item_of_a_batch_has_its_own_result(api):
    api.enrol()
    api.decide()
    good = {"participant": "ann", "date": str(on(0)), "slot": 1, "value": 5}
    items = [
        good | {"value": -1},
        good,
        7,
        good | {"slot": 2},
        good | {"participant": "bob"},
        good,
        good | {"value": 6},
    ]
    results = api.call("POST", "/v1/outcomes", {"outcomes": items})["results"]
    assert [result["status"] for result in results] == [422, 200, 422, 404, 404, 200, 200]
    assert results[0]["errors"][0]["field"] == "value"
    assert api.sql("SELECT value FROM outcomes ORDER BY revision") == [(6,)]
    assert "1000" in api.call("POST", "/v1/outcomes", {"outcomes": [good] * 1001}, status=422)["detail"]


@pytest.mark.parametrize("backend", ["postgresql"], ids=["the stricter database"])
def test_generated_requests_get_documented_replies(api):
    schema = schemathesis.openapi.from_wsgi("/openapi.json", api.app)
    checks = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
    statuses, turns = set(), itertools.count()
    for result in schema.get_all_operations():
        operation = result.ok()
        for mode in schemathesis.GenerationMode:
            if mode.is_negative and not operation.body:
                continue

            @settings(max_examples=12, suppress_health_check=list(HealthCheck))
            @given(operation.as_strategy(generation_mode=mode))
            def check(case):
                if "id" in case.path_parameters and next(turns) % 4:  # mostly someone who exists, at a real point
                    real = {"id": "ann", "date": str(on(0)), "slot": len(statuses) % 5 + 1}
                    case.path_parameters = {name: real[name] for name in case.path_parameters}
                    api.call("PUT", ANN, {"timezone": "UTC", "start_date": "1950-01-01"}, status=range(200, 410))
                reply = case.call_and_validate(headers={"Authorization": f"Bearer {ADMIN_TOKEN}"}, checks=checks)
                statuses.add((case.id, reply.status_code))

            check()
    assert {200, 201, 404, 422} <= {status for _, status in statuses}
