import pandas as pd
import pytest

from examples.backend import Backend
from service.audit.audit import audit
from tests.policy.designs import two_nudges
from tests.service.driver import home, on
from tests.service.network import Network
from tests.service.servers import ADMIN_TOKEN


def item(id="ann", day=0, slot=1, **more):
    return {"participant": id, "date": str(on(day)), "slot": slot, "available": True, **more}


def batch(api, items, **options):
    return api.call("POST", "/v1/decisions", {"decisions": items}, **options)["results"]


def test_a_batch_gives_what_single_requests_would(start, new_database):
    singly, together = start(two_nudges()), start(two_nudges(), url=new_database())
    together.trial.secret = singly.trial.secret
    ids = {"a": "adaptive", "b": "adaptive", "c": "uniform"}
    for api in singly, together:
        for id, arm in ids.items():
            api.enrol(id, arm=arm)
    for day in range(3):
        places = [("walk", 3), ("walk", 1), ("diary", 1), ("walk", 5), ("walk", 1), ("diary", 2), ("walk", 4)]
        items = [item(id, day, slot, component=name, context={"stress": slot}) for name, slot in places for id in ids]
        expected = []
        for each in items:
            reply = singly.decide(
                each["participant"], day, each["slot"], True, each["context"], component=each["component"]
            )
            expected.append({"status": singly.reply.status_code} | reply)
        assert batch(together, items) == expected
        assert batch(together, items) == [result | {"status": 200} for result in expected]
        for api in singly, together:
            api.outcome("a", day, 3, 900)
            api.update(day)
    pd.testing.assert_frame_equal(singly.export(), together.export())


def test_each_item_has_its_own_result(real):
    token = real.enrol()
    for id in "paused", "damaged":
        real.enrol(id)
    real.call("POST", f"{home('paused')}/pause")
    real.sql("UPDATE participants SET pauses = '[[' WHERE id = 'damaged'")
    bad = [item(slot=6), item(day=5), item(context={"location": "gym"}), 7, item(component=3)]
    bad.append(item(component="wlak"))  # not 404, which says that the participant is gone
    results = batch(real, [*bad, item("nobody"), item("damaged"), item("paused"), item(), item(available=False)])
    assert [result["status"] for result in results] == [422] * 6 + [404, 500, 200, 201, 200]
    assert [result["errors"][0]["field"] for result in results[:3]] == ["slot", "date", "context.location"]
    assert [result["reason"] for result in results[-3:]] == ["paused", "randomized", "randomized"]
    assert [result["status"] for result in batch(real, [item("paused"), item(slot=2)], token=token)] == [403, 201]
    assert batch(real, []) == []
    real.call("POST", "/v1/decisions", {"decisions": [item()] * 1001}, status=422)
    assert real.sql("SELECT count(*) FROM decisions") == [(2,)]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_the_example_backend_pushes_what_was_decided_though_replies_are_lost(real, monkeypatch):
    monkeypatch.setattr("examples.backend.BATCH", 4)
    monkeypatch.setattr("examples.backend.time.sleep", lambda seconds: None)
    network, pushed, ids = Network(real.app), [], [f"p{number}" for number in range(10)]
    fates = iter(["reply lost", "arrives", "busy", "request lost"])
    network.fate = lambda: next(fates, "arrives")
    for id in ids:
        real.enrol(id)

    def push(item, decision):
        pushed.append(item["participant"])
        return len(pushed) > 1

    backend = Backend(network.client(ADMIN_TOKEN), push)
    assert backend.decide([item(id) for id in [*ids, "gone"]])[-1]["status"] == 404
    backend.record_outcomes([{"participant": id, "date": str(on(0)), "slot": 1, "value": 50} for id in ids])
    table = real.export()
    assert table.participant[table.action == 1].tolist() == pushed
    assert table.participant[table.delivered == 0].tolist() == pushed[:1]
    assert table.outcome.tolist() == [50] * 10
    assert audit(real.trial).differences == []
