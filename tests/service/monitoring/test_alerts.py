"""The webhook, against a server on loopback."""

import json
from concurrent.futures import ThreadPoolExecutor

from service.monitoring.alerts import alert
from service.trial.trial import Trial
from tests.service.monitoring.staged import WELL, enrol_and_live, live


def test_red_and_the_recovery_are_each_posted_once_whatever_the_number_of_servers(real, webhook, caplog):
    def turn(day, hour):
        real.set_clock(day, hour)
        replicas = [Trial(real.trial.database, real.trial.clock) for _ in range(4)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(alert, replicas, [webhook.url] * 4))
        posted, webhook.posted = webhook.posted, []
        return posted

    def summary(day, hour):
        return [(one["number"], one["event"], list(one["checks"])) for one in turn(day, hour)]

    enrol_and_live(real, {"patient-7": WELL}, 1)
    assert summary(1, 12) == []
    real.set_clock(4)
    real.update()
    webhook.status = 503
    assert summary(4, 12) == [(1, "red", ["phones"])]
    assert (caplog.records[-1].facts, "secret" in caplog.text) == ({"cause": "the webhook answered 503"}, False)
    webhook.status = 200
    [message] = turn(4, 13)
    assert (message["number"], message["text"]) == (1, "Stepcue: heartsteps is red. Silent phones: 1 red.")
    assert "patient" not in json.dumps(message)
    assert summary(4, 14) == []
    assert summary(6, 12) == [(2, "red", ["posteriors", "phones"])]
    real.update()
    assert summary(6, 13) == []
    live(real, {"patient-7": WELL}, [6])
    assert summary(7, 12) == [(3, "recovered", [])]
    assert summary(7, 13) == []
