"""The example client, on a network that drops requests and replies."""

import random

import numpy as np
import pytest

from service.audit.audit import audit
from tests.service.driver import on
from tests.service.network import Network

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])


@pytest.fixture
def network(real):
    return Network(real.app)


@pytest.fixture
def phone(real, network, tmp_path):
    """Each call starts the app afresh."""
    token = real.enrol()
    return lambda: network.phone(token, "ann", tmp_path)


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


def test_the_queue_outlasts_a_wrong_token(real, network, phone, tmp_path):
    phone().sync(on(0))
    mixed_up = network.phone(real.enrol("bob"), "ann", tmp_path)
    shown = mixed_up.should_suggest(on(0), 1, True, {})
    assert not mixed_up.sync(on(0))
    assert phone().sync(on(0))
    assert real.export()[["reason", "action"]].values.tolist() == [["fallback", shown]]


def test_a_phone_that_has_heard_of_a_withdrawal_is_not_restarted_by_a_backup(real, phone):
    real.call("POST", "/v1/participants/ann/withdraw")
    phone().sync(on(0))
    real.sql("UPDATE participants SET withdrawal_date = NULL")
    assert not any(phone().should_suggest(on(0), slot, True, {}) for slot in range(1, 6))
    assert real.export().empty
