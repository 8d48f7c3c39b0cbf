"""The dashboard through Flask's client, and then in Chromium against gunicorn."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service.driver import on
from tests.service.monitoring.staged import live
from tests.service.servers import ADMIN_TOKEN

STAFF = "a password for the staff"
PAGES = ["/dashboard", "/dashboard/participants", "/dashboard/participants/ann"]


@pytest.fixture
def played(start, monkeypatch):
    monkeypatch.setenv("STEPCUE_DASHBOARD_PASSWORD", STAFF)
    api = start()
    api.tokens = [api.enrol(id) for id in ("ann", "bob")]
    for day in range(8):
        live(api, {"ann": {"outcomes": 1, "offline": 0}, "bob": {"outcomes": 0}}, [day], updates=False, seed=day)
        api.update(day)
    return api


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or os.environ.get("CHROMIUM")):
        pytest.skip("Chromium is not on the PATH, nor named by CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"]).new_page()


def test_nothing_shows_without_a_login_and_the_staff_password_reaches_no_api(played):
    client = played.client
    for wrong in ("", "guess", played.tokens[0]):
        assert client.post("/dashboard", data={"password": wrong}).status_code == 403
    client.set_cookie("stepcue_dashboard", "staff.forged.signature", path="/dashboard")
    for path in PAGES:
        text = client.get(path).text
        assert ("Log in to the dashboard" in text, "bob" in text, "heartsteps" in text) == (True, False, False)
    played.call("GET", "/v1/participants/ann", token=STAFF, status=401)

    for password in (STAFF, ADMIN_TOKEN):
        assert client.post(PAGES[2], data={"password": password}).location == PAGES[2]
        assert all("Log out" in client.get(path).text for path in PAGES)
        played.call("GET", "/v1/participants/ann", token=None, status=401)
        client.post("/dashboard/logout")
        assert "Log in to the dashboard" in client.get(PAGES[0]).text
    assert 429 in {client.post("/dashboard", data={"password": "guess"}).status_code for _ in range(25)}


def test_what_staff_type_stays_text_and_odd_addresses_get_a_page(played):
    played.client.post("/dashboard", data={"password": STAFF})
    for address, status, shown in [
        ('/participants?search="><b>x', 200, "Nobody matches"),
        ("/participants?search=%25", 200, "Nobody matches"),
        ("/participants?search=%00&page=x", 200, "Nobody matches"),
        ("/participants?search=BO&page=99", 200, "1 found"),
        ("/participants?check=<b>", 404, "no such check"),
        ("/participants/<b>", 404, "is not enrolled"),
        ("/participants/ann?through=0001-01-01", 200, "no decision point"),
        ("/participants/ann?through=never", 200, f"{on(0)} to {on(7)}"),
    ]:
        reply = played.client.get(f"/dashboard{address}")
        assert (reply.status_code, shown in reply.text, "<b>" in reply.text) == (status, True, False), address


def test_staff_find_who_needs_attention_in_a_browser(played, serve, page):
    server, requested, errors = serve("--rehearsal", "--no-updates"), [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)

    page.goto(f"{server.url}/dashboard")
    page.get_by_label("Password").fill(STAFF)
    page.get_by_role("button", name="Log in").click()
    expect(page.locator(".banner.red")).to_contain_text("attention")
    expect(page.locator("#posteriors").get_by_role("img", name="green")).to_be_visible()
    page.locator("#outcomes").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="bob").click()
    expect(page.locator(".banner")).to_contain_text("Missing outcomes")
    expect(page.get_by_role("heading", name="The learned effect")).to_be_visible()
    assert page.locator(".charts svg").count() >= 6

    last = played.export().query("participant == 'bob'").iloc[-1]
    cells = page.locator("table.points tbody tr").first.locator("td").all_inner_texts()
    assert cells[:2] == [str(on(7)), "5"]
    assert cells[4] == (f"{last.probability:.3f}" if last.available else "–")

    page.goto(f"{server.url}/docs")
    expect(page.get_by_text("Decide whether to send a suggestion")).to_be_visible()
    assert errors == []
    assert all(url.startswith((server.url, "data:")) for url in requested)
