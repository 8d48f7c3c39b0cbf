"""Ways in which a database or a client stops answering without closing its connection, and what callers then see."""

import fcntl
import itertools
import json
import select
import socket
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import psutil
import psycopg

from service.storage.connect import sqlite_file
from tests.service.driver import on
from tests.service.servers import ADMIN_TOKEN, wait_until

CALLERS = 60  # many more than a server has threads, so that requests queue
PAUSE_SECONDS = 0.2
HEAD = b"PUT /v1/participants/a-patient HTTP/1.1\r\nHost: trial\r\nAuthorization: Bearer %b\r\n" % ADMIN_TOKEN.encode()
STALLS = [
    b"",
    HEAD,
    HEAD + b'Content-Length: 50\r\n\r\n{"time',
    HEAD + b"Content-Length: 500000\r\n\r\n{",  # this and the next are read by a thread
    HEAD + b"Transfer-Encoding: chunked\r\n\r\n50\r\n{",
]
WHILE_HUNG = {"decision": {503}, "enrolment": {503}, "readyz": {503}, "healthz": {200}}
_numbers = itertools.count()


@contextmanager
def lock_file_held(url):
    with Path(f"{sqlite_file(url)}-write.lock").open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def outside_writer(url):
    with closing(sqlite3.connect(sqlite_file(url), timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def table_locked(url):
    with psycopg.connect(url) as other:
        other.execute("LOCK TABLE participants")
        yield


@contextmanager
def frozen(postgres):
    """SIGSTOP to every process of a cluster that the caller started."""
    master = psutil.Process(int((postgres.folder / "data" / "postmaster.pid").read_text().split()[0]))
    signalled = set()

    def all_stopped():
        """A signal takes a moment, in which the master may still start a process."""
        running = []
        for process in [master, *master.children()]:
            with suppress(psutil.NoSuchProcess):
                if process.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE):
                    process.suspend()
                    running.append(process)
        signalled.update(running)
        return not running

    try:
        wait_until(all_stopped)
        yield
    finally:
        for process in signalled:
            with suppress(psutil.NoSuchProcess):
                process.resume()


@contextmanager
def standby_absent(postgres):
    def require(name):
        admin.execute(f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
        admin.execute("SELECT pg_reload_conf()")

    with psycopg.connect(postgres.url("postgres"), autocommit=True) as admin:
        require("absent")
        try:
            wait_until(lambda: admin.execute("SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'").rowcount)
            yield
        finally:
            require("")


@contextmanager
def pool_taken(url, size):
    """Other clients hold every session of a pooler, which they can get only if the service gives its own back."""
    with ExitStack() as stack:
        for _ in range(size):
            stack.enter_context(psycopg.connect(url)).execute("SELECT 1")
        yield


class Reply(NamedTuple):
    kind: str
    began: float
    seconds: float
    status: int


class Endured(NamedTuple):
    statuses: dict[str, set[int]]  # of each kind of request, among those made and answered during the hang
    refused: int
    slowest_seconds: float  # of all requests, including those under way when it began
    recovery_seconds: float


def _requests(kind, server):
    """Those of one caller, without end."""
    enrolment = json.dumps({"timezone": "UTC", "start_date": str(on(0))}).encode()
    if kind == "enrolment":
        return (("PUT", f"/v1/participants/p{number}", enrolment) for number in _numbers)
    if kind == "decision":
        server.client.put(path := f"/v1/participants/p{next(_numbers)}", content=enrolment).raise_for_status()
        points = (f"{path}/decisions/{on(day)}/{slot}" for day in itertools.count() for slot in range(1, 6))
        return (("PUT", point, b'{"available": true, "context": {}}') for point in points)
    return itertools.repeat(("GET", f"/{kind}", None))


def endure(server, hang, seconds, briefly=False):
    """Keep a rehearsal server busy before, during and after `hang`.

    That lasts for `seconds`, or if `briefly` only until there are two new replies for each caller. One worker can
    give that many while the other still waits for the database, so there must also be one of each kind.
    """
    replies, stopping = [], threading.Event()

    def call(kind, requests):
        with closing(HTTPConnection("127.0.0.1", server.port, timeout=30)) as connection:
            for method, path, body in requests:
                began = time.monotonic()
                connection.request(method, path, body, {"Authorization": f"Bearer {ADMIN_TOKEN}"})
                (reply := connection.getresponse()).read()
                replies.append(Reply(kind, began, time.monotonic() - began, reply.status))
                if stopping.wait(PAUSE_SECONDS):
                    return

    def all_served(since):
        latest = {reply.kind: reply.status for reply in replies.copy() if reply.began > since}
        return latest == {"decision": 201, "enrolment": 201, "readyz": 200, "healthz": 200}

    kinds = ["decision"] * (CALLERS - 9) + ["enrolment", "readyz", "healthz"] * 3
    requests = [_requests(kind, server) for kind in kinds]
    with ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(call, *caller) for caller in zip(kinds, requests, strict=True)]
        try:
            wait_until(lambda: all_served(0), 20)
            with hang:
                began = time.monotonic()
                while time.monotonic() < began + seconds:
                    time.sleep(0.05)
                    new = [reply.kind for reply in replies.copy() if reply.began > began]
                    if briefly and len(new) > 2 * CALLERS and set(new) == set(kinds):
                        break
                ended = time.monotonic()
            wait_until(lambda: all_served(ended), 20)
            recovery = time.monotonic() - ended
        finally:
            stopping.set()
    for done in callers:
        done.result()
    during = [reply for reply in replies if began < reply.began < ended - reply.seconds]
    return Endured(
        {kind: {reply.status for reply in during if reply.kind == kind} for kind in set(kinds)},
        sum(reply.status == 503 for reply in during),
        max(reply.seconds for reply in replies),
        recovery,
    )


@contextmanager
def stalled(port, beginnings, tls=None):
    """A client for each of `beginnings` sends it and no more. Yields a call that gives the longest any stayed."""
    with ExitStack() as stack, select.epoll() as ending, ThreadPoolExecutor(1) as watcher:
        sent_at = {}

        def longest_stay():
            """It watches from the start, since the first clients may be dropped before the last has connected."""
            stays = []
            while len(stays) < len(beginnings):
                ended = ending.poll(15)
                assert ended, "a stalled client was kept"
                stays += [time.monotonic() - sent_at[descriptor] for descriptor, _ in ended]
            return max(stays)

        watching = watcher.submit(longest_stay)
        for beginning in beginnings:
            client = socket.create_connection(("127.0.0.1", port), timeout=30)
            client = stack.enter_context(tls.wrap_socket(client, server_hostname="127.0.0.1") if tls else client)
            client.sendall(beginning)
            sent_at[client.fileno()] = time.monotonic()
            ending.register(client, select.EPOLLRDHUP | select.EPOLLONESHOT)
        yield watching.result
