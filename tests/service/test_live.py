"""Through gunicorn, with two workers."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Barrier

import numpy as np
import pandas as pd
from prometheus_client.parser import text_string_to_metric_families

from policy import load_study
from tests import plain
from tests.service.driver import on
from tests.service.servers import ADMIN_TOKEN, wait_until

ENROLMENT = {"timezone": "UTC", "start_date": "2024-01-01"}


def assert_export_is_algorithm_1(cli, path, rows):
    cli("export", path)
    table = pd.read_csv(path, dtype={"participant": str})
    assert len(table) == rows
    for _, own in table.groupby("participant"):
        np.testing.assert_allclose(own.probability, plain.probabilities(load_study(), own), rtol=0, atol=1e-9)
    assert table.probability.nunique() > rows / 5
    assert cli("audit", "--json")["decisions"] == rows


def test_the_real_trial_rehearsed_gives_algorithm_1(serve, cli, data, tmp_path):
    server = serve("--rehearsal")
    cli("rehearse", data / "any.csv", "--url", server.url, "--token", ADMIN_TOKEN)
    assert_export_is_algorithm_1(cli, tmp_path / "export.csv", 7540)


def test_a_generated_trial_rehearsed_gives_algorithm_1(serve, cli, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.concat({id: plain.random_rows(rng, 12) for id in ("007", "b", "c")}, names=["participant"])
    table.reset_index(level=0).to_csv(tmp_path / "trial.csv", index=False)
    server = serve("--rehearsal")
    cli("rehearse", tmp_path / "trial.csv", "--url", server.url, "--token", ADMIN_TOKEN)
    assert_export_is_algorithm_1(cli, tmp_path / "export.csv", len(table))


def test_fifty_simultaneous_copies_store_one_decision_and_metrics_count_them_all(serve, cli, tmp_path):
    server, together = serve("--rehearsal"), Barrier(50)
    wait_until(lambda: len(server.workers()) == 2)

    def at_once(path, bodies):
        def send(body):
            together.wait()
            return server.client.put(path, json=body, headers={"Connection": "close"})

        with ThreadPoolExecutor(50) as pool:
            replies = list(pool.map(send, bodies))
        assert sorted(reply.status_code for reply in replies) == [200] * 49 + [201]
        assert len({reply.text for reply in replies}) == 1
        return replies[0].json()

    at_once("/v1/participants/ann", [ENROLMENT] * 50)
    bodies = [{"available": True, "context": {"steps_sd_7d": 20 * copy}} for copy in range(50)]
    decided = [at_once(f"/v1/participants/ann/decisions/2024-01-20/{slot}", bodies) for slot in range(1, 5)]
    cli("export", tmp_path / "export.parquet")
    stored = pd.read_parquet(tmp_path / "export.parquet")
    assert stored[["action", "probability", "reason", "day"]].to_dict("records") == decided

    samples = [
        s for family in text_string_to_metric_families(server.client.get("/metrics").text) for s in family.samples
    ]
    counts = {
        sample.labels["status"]: sample.value
        for sample in samples
        if sample.name == "stepcue_request_seconds_count" and sample.labels["route"].endswith("<slot>")
    }
    assert counts == {"201": 4, "200": 196}
    assert len(list(server.shared_folder().glob("histogram_*.db"))) == 2, "both workers answered"


def test_a_server_learns_by_itself_logs_no_secrets_and_stops_cleanly(serve, start, database_url, tmp_path):
    driver = start(rehearsal=False)
    then = datetime.now(UTC) - timedelta(days=3)
    day = (then.date() - on(0)).days
    driver.set_clock(day)
    token = driver.enrol("a-patient", start=day)
    driver.decide("a-patient", day)
    driver.outcome("a-patient", day)

    server = serve()
    wait_until(lambda: '"event":"update"' in server.log.read_text())
    assert driver.sql("SELECT last_day FROM posteriors")[0][0] in (1, 2)

    path = f"/v1/participants/a-patient/decisions/{datetime.now(UTC).date()}/1"
    headers = {"Authorization": f"Bearer {token}", "X-Request-Id": "from-the-proxy"}
    reply = server.client.put(path, json={"available": True, "context": {"steps_yesterday": 98765}}, headers=headers)
    assert (reply.status_code, reply.headers["X-Request-Id"]) == (201, "from-the-proxy")
    endless = (b" " * 65536 for _ in range(17))
    assert server.client.put(path, content=endless).status_code == 413

    server.client.close()
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(30) == 0
    log = server.log.read_text()
    assert "curl -X PUT" in log
    assert not any(secret in log for secret in (token, ADMIN_TOKEN, "a-patient", "98765"))
    [line] = [json.loads(line) for line in log.splitlines() if "from-the-proxy" in line]
    assert (line["route"], line["status"]) == ("/v1/participants/<id>/decisions/<date>/<slot>", 201)
    assert not server.shared_folder()
