import re

import pytest

from service.api.access import RateLimit
from service.api.app import ROUTES
from tests.service.driver import on

GUARDED = [route for route in ROUTES if route.access != "open"]


def path_of(route, id):
    return re.sub("<(\\w+)>", lambda name: {"id": id, "date": str(on(0)), "slot": "1"}[name[1]], route.rule)


def test_only_health_and_documentation_are_open():
    assert {route.rule for route in ROUTES if route.access == "open"} == {"/healthz", "/readyz"}


def test_every_other_route_needs_a_token(api):
    api.enrol("ann")
    for route in GUARDED:
        for token in (None, "wrong", "é"):
            api.call(route.method, path_of(route, "ann"), {}, token=token, status=401)
            assert api.reply.headers["WWW-Authenticate"] == "Bearer"


def test_a_participants_token_reaches_nobody_else(api):
    token = api.enrol("ann")
    api.enrol("bob")
    api.decide("bob")
    before = api.sql("SELECT * FROM participants ORDER BY key")
    for route in GUARDED:
        if route.access != "token":
            for other in ("bob", "nobody", "ANN", *["ann"] * (route.access == "admin")):
                api.call(route.method, path_of(route, other), {}, token=token, status=403)
    items = [{"participant": id, "date": str(on(0)), "slot": 1, "value": 1} for id in ("bob", "nobody")]
    results = api.call("POST", "/v1/outcomes", {"outcomes": items}, token=token)["results"]
    assert [result["status"] for result in results] == [403, 403]
    assert api.sql("SELECT * FROM participants ORDER BY key") == before
    api.decide("ann", token=token, status=201)


def test_a_new_token_revokes_the_old_one(api):
    old = api.enrol()
    new = api.call("POST", "/v1/participants/ann/token")["token"]
    api.decide(token=old, status=401)
    api.decide(token=new, status=201)
    assert api.enrol(status=200) == new
    stored = str(api.sql("SELECT * FROM participants") + api.sql("SELECT * FROM events"))
    assert old not in stored
    assert new not in stored


def test_the_rate_limit_spares_retries_the_admin_and_other_participants(start):
    api = start(rate_limit=2)
    ann, bob = api.enrol("ann"), api.enrol("bob")
    first = api.decide(slot=1, token=ann)
    api.decide(slot=2, token=ann)
    api.decide(slot=3, token=ann, status=429)
    assert 25 <= int(api.reply.headers["Retry-After"]) <= 30
    api.outcome(token=ann, status=429)
    assert api.decide(slot=1, token=ann, status=200) == first
    api.decide(slot=3, status=201)
    api.decide("bob", token=bob, status=201)


def test_an_allowance_comes_back_with_time(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("service.api.access.time.monotonic", lambda: now[0])
    limit = RateLimit(per_minute=6)
    assert [limit.wait("ann") for _ in range(7)] == [0] * 6 + [pytest.approx(10)]
    now[0] = 20
    assert [limit.wait("ann") > 0 for _ in range(3)] == [False, False, True]
