"""The dashboard in Chromium, against two servers on one database."""

import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from service.monitoring.accounts import add_account
from service.monitoring.dashboard.actions import ACTIONS
from tests.chromium import chromium
from tests.policy.designs import two_nudges
from tests.service.driver import START, on
from tests.service.monitoring.staged import ARMS, PASSWORD, SHARED, live_with_arms
from tests.service.servers import wait_until

UNBLINDING = re.compile("|".join([*ARMS, "coefficient", "Expected effect", "The learned effect", "Probability of"]))
OFF_SCREEN = "[...document.querySelectorAll('main *')].filter(one => one.getBoundingClientRect().right > 390).length"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


class Tab:
    """A phone-sized window of its own. Each page that it opens comes from the other server than the last."""

    def __init__(self, browser, servers):
        self.page, self.urls = browser.new_page(viewport={"width": 390, "height": 800}), [one.url for one in servers]
        self.requested, self.logged = [], []
        self.page.on("request", lambda request: self.requested.append(request.url))
        self.page.on("console", lambda message: self.logged.append(message.text))

    def open(self, path=""):
        self.urls.reverse()
        return self.page.goto(f"{self.urls[0]}/dashboard{path}")

    def submit(self, button, **answers):
        """Returns the reply, once its page has loaded."""
        for name, value in answers.items():
            field = self.page.locator(f"main [name={name}]")
            field.check() if value is True else field.fill(str(value))
        with self.page.expect_navigation() as navigation:
            self.page.get_by_role("button", name=button, exact=True).click()
        return navigation.value

    def log_in(self, name, password=PASSWORD):
        self.open()
        return self.submit("Log in", username=name, password=password)

    def act(self, link, button=None, **answers):
        self.open("/participants/ann")
        self.page.get_by_role("link", name=link).click()
        assert self.submit(button or link, reason=f"Why: {link}", **answers).ok

    @property
    def text(self):
        return self.page.locator("main").inner_text()


def test_a_trial_is_run_from_the_browser_on_two_servers(start, serve, browser, webhook, cli, backend):
    today, api = (datetime.now(UTC).date() - START).days, start(two_nudges(), rehearsal=False)
    live_with_arms(api, range(today - 6, today - 4))
    for name, role, blinded in [("cora", "coordinator", True), ("ursula", "viewer", False)]:
        add_account(api.trial, name, PASSWORD, role, blinded)
    servers = [serve("--no-updates", "--workers", 1, environment={"STEPCUE_ALERT_URL": webhook.url}) for _ in "ab"]
    cora, other = Tab(browser, servers), Tab(browser, servers)

    def ann(token):
        return servers[1].client.get("/v1/participants/ann", headers={"Authorization": f"Bearer {token}"})

    # Each action.
    cora.log_in("cora")
    cora.open("/enrol")
    cora.submit("Enrol", id="ann", timezone="UTC", stratum="north", confirm=True)
    token = cora.page.locator("#token").inner_text()
    assert ann(token).json()["state"] == "active"
    cora.act("Pause")
    assert ann(token).json()["state"] == "paused"
    cora.act("Resume")
    cora.act("Pause", date=on(today + 5), until=on(today + 8))
    expect(cora.page.locator("#state")).to_contain_text(f"Active. A pause is booked from {on(today + 5)}")
    cora.act("Cancel the pause", "Cancel the booked pause")
    cora.act("Correct the dates", end_date=on(today + 30))
    cora.act("Change the time zone", timezone="Africa/Abidjan")
    cora.act("Add a note")
    details = ann(token).json()
    assert (details["pauses"], details["end_date"], details["timezone"]) == ([], str(on(today + 30)), "Africa/Abidjan")
    cora.act("Replace the token", confirm=True)
    new = cora.page.locator("#token").inner_text()
    cora.page.reload()  # which sends the form again
    assert (cora.page.locator("#token").inner_text(), ann(token).is_success, ann(new).is_success) == (new, False, True)
    assert cora.logged == []

    # A form without its secret, one from another site, and a viewer with a secret of their own.
    paths = ["/enrol", *(f"/participants/ann/{name}" for name in ACTIONS)]
    for forgery in ("remove()", "setAttribute('value', 'forged')"):
        cora.open("/participants/ann/withdraw")
        cora.page.evaluate(f"document.querySelector('[name=csrf_token]').{forgery}")
        assert cora.submit("Withdraw", reason="Forged", confirm=True).status == 403
    cora.open("/participants/ann/withdraw")
    form, address = cora.page.locator("main form").inner_html(), cora.page.url
    cora.page.route(
        "**/elsewhere",
        lambda route: route.fulfill(
            content_type="text/html", body=f'<main><form method="post" action="{address}">{form}'
        ),
    )
    cora.page.goto(f"{cora.urls[1]}/elsewhere")
    assert cora.submit("Withdraw", reason="Forged", confirm=True).status == 403
    cora.page.unroute("**/elsewhere")
    other.log_in("ursula")
    other.open("/account")
    answers = dict.fromkeys(["once", "reason", "confirm"], "y")
    answers["csrf_token"] = other.page.locator("[name=csrf_token]").input_value()
    for path in paths:
        assert (other.open(path).status, "can only look" in other.text) == (403, True)
        reply = other.page.request.post(other.page.url, form=answers)
        assert (reply.status, "can only look" in reply.text()) == (403, True)

    cora.act("Withdraw", confirm=True)
    assert ann(new).json()["state"] == "withdrawn"
    changes = cora.page.locator(".events tbody tr").all_inner_texts()
    assert (len(changes), all("cora" in one for one in changes), "Why: Withdraw" in changes[0]) == (10, True, True)

    # Nothing that unblinds is in the source of any kind of page, and nothing is off a phone's screen.
    decision = f"/participants/p1/decisions/{on(today - 5)}/1?component=walk"
    pages = ["", "/participants", "/participants/p1", "/participants/p3", decision, "/report"]
    for path in [*pages, "/enrol", "/participants/p3/pause"]:
        assert not UNBLINDING.search(cora.open(path).text()), path
        assert cora.page.evaluate(OFF_SCREEN) == 0, path
    for table in ("participants", "changes"):
        assert not UNBLINDING.search(cora.page.request.get(f"{cora.urls[0]}/dashboard/exports/{table}.csv").text())
    for path in ("/participants/p1", decision):
        assert UNBLINDING.search(other.open(path).text())
        assert other.page.evaluate(OFF_SCREEN) == 0, path
    assert all(url.startswith((*cora.urls, "data:")) for url in cora.requested)

    # A disabled account, and the old cookie after a logout, on both servers.
    cli("staff", "disable", "ursula")
    cookies = cora.page.context.cookies()
    cora.submit("Log out")
    cora.page.context.add_cookies(cookies)
    for tab in (other, other, cora, cora):
        tab.open("/participants/ann")
        assert tab.text.startswith("Log in to the dashboard")
    assert other.log_in("ursula").status == 403
    assert other.log_in("", SHARED).ok
    assert other.open(paths[0]).status == 403

    # The three phones have been silent for days, and the two servers have said so once between them.
    wait_until(lambda: webhook.posted)
    assert [(one["event"], "phones" in one["checks"]) for one in webhook.posted] == [("red", True)]
    if backend == "sqlite":  # the API's own page needs a browser too, and no more than one database
        cora.page.goto(f"{servers[0].url}/docs")
        cora.page.get_by_text("Pause a participant").wait_for()
