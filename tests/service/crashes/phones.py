"""Phones that keep a rehearsal server busy, retry whatever fails, and note all that it acknowledges."""

import json
import random
import threading
import time
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple

from tests.service.driver import on
from tests.service.servers import ADMIN_TOKEN, wait_until

THREADS, SLOTS = 6, 5
HUNG_SECONDS = 15


class Refusal(NamedTuple):
    seconds: float
    retry_after: str | None


class Phones:
    """For a `with` block. Nothing is sent again once it is acknowledged, so a retry cannot hide a loss."""

    def __init__(self, port, ids, seed):
        self.port, self.day = port, 0
        self.decisions, self.outcomes = {}, {}  # by participant, date and slot
        self.refusals, self.broken = [], []  # each 503, and each request whose connection failed
        self.faults = Counter()  # what must never happen
        self._stopping, self._deadline = threading.Event(), float("inf")
        self._threads = [
            threading.Thread(target=self._run, args=(ids[index::THREADS], random.Random(seed + index)), daemon=True)
            for index in range(THREADS)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, kind, *error):
        """Each finishes the request that it is making, so that the notes and the database must agree exactly."""
        self._deadline = time.monotonic() + (0 if kind else 60)
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def wait_for_decisions(self, count):
        wanted = len(self.decisions) + count
        wait_until(lambda: len(self.decisions) >= wanted or self.faults)
        assert not self.faults, self.faults

    def _run(self, ids, rng):
        try:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=HUNG_SECONDS)) as connection:
                self._play(connection, ids, rng)
        except Exception as error:
            self.faults[repr(error)] += 1

    def _play(self, connection, ids, rng):
        waiting, taken = [], 0  # points that may get a late outcome or a correction
        while not self._stopping.is_set():
            id = ids[int(len(ids) * rng.random() ** 3)]  # the first few have long histories
            point = id, on(self.day + taken // 20), rng.randint(1, SLOTS)  # when a day is used up, go on to the next
            if point in self.decisions:
                taken += 1
                continue
            self.decisions[point], taken = self._decide(connection, point, rng), 0
            waiting.append(point)
            if rng.random() < 0.7:
                self._report(connection, point, rng)
            if rng.random() < 0.3:
                self._report(connection, rng.choice(waiting), rng)

    def _decide(self, connection, point, rng):
        path = "/v1/participants/{}/decisions/{}/{}".format(*point)
        body = {"available": rng.random() < 0.85, "context": {"steps_sd_7d": rng.randrange(1500)}}
        if rng.random() < 0.1:
            schedule = self._call(connection, "GET", "/v1/participants/{}/fallback?start={}&days=1".format(*point))
            action = schedule["decisions"][point[2] - 1]["action"] * body["available"]
            path, body = f"{path}/fallback", body | {"action": action, "study_version": schedule["study_version"]}
        reply = self._call(connection, "PUT", path, body)
        return reply["action"], reply["probability"], reply["reason"], body["context"]["steps_sd_7d"]

    def _report(self, connection, point, rng):
        body = {"value": rng.randrange(3000)}
        self._call(connection, "PUT", "/v1/participants/{}/decisions/{}/{}/outcome".format(*point), body)
        self.outcomes[point] = body["value"]

    def _call(self, connection, method, path, body=None):
        while time.monotonic() < self._deadline:
            if random.random() < 0.2:
                connection.close()  # or one worker might keep every phone to itself
            began = time.perf_counter()
            try:
                connection.request(
                    method, path, body and json.dumps(body).encode(), {"Authorization": f"Bearer {ADMIN_TOKEN}"}
                )
                reply = connection.getresponse()
                text = reply.read()
            except (ConnectionError, HTTPException) as error:
                connection.close()
                if not isinstance(error, ConnectionRefusedError):
                    self.broken.append(path)
            else:
                if reply.status in (200, 201):
                    return json.loads(text)
                assert reply.status == 503, (reply.status, text)
                self.refusals.append(Refusal(time.perf_counter() - began, reply.getheader("Retry-After")))
            time.sleep(0.05)
        raise TimeoutError("the service did not come back")
