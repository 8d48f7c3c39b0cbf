"""What a coordinator does, through Flask's client."""

import re

import pytest

from tests.service.driver import on

ANN = "/participants/ann"
pytestmark = pytest.mark.parametrize("backend", ["sqlite"])  # the browser's test has both


def token_in(text):
    return (re.findall(r"\b[0-9a-f]{48}\b", text) or [None])[0]


def kinds(api):
    return [kind for (kind,) in api.sql("SELECT kind FROM events ORDER BY revision")]


def test_a_token_is_shown_only_to_the_form_that_made_it(real, visit):
    cora, details = visit(real, "cora"), {"id": " ann ", "timezone": "America/New York", "confirm": "y"}
    form = cora.fill("/enrol", **details)
    token = token_in(cora.send("/enrol", form))
    assert real.call("GET", "/v1/participants/ann", token=token)["timezone"] == "America/New_York"
    assert token_in(cora.send("/enrol", form)) == token
    for other in ({}, {"timezone": "UTC"}):
        text = cora.submit("/enrol", 422, **details | other)
        assert ("already enrolled" in text, token_in(text)) == (True, None)

    lost = cora.fill(f"{ANN}/token", reason="Lost on a bus", confirm="y")
    new = token_in(cora.send(f"{ANN}/token", lost))
    assert token != new == token_in(cora.send(f"{ANN}/token", lost))
    real.call("GET", "/v1/participants/ann", token=new)
    assert token_in(cora.send("/enrol", form) + cora.source(ANN)) is None
    assert kinds(real) == ["enrolment", "token"]


def test_an_old_form_sent_again_undoes_nothing_but_an_edited_one_counts(real, visit):
    real.enrol()
    cora = visit(real, "cora")
    pause = cora.fill(f"{ANN}/pause", reason="Flu")
    assert f"Paused since {on(0)}, with no return booked." in cora.send(f"{ANN}/pause", pause)
    cora.submit(f"{ANN}/resume", reason="Better")
    assert "Active." in cora.send(f"{ANN}/pause", pause)
    assert "changed nothing" in cora.submit(f"{ANN}/resume", reason="Again")
    note = cora.fill(f"{ANN}/note", reason="Rang")
    for form in (note, note, note | {"reason": "Rang twice"}):
        cora.send(f"{ANN}/note", form)
    assert kinds(real) == ["enrolment", "pause", "resumption", "note", "note"]


def test_the_state_and_what_is_booked_are_in_words_with_who_and_why(real, visit):
    token, cora = real.enrol(), visit(real, "cora")
    text = cora.submit(f"{ANN}/pause", date=on(7), until=on(14), reason="<b>Holiday</b>")
    assert f"Active. A pause is booked from {on(7)}, back on {on(14)}." in text
    assert f"2031-03-03 12:00 UTC cora Booked a pause from {on(7)}, back on {on(14)} <b>Holiday</b>" in text
    assert "<b>" not in cora.source(ANN)
    assert f"active, pause from {on(7)}" in cora.read("/participants")
    assert "A pause is booked" not in cora.submit(f"{ANN}/cancel?date={on(7)}", reason="Called off")

    real.call("PUT", "/v1/participants/ann/timezone", {"timezone": "+01:00", "reason": "Travel"}, token=token)
    text = cora.submit(f"{ANN}/dates", start_date=on(2), end_date=on(40), reason="Typo")
    assert f"Starts on {on(2)}." in text
    assert f"cora Changed the start date to {on(2)} and the end date to {on(40)} Typo" in text
    assert "phone Changed the time zone to +01:00 Travel" in text
    assert "Changed the end date to none" in cora.submit(f"{ANN}/dates", end_date="", reason="Open")
    assert f"Withdrew on {on(0)}." in cora.submit(f"{ANN}/withdraw", reason="Moved", confirm="y")
    assert '"cora","withdrawal","Withdrawn","Moved"' in cora.source("/exports/changes.csv")


def test_a_mistake_is_named_beside_its_field_and_changes_nothing(real, visit):
    real.enrol()
    real.decide()
    cora, new = visit(real, "cora"), {"id": "bob", "confirm": "y"}
    for path, answers, cause in [
        ("/enrol", new | {"id": "b/ob"}, "Use up to 64 letters"),
        ("/enrol", new | {"timezone": "Mars"}, "Choose one from the list"),
        ("/enrol", new | {"start_date": "1927-03-03"}, "more than two years"),
        ("/enrol", new | {"end_date": "9999-12-31"}, "Expected a date from"),
        ("/enrol", {"id": "bob"}, "Tick this"),
        (f"{ANN}/pause", {"reason": " "}, "required"),
        (f"{ANN}/pause", {"reason": "x", "date": "3/4/31"}, "Not a valid date"),
        (f"{ANN}/pause", {"reason": "x", "date": on(5), "until": on(5)}, "after the pause starts"),
        (f"{ANN}/note", {"reason": "a\0b"}, "plain text"),
        (f"{ANN}/note", {"reason": "x" * 2001}, "longer than 2000"),
        (f"{ANN}/dates", {"reason": "x", "start_date": on(-1)}, "It must stay"),
        (f"{ANN}/withdraw", {"reason": "x"}, "Tick this"),
        (f"{ANN}/token", {"reason": "x"}, "Tick this"),
    ]:
        assert cause in cora.submit(path, 422, **answers)
    form = cora.fill(f"{ANN}/note", reason="x")
    assert "not made for this login" in visit(real, "carl").send(f"{ANN}/note", form, 403)
    assert "nothing was changed" in visit(real).send(f"{ANN}/note", form, 403)
    cora.read(f"{ANN}/erase", 404)
    assert kinds(real) == ["enrolment"]
