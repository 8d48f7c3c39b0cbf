from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from service.trial.decisions import decide, decide_many
from service.trial.participants import get_participant
from service.trial.points import Request
from tests.service.driver import home, on
from tests.service.trial.capping import SLOTS, breaks, capped_study, try_to_break_the_cap


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize(("per_day", "gap"), [(2, 0), (None, 2), (2, 1)])
def test_no_order_of_requests_retries_and_spells_offline_breaks_a_cap(start, per_day, gap):
    api = start(capped_study(per_day, gap))
    table = pd.concat(try_to_break_the_cap(api, seed) for seed in range(4))
    capped = table[table.reason == "capped"]
    assert (capped[["available", "probability", "action"]] == 0).all(axis=None)
    assert set(capped.posterior_version.isna()) == {True, False}, "some were capped offline, and some online"


def test_a_cap_holds_when_single_requests_and_batches_race(start):
    api = start(capped_study(2, 1))
    api.enrol()
    requests = [Request(on(day), slot, True, {}) for day in range(3) for slot in range(1, SLOTS + 1)]

    def ask(turn):
        order = requests[3 * turn :] + requests[: 3 * turn]
        if turn % 2:
            return dict(zip(map(str, order), decide_many(api.trial, [("ann", each) for each in order]), strict=True))
        return {str(each): decide(api.trial, get_participant(api.trial, "ann"), *each) for each in order}

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(ask, range(6)))
    table = api.export()
    for request, action in zip(requests, table.action, strict=True):
        assert {answer[str(request)][0].action for answer in answers} == {action}
        assert sum(answer[str(request)][1] for answer in answers) == 1
    sends = table[table.action > 0]
    assert len(sends) >= 3
    assert not breaks(api.trial.current().study.policy.cap, list(zip(sends.day, sends.slot, strict=True)))


@pytest.mark.parametrize("backend", ["sqlite"])
def test_the_schedule_is_as_long_as_the_study_says_and_keeps_the_cap_by_itself(start):
    api = start(capped_study(2, 1))
    api.enrol()
    sent = next(slot for slot in range(1, SLOTS + 1) if api.decide(slot=slot)["action"])
    schedule = api.call("GET", f"{home('ann')}/fallback?start={on(0)}")
    api.call("GET", f"{home('ann')}/fallback?start={on(0)}&days=10", status=422)
    assert len(schedule["decisions"]) == 9 * SLOTS
    assert schedule["cap"] == {
        "per_day": 2,
        "gap": 1,
        "slots_per_day": SLOTS,
        "sent": [{"date": str(on(0)), "slot": sent}],
    }
    sends = {divmod(at, SLOTS) for at, entry in enumerate(schedule["decisions"]) if entry["action"]}
    assert len(sends) > 12
    assert not breaks(api.trial.current().study.policy.cap, sends | {(0, sent - 1)})
