"""Accounts, sessions and the limits on logging in."""

import pytest
from click.testing import CliRunner

from service.api.app import create_app
from service.monitoring.sessions import ATTEMPT_SECONDS, FROM_ALL_STRANGERS, FROM_ONE_SOURCE
from stepcue.command import main
from tests.service.monitoring.staged import PASSWORD, SHARED
from tests.service.servers import ADMIN_TOKEN

LOGIN = "Log in to the dashboard"
sqlite_only = pytest.mark.parametrize("backend", ["sqlite"])


def test_the_command_manages_an_account_and_each_change_holds_at_once(api, cli, visit):
    assert "no accounts" in cli("staff", "list")
    password = cli("staff", "add", "Zoë", "--json")["password"]
    assert password not in str(api.sql("SELECT * FROM accounts"))
    for name, cause in [("ZOË", "already"), ("admin", "reserved"), ("two words", "no space")]:
        assert cause in cli("staff", "add", name, fails=True)
    assert "no account" in cli("staff", "disable", "nobody", fails=True)
    assert "nothing to change" in cli("staff", "change", "zoë", fails=True)

    zoe = visit(api)
    zoe.log_in("Zoë ", password)
    assert "You can look, but not make changes. You are blinded" in zoe.read("/account")
    cli("staff", "change", "zoë", "--role", "coordinator", "--unblinded")
    assert "make changes. You are unblinded" in zoe.read("/account")
    assert cli("staff", "list").startswith("zoë: coordinator, unblinded; last login 2031-03-03")

    cli("staff", "disable", "zoë")
    assert (LOGIN in zoe.read(), visit(api).log_in("zoë", password).status_code) == (True, 403)
    cli("staff", "enable", "zoë")
    assert LOGIN in zoe.read()
    assert zoe.log_in("zoë", password).status_code == 303

    reset = ["staff", "password", "zoë", "--ask-password"]
    assert "expected 12" in CliRunner().invoke(main, reset, input="short\n").stderr
    assert PASSWORD not in CliRunner().invoke(main, reset, input=f"{PASSWORD}\r\n").output
    assert LOGIN in zoe.read()
    assert [zoe.log_in("zoë", one).status_code for one in (password, PASSWORD)] == [403, 303]


@sqlite_only
def test_the_shared_password_is_a_blinded_viewer_and_reaches_no_api(api, visit, monkeypatch):
    token, visitor = api.enrol(), visit(api)
    for wrong in ("", "guess", token):
        assert visitor.log_in("", wrong).status_code == 403
    visitor.client.set_cookie("stepcue_dashboard", "staff.forged.signature", path="/dashboard")
    for path in ("", "/participants", "/participants/ann", "/report", "/exports/participants.csv", "/enrol"):
        text = visitor.read(path)
        assert (LOGIN in text, "ann" in text.split(), "heartsteps" in text) == (True, False, False)
    api.call("GET", "/v1/participants/ann", token=SHARED, status=401)

    page = "/dashboard/participants/ann"
    assert visitor.client.post(page, data={"password": ADMIN_TOKEN}).location == page
    assert "as admin You can enrol" in visitor.read("/account")
    assert visitor.client.get("/v1/participants/ann").status_code == 401
    visitor.log_in("stepcue", SHARED)
    assert "as staff You can look, but not make changes. You are blinded" in visitor.read("/account")

    monkeypatch.setenv("STEPCUE_DASHBOARD_PASSWORD", "another shared password")
    visitor.client.application = create_app(api.trial, ADMIN_TOKEN)
    assert LOGIN in visitor.read()


@sqlite_only
def test_a_session_ends_at_logout_after_twelve_hours_and_with_a_new_password(real, visit):
    ann, copy, phone = visit(real, "ann"), visit(real), visit(real)
    copy.client.set_cookie("stepcue_dashboard", ann.client.get_cookie("stepcue_dashboard", path="/dashboard").value)
    assert LOGIN not in copy.read()
    ann.client.post("/dashboard/logout")
    assert LOGIN in copy.read()

    ann.log_in("ann")
    phone.log_in("ann")
    new = dict.fromkeys(["new", "again"], "a better password")
    assert "not your password" in ann.submit("/account", 422, current="wrong", **new)
    assert "password is changed" in ann.submit("/account", current=PASSWORD, **new)
    assert LOGIN in phone.read()
    for hour, is_out in [(23.9, False), (24.1, True)]:
        real.set_clock(0, hour)
        assert (LOGIN in ann.read()) == is_out


def test_wrong_passwords_hold_up_only_their_own_name_at_their_own_address(real, visit):
    visit(real, "ann"), visit(real, "bob")
    guesser = visit(real)
    for name in ("ann", ""):
        statuses = [guesser.log_in(name, "guess").status_code for _ in range(FROM_ONE_SOURCE + 2)]
        assert statuses == [403] * FROM_ONE_SOURCE + [429] * 2
    assert guesser.log_in("ann").headers["Retry-After"] == str(ATTEMPT_SECONDS)
    assert visit(real).log_in("bob").status_code == 303
    assert visit(real, address="10.0.0.2").log_in("ann").status_code == 303
    assert visit(real, address="10.0.0.2").log_in("", SHARED).status_code == 303
    real.set_clock(0, 12 + ATTEMPT_SECONDS / 3600)
    assert {guesser.log_in("ann").status_code for _ in range(FROM_ONE_SOURCE + 1)} == {303}


@sqlite_only
def test_many_addresses_share_a_limit_from_which_a_known_browser_is_free(real, visit):
    ann = visit(real, "ann")
    statuses = [visit(real, address=f"10.1.0.{n}").log_in("ann", "guess").status_code for n in range(101)]
    assert statuses == [403] * FROM_ALL_STRANGERS + [429]
    ann.client.post("/dashboard/logout")
    assert ann.log_in("ann").status_code == 303


@sqlite_only
def test_cookies_are_secure_when_the_browser_used_https_and_other_sites_cannot_log_in(api, visit):
    for proto, secure in [("https", True), ("https, https", True), ("HTTPS,http", True), ("http", False), ("", False)]:
        cookies = visit(api).log_in("", SHARED, headers={"X-Forwarded-Proto": proto}).headers.getlist("Set-Cookie")
        assert [("; Secure" in one, "; HttpOnly" in one) for one in cookies] == [(secure, True)] * 2
    assert visit(api).log_in("", SHARED, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
