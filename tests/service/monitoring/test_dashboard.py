"""What the pages show, through Flask's client."""

import re

import numpy as np
import pytest

from policy import parse_study, revise_study
from service.monitoring import tallies
from service.nightly.amend import amend
from tests.policy.designs import two_nudges
from tests.service.driver import on
from tests.service.monitoring.staged import ARMS, WELL, enrol_and_live, live, live_with_arms

ANN = "/participants/ann"
sqlite_only = pytest.mark.parametrize("backend", ["sqlite"])


def test_what_staff_type_stays_text_and_odd_addresses_get_a_page(api, visit):
    enrol_and_live(api, {"ann": WELL, "bob": WELL}, 1, updates=False)
    vic = visit(api, "vic", "viewer")
    assert vic.client.get("/").location == vic.client.get("/dashboard/").location == "/dashboard"
    for address, status, shown in [
        ('/participants?search="><b>x', 200, "Nobody matches"),
        ("/participants?search=%25", 200, "Nobody matches"),
        ("/participants?search=%00&page=x", 200, "Nobody matches"),
        ("/participants?search=BO&page=99", 200, "1 found"),
        ("/participants?check=<b>", 404, "no such check"),
        ("/participants/<b>", 404, "is not enrolled"),
        ("/participants/%00", 404, "is not enrolled"),
        (f"{ANN}?through=0001-01-01", 200, "no decision point"),
        (f"{ANN}?through=9999-12-31", 200, "no decision point"),
        (f"{ANN}?through=never", 200, f"{on(0)} to {on(0)}"),
        (f"{ANN}/decisions/<b>/1", 404, "no such date"),
        (f"{ANN}/decisions/0001-01-01/{10**30}", 404, "Nothing is logged"),
        (f"{ANN}/decisions/{on(0)}/1?component=<b>", 404, "no such component"),
        ("/nowhere/at/all", 404, "no such page"),
    ]:
        source = vic.source(address, status)
        assert (shown in source, "<b>" in source) == (True, False), address


@sqlite_only
def test_the_last_seven_days_end_today(real, visit):
    vic = visit(real, "vic", "viewer")
    assert "Nobody is enrolled" in vic.read() and "Nobody is enrolled" in vic.read("/report")
    real.enrol()
    sent = sum(real.decide(slot=slot)["action"] for slot in range(1, 5))
    assert sent > 0
    assert f"Decision points 4 in the last 7 days Suggestions {sent} in the last 7 days" in vic.read(ANN)
    assert "of 4 points in 7 days" in vic.read()
    real.call("POST", "/v1/participants/ann/withdraw", {})
    real.set_clock(21)
    real.update()
    vic.log_in("vic")
    assert "Decision points 0 in the last 7 days Suggestions 0" in vic.read(ANN)


@sqlite_only
def test_see_all_opens_those_who_need_attention(real, visit):
    for number in range(12):
        real.enrol(f"p{number}", start=0 if number < 9 else 30)
    real.set_clock(2)
    real.update()
    vic = visit(real, "vic", "viewer")
    link = re.search(r'href="/dashboard([^"]*)">See all 9<', vic.source())[1]
    assert "9 found" in vic.read(link)


@sqlite_only
def test_every_decision_can_be_reached_and_is_explained_under_its_own_version(start, study, visit):
    dosage = {"window": 10, "target": 2, "strength": 0.1}
    api = start(revise_study(study, policy={"gamma": 0.95, "dosage": dosage}), rehearsal=False)
    api.enrol(timezone="America/Detroit")
    live(api, {"ann": {"offline": 0.1}}, range(8))
    api.call("PUT", "/v1/participants/ann/timezone", {"timezone": "Europe/Paris"})
    amend(api.trial, revise_study(study, policy={"clip": (0.3, 0.4)}))
    live(api, {"ann": WELL}, [8])
    ursula, vic = visit(api, "ursula", blinded=False), visit(api, "vic", "viewer")

    links, page = [], ANN
    while page:
        source = ursula.source(page)
        links += re.findall(r'href="/dashboard([^"]*/decisions/[^"]*)"', source)
        page = next(iter(re.findall(r'href="/dashboard([^"#]*)#decisions">← Earlier', source)), None)
    table = api.export()
    assert links[::-1] == [f"{ANN}/decisions/{point.date}/{point.slot}" for point in table.itertuples()]

    for link, point in zip(links[::-1], table.itertuples(), strict=True):
        text = ursula.read(link)
        assert f"Probability of sending {point.probability:.1%}" in text
        assert "another probability" not in text
        assert ("07:00 EST" if point.day < 6 else "08:00 EDT" if point.day < 8 else "13:00 CET") in text
        if point.reason == "randomized":
            assert ("Limits 10.0% to 80.0%" if point.day < 8 else "Limits 30.0% to 40.0%") in text
            assert ("The chance was lowered" in text) == (point.dosage > (2 if point.day < 8 else 14))
            *terms, total = (float(n.replace("−", "-")) for n in re.findall(r"[+−]\d\.\d{3}", text)[:13])
            assert sum(terms[2::3]) == pytest.approx(total, abs=0.003)

    first = table.query("reason == 'randomized'").iloc[0]
    link, prior = f"{ANN}/decisions/{on(0)}/{first.slot}", study.prior.effect["steps_sd_7d"].mean
    added = (first.steps_sd_7d - 527.239988) / 502.781486 * prior
    assert f"+{prior:.3f} {added:+.3f}".replace("-", "−") in ursula.read(link)
    assert "On Monday 3 March at 07:00, the app asked whether to send a suggestion. The chance" in vic.read(link)
    assert "expected" not in vic.read(link).lower()
    assert ("learned effect" in ursula.read(ANN), "learned effect" in vic.read(ANN)) == (True, False)

    limits = re.search(r'class="line level" d="(M46[^"]*)"', ursula.source(ANN))[1]
    heights = [(130 - float(y)) / 122 for y in re.findall(r" ([\d.]+)H", limits)]
    np.testing.assert_allclose(heights, [0.1, 0.8, 0.3, 0.4], atol=0.001)

    api.sql("UPDATE decisions SET probability = 0.55 WHERE available AND day = 0")
    assert "gives another probability" in vic.read(link)


