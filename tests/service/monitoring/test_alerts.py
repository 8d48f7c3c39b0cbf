"""The webhook, against a server on loopback."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from service.monitoring.alerts import alert
from service.trial.trial import Trial
from tests.service.monitoring.staged import WELL, enrol_and_live, live


@pytest.fixture
def webhook(monkeypatch):
    """It keeps what it is `posted`, and answers with its `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posted, server.status, server.url = [], 204, f"http://127.0.0.1:{server.server_port}/secret-hook"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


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
