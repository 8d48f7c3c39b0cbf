"""The example client, on a network that drops requests and replies."""

import random

import httpx
import numpy as np
import pytest

from examples.phone import Phone
from service.audit.audit import audit
from tests.service.driver import on

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])


class Network(httpx.WSGITransport):
    def __init__(self, app):
        super().__init__(app)
        self.fate = lambda: "arrives"

    def handle_request(self, request):
        if (fate := self.fate()) == "request lost":
            raise httpx.ConnectError(fate)
        if fate == "busy":
            return httpx.Response(503)
        reply = super().handle_request(request)
        if fate == "reply lost":
            reply.close()
            raise httpx.ReadTimeout(fate)
        return reply


@pytest.fixture
def network(real):
    return Network(real.app)


@pytest.fixture
def phone(real, network, tmp_path):
    """Each call starts the app afresh."""
    headers = {"Authorization": f"Bearer {real.enrol()}"}
    with httpx.Client(base_url="http://stepcue.test", transport=network, headers=headers) as client:
        yield lambda: Phone(client, "ann", tmp_path / "phone.json")


def test_the_export_is_what_the_participant_saw_whatever_the_network_did(real, network, phone):
    rng, shown = random.Random(0), []
    phone().sync(on(0))
    network.fate = lambda: rng.choices(["arrives", "request lost", "reply lost", "busy"], [15, 1, 1, 1])[0]
    for day in range(20):
        real.set_clock(day)
        real.update()
        for slot in range(1, 6):
            shown.append(phone().should_suggest(on(day), slot, rng.random() < 0.8, {"temperature": day}))
            assert not phone().should_suggest(on(day), slot, True, {})
            phone().record_outcome(on(day), slot, 10 * day + slot)
        phone().sync(on(day))
    network.fate = lambda: "arrives"
    assert phone().sync(on(19))

    table = real.export()
    assert table.action.tolist() == shown
    np.testing.assert_array_equal(table.outcome, 10 * table.day + table.slot)
    assert 20 < (table.reason == "fallback").sum() < 80
    assert real.sql("SELECT count(*) FROM decisions")[0][0] > 100, "some points have a decision and a report"
    assert audit(real.trial).differences == []


def test_past_its_schedule_a_phone_sends_nothing_and_is_logged_as_unavailable(real, network, phone):
    phone().sync(on(0))
    network.fate = lambda: "request lost"
    shown = [phone().should_suggest(on(day), slot, True, {}) for day in range(5) for slot in range(1, 6)]
    assert not phone().sync(on(4))
    real.set_clock(4)
    network.fate = lambda: "arrives"
    phone().sync(on(4))
    table = real.export()
    assert table.action.tolist() == shown
    assert table.probability.tolist() == [0.3] * 15 + [0] * 10
    assert table.available.tolist() == [1] * 15 + [0] * 10


def test_a_refused_item_does_not_block_the_queue(real, phone):
    slot = next(slot for slot in range(1, 6) if phone().should_suggest(on(0), slot, True, {}) or slot == 5)
    phone().record_outcome(on(0), slot, -1)
    phone().record_never_shown(on(0), slot)
    phone().record_outcome(on(0), slot, 7)
    assert phone().sync(on(0))
    last = real.export().iloc[-1]
    assert (last.outcome, last.delivered == 0) == (7, last.action == 1)
