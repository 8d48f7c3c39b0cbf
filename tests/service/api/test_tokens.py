import pytest

from service.api.app import ROUTES
from service.trial.tokens import SCOPES, add_token
from tests.policy.designs import two_nudges
from tests.service.driver import on

POINT = f"decisions/{on(0)}/1"
# Every request that a scope allows, under /v1/participants/ann unless it starts with a slash.
ALLOWED = {
    "enrol": {("PUT", "")},
    "decide": {
        *(("PUT", f"{POINT}{what}") for what in ("", "/delivery", "/fallback")),
        *(("GET", "fallback"), ("PUT", "timezone"), ("POST", "/v1/decisions"), ("GET", "/v1/study")),
    },
    "outcomes": {("PUT", f"{POINT}/outcome"), ("DELETE", f"{POINT}/outcome"), ("POST", "/v1/outcomes")},
    "metrics": {("GET", "/metrics")},
}


def path_of(route):
    parts = {"<id>": "ann", "<date>": str(on(0)), "<slot>": "1", "<component>": "main", "<start>": str(on(5))}
    return "/".join(parts.get(part, part) for part in route.rule.split("/"))


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_scope_opens_its_own_routes_and_no_other(api):
    api.enrol()
    for scope in SCOPES:
        _, token = add_token(api.trial, scope, [scope])
        opened = set()
        for route in (route for route in ROUTES if route.access != "open"):
            api.call(route.method, path := path_of(route), {}, token=token, status=range(200, 500))
            if api.reply.status_code != 403:
                short = path.replace("/components/main", "").removeprefix("/v1/participants/ann/")
                opened.add((route.method, short.removeprefix("/v1/participants/ann")))
        assert opened == ALLOWED[scope]


def test_a_backend_works_under_its_name_until_it_is_revoked(api, cli):
    token = cli("token", "add", "Backend", "--scope", "enrol,decide", "--scope", "outcomes").strip()
    phone = api.enrol(token=token, status=201)
    api.decide(token=token, status=201)
    api.outcome(token=token)
    api.decide("nobody", token=token, status=404)
    assert api.sql("SELECT kind, actor FROM events") == [("enrolment", "backend")]
    assert token not in str(api.sql("SELECT * FROM named_tokens")) + cli("token", "list")
    assert "already" in cli("token", "add", "backend", "--scope", "decide", fails=True)

    for _ in range(2):
        assert "backend: enrol, decide, outcomes; revoked" in cli("token", "revoke", "backend")
    assert "revoked" in api.decide(token=token, status=401)["detail"]
    api.decide(token=phone, status=200)
    again = cli("token", "add", "backend", "--scope", "decide", "--json")["token"]
    api.decide(token=again, status=200)
    api.decide(token=token, status=401)
    assert [(t["scopes"], t["revoked_at"]) for t in cli("token", "list", "--json")["tokens"]] == [(["decide"], None)]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_token_learns_nothing_by_repeating_somebody_elses_enrolment(start):
    api = start(two_nudges())
    _, token = add_token(api.trial, "recruiter", ["enrol"])
    api.enrol("ann")
    replies = set()
    for guess in [{}, {"timezone": "Asia/Tokyo"}, *({"arm": arm} for arm in two_nudges().arms)]:
        api.enrol("ann", token=token, status=409, **guess)
        replies.add(api.reply.json["detail"])
    assert replies == {"id: participant ann was enrolled by another caller"}
    assert api.enrol("bob", token=token, status=201) == api.enrol("bob", token=token, status=200) is not None


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_mistaken_name_or_scope_makes_no_token(api, cli):
    for name, scope, cause in (
        ("admin", "decide", "cannot name"),
        ("a b", "decide", "cannot name"),
        ("a", "erase", "scopes"),
    ):
        assert cause in cli("token", "add", name, "--scope", scope, fails=True)
    assert "none yet" in cli("token", "revoke", "a", fails=True)