@sqlite_only
def test_a_large_trial_is_estimated_and_says_so_unless_everybody_is_asked_for(real, visit, monkeypatch):
    monkeypatch.setattr(tallies, "ALL_POINTS", 50)
    monkeypatch.setattr(tallies, "SAMPLED_POINTS", 30)
    enrol_and_live(real, {f"p{number}": WELL | {"slots": [1, 2, 3]} for number in range(8)}, 1)
    vic = visit(real, "vic", "viewer")
    assert "of about 24 points" in vic.read()
    assert "estimates, from 3 participants" in vic.read("/report")
    exact = vic.read("/report?all=1")
    assert ("estimates" in exact, "of those due 24 (60%) 24 (60%)" in exact) == (False, True)


@sqlite_only
@pytest.mark.parametrize("policy", ["pooled", "budget"])
def test_components_options_caps_and_arms_are_explained_and_blinded_pages_are_the_same_in_every_arm(
    start, visit, policy
):
    api = start(two_nudges(policy), rehearsal=False)
    live_with_arms(api, range(3))
    ursula, cora = visit(api, "ursula", blinded=False), visit(api, "cora")
    assert "All checks pass" in ursula.read()
    assert "Decision points: walk" in (report := ursula.read("/report")) and "Held back by the cap" in report
    assert all(f"arm {arm}" in ursula.read(f"/participants/p{number}") for number, arm in enumerate(ARMS, 1))
    assert "walk · praise: burden" in ursula.read("/participants/p1")
    assert "learned effect" not in ursula.read("/participants/p2")

    table = api.export().query("day == 2")
    assert {"capped", "randomized"} <= set(table.query("participant == 'p1'").reason)
    pages = {}
    for point in table.itertuples():
        path = f"/participants/{point.participant}/decisions/{point.date}/{point.slot}?component={point.component}"
        text = ursula.read(path)
        assert f"Probability of sending {point.probability:.1%}" in text and "another probability" not in text
        assert f"Burden {point.burden:.4g}" in text
        assert ("allows at most 2 a day and none within 1 decision point" in text) == (point.reason == "capped")
        if point.action:
            assert f"a {point.option} suggestion was sent" in text
            assert f"Probability of {point.option} {getattr(point, f'probability_{point.option}'):.1%}" in text
        pages.setdefault(point.participant, [cora.source(f"/participants/{point.participant}")]).append(
            cora.source(path)
        )
    first, second, third = ("".join(own).replace(id, "") for id, own in pages.items())
    assert first == second == third
    assert not re.search(r"\b(Sent a day|Sends a day|not sent|Expected)\b", cora.read() + cora.read("/report"))

    assert ursula.submit("/enrol", id="p4", arm="control", stratum="north", confirm="y")
    assert cora.submit("/enrol", id="p5", arm="no such field for her", confirm="y")
    assert '"north","control"' in ursula.source("/exports/participants.csv")
    api.sql("UPDATE decisions SET probability = 0.95 WHERE available AND participant = 1")
    api.sql("UPDATE participants SET learned_study_version = NULL, changed_date = start_date")
    api.update()
    assert "p1" in ursula.read("/participants?check=probabilities")
    assert "would unblind you" in cora.read("/participants?check=probabilities")
    assert "Someone who is unblinded should look" in cora.read()


@sqlite_only
def test_a_share_of_outcomes_does_not_show_a_blinded_account_that_points_were_capped(start, visit):
    api = start(two_nudges(), rehearsal=False)
    api.enrol(arm="adaptive")
    for slot in range(1, 5):
        api.decide(slot=slot)
    api.sql(
        "UPDATE decisions SET action = 0, capped = slot = 2, available = slot != 2, probability = 0.5 * (slot != 2)"
    )
    api.outcome(slot=1)
    assert "Outcomes received 33%" in visit(api, "ursula", blinded=False).read("/participants/ann")
    cora = visit(api, "cora")
    assert "Outcomes received 25%" in cora.read("/participants/ann")
    assert "25%" in cora.read("/participants")


def test_nothing_is_due_before_the_enrolment_or_before_its_component_was_added(start, visit):
    plain = "slots_per_day = {}\noutcome.kind = 'binary'\npolicy.allocation = {{rule = 'fixed', probabilities = [0.5]}}"
    one = f"name = 'late'\n[components.walk]\n{plain.format(5)}"
    api = start(parse_study(one), rehearsal=False)
    api.enrol(start=-20)
    api.set_clock(8)
    amend(api.trial, parse_study(f"{one}\n[components.diary]\n{plain.format(2)}"))
    api.set_clock(10)
    assert re.findall(r"count once asked (\d+) (\d+)", visit(api, "cora").read("/report")) == [("30", "50"), ("4", "4")]


@sqlite_only
def test_a_change_of_study_before_anybody_was_enrolled_is_no_amendment(real, visit):
    for day, gamma in enumerate([0.9, 0.8]):
        real.set_clock(day)
        amend(real.trial, revise_study(real.trial.current().study, policy={"gamma": gamma}))
        real.set_clock(day, 13)
        real.enrol(f"p{day}")
    assert f"Amendments to the study {on(1)} 1 1" in visit(real, "cora").read("/report")
