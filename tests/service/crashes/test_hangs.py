"""The short form of `benchmarks/service/hangs.py`, which has the exact times.

Each hang lasts at most 4 s, and more requests than there are callers must be refused while it does.
"""

import random
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import pairwise

import httpx
import psycopg
import pytest

from service.storage.waiting import DatabaseUnavailable, waiting_up_to
from service.worker import LINGER_SECONDS
from tests.service.crashes import hangs
from tests.service.crashes.hangs import STALLS, WHILE_HUNG, endure, stalled
from tests.service.driver import on
from tests.service.proxies import nginx, pgbouncer, program
from tests.service.servers import Server

sqlite_only = pytest.mark.parametrize("backend", ["sqlite"])
postgresql_only = pytest.mark.parametrize("backend", ["postgresql"])


def needs(*names):
    return pytest.mark.skipif(not all(map(program, names)), reason=f"needs {' and '.join(names)}")


def assert_refused_in_time(server, hang):
    endured = endure(server, hang, 4, briefly=True)
    assert endured.statuses == WHILE_HUNG
    assert endured.refused > hangs.CALLERS


@sqlite_only
def test_sqlite_behind_a_held_lock_file_or_an_outside_writer(serve, database_url):
    server = serve("--rehearsal", "--no-updates")
    assert_refused_in_time(server, hangs.lock_file_held(database_url))
    assert_refused_in_time(server, hangs.outside_writer(database_url))


@postgresql_only
def test_postgresql_frozen_or_without_its_standby(serve, postgres, cli):
    server = serve("--rehearsal", "--no-updates")
    assert_refused_in_time(server, hangs.frozen(postgres))
    assert_refused_in_time(server, hangs.standby_absent(postgres))
    assert cli("audit", "--json")["decisions"] > 0


@needs("pgbouncer")
@postgresql_only
def test_a_small_session_pool_is_shared_and_given_back(database_url, tmp_path):
    with pgbouncer(database_url, "session", 4) as url, Server(url, tmp_path, "--rehearsal", "--no-updates") as server:
        assert endure(server, nullcontext(), 4, briefly=True).refused == 0
        assert_refused_in_time(server, hangs.pool_taken(url, 4))


@needs("pgbouncer")
@postgresql_only
def test_a_transaction_pool_serves_learns_and_keeps_no_setting_of_ours(start, database_url):
    with pgbouncer(database_url, "transaction", 4) as url:
        api = start(url=url)
        api.enrol()
        with psycopg.connect(url, prepare_threshold=None) as other:
            for day in range(3):
                api.decide(day=day, status=201)
                other.execute("SELECT 1")  # it takes the session that the service has just used
                api.outcome(day=day)
                assert other.execute("SHOW lock_timeout").fetchall() == [("0",)]
                other.commit()
                assert api.update(day)["posteriors"] == 1
            assert other.execute("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'").fetchall() == [(0,)]


@postgresql_only
def test_a_slow_report_is_not_mistaken_for_a_hang(api):
    with waiting_up_to(0.1):
        with api.trial.database.reading() as connection:
            assert connection.exec_driver_sql("SELECT 1 FROM pg_sleep(0.5)").scalar() == 1
        with pytest.raises(DatabaseUnavailable, match="did not answer"), api.trial.database.writing() as connection:
            connection.exec_driver_sql("SELECT pg_sleep(5)")


@sqlite_only
def test_stalled_and_malformed_requests_hold_up_nobody_and_reach_no_log(serve):
    server = serve("--rehearsal", "--workers", 1)

    def status(request):
        with socket.create_connection(("127.0.0.1", server.port), timeout=10) as client:
            client.sendall(request)
            return int(client.recv(1000).split()[1])

    with stalled(server.port, STALLS[:3] * 30 + STALLS[3:]) as longest_stay:
        body = {"timezone": "UTC", "start_date": str(on(0))}
        assert server.client.put("/v1/participants/ann", json=body, timeout=3).status_code == 201
        assert status(hangs.HEAD + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n{}\r\n0\r\n\r\n") == 400
        for header in (b"Authorization Bearer a-secret", b"Authorization : Bearer a-secret", b"X: a\r\n a-secret"):
            assert status(hangs.HEAD + header + b"\r\n\r\n") == 400
        assert status(b"GET /v1/participants/a-patient a-secret HTTP/1.1\r\n\r\n") == 400
        assert longest_stay() > 3
    log = server.log.read_text()
    assert "Invalid request" in log
    assert not any(text in log for text in ("a-secret", "a-patient", "traceback"))


@sqlite_only
def test_more_busy_connections_than_threads_are_all_answered_however_their_requests_are_cut_up(serve):
    server, request = serve("--rehearsal", "--workers", 1), b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"
    stream = request * 40

    def replies(seed):
        """Pieces hold part of a request or several, with gaps on both sides of a thread's wait for the next."""
        rng, received = random.Random(seed), b""
        with socket.create_connection(("127.0.0.1", server.port), timeout=10) as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            for start, stop in pairwise([0, *sorted(rng.sample(range(1, len(stream)), 40)), len(stream)]):
                client.sendall(stream[start:stop])
                time.sleep(rng.choice([0, 0.5, 2]) * LINGER_SECONDS)
            client.shutdown(socket.SHUT_WR)
            while data := client.recv(65536):
                received += data
        return received.count(b"HTTP/1.1 200 OK")

    assert replies(0) == 40
    with ThreadPoolExecutor(20) as clients:
        assert list(clients.map(replies, range(20))) == [40] * 20


@needs("nginx", "openssl")
@sqlite_only
def test_nginx_as_documented_bears_500_stalled_clients_and_logs_no_id(serve, tmp_path):
    server = serve("--rehearsal", "--workers", 1)
    (folder := tmp_path / "nginx").mkdir()
    with nginx(server, folder) as port:
        tls = ssl.create_default_context(cafile=folder / "trial.pem")
        with (
            httpx.Client(base_url=f"https://127.0.0.1:{port}", verify=tls, trust_env=False, timeout=3) as client,
            stalled(port, STALLS * 100, tls) as longest_stay,
        ):
            assert client.get("/readyz").status_code == 200
            assert client.put("/v1/participants/a-patient", content=bytes(2 << 20)).status_code == 413
            server.kill()
            assert client.get("/v1/participants/a-patient").status_code == 502
            assert longest_stay() > 3
    assert not any("a-patient" in log.read_text() for log in folder.glob("*.log"))
