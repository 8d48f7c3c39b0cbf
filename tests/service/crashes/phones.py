"""Phones that keep a rehearsal server busy, retry whatever fails, and note all that it acknowledges.

A backend works beside them in batches, on points of its own and on those that the phones are asking for just then.
"""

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

THREADS, SLOTS, BATCH = 6, 5, 40
HUNG_SECONDS = 15


class Refusal(NamedTuple):
    seconds: float
    retry_after: str | None


class Phones:
    """For a `with` block. Nothing is sent again once it is acknowledged, so a retry cannot hide a loss."""

    def __init__(self, port, ids, seed):
        self.port, self.seed, self.day = port, seed, 0
        self.decisions, self.outcomes = {}, {}  # by participant, date and slot
        self.refusals, self.broken = [], []  # each 503, and each request whose connection failed
        self.faults = Counter()  # what must never happen
        self.asked, self.batched, self.raced = 0, 0, 0  # points decided by a phone, by the backend, and by both
        self._created, self._asking = set(), set()
        self._lock = threading.Lock()
        self._stopping, self._deadline = threading.Event(), float("inf")
        parts = [*((self._play, ids[index::THREADS]) for index in range(THREADS)), (self._send_batches, ids)]
        self._threads = [
            threading.Thread(target=self._run, args=(*part, random.Random(seed + index)), daemon=True)
            for index, part in enumerate(parts)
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
        wanted = self.asked + count
        wait_until(lambda: self.asked >= wanted or self.faults)
        assert not self.faults, self.faults

    def _run(self, part, ids, rng):
        try:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=HUNG_SECONDS)) as connection:
                part(connection, ids, rng)
        except Exception as error:
            self.faults[repr(error)] += 1

    def _play(self, connection, ids, rng):
        waiting, taken = [], 0  # points that may get a late outcome or a correction
        while not self._stopping.is_set():
            id = ids[int(len(ids) * rng.random() ** 3)]  # the first few have long histories
            point = id, on(self.day + taken // 20), rng.randint(1, SLOTS)  # when a day is used up, go on to the next
            if point in self.decisions or self._facts(point)[0] == "backend":
                taken += 1
                continue
            self._decide(connection, point)
            taken = 0
            waiting.append(point)
            if rng.random() < 0.7:
                self._report(connection, point, rng)
            if rng.random() < 0.3:
                self._report(connection, rng.choice(waiting), rng)

    def _facts(self, point):
        """Who decides a point and what they send, which all who ask for it agree on."""
        rng = random.Random(f"{self.seed} {point}")
        [way] = rng.choices(["phone", "fallback", "backend"], [7, 1, 2])
        return way, {"available": rng.random() < 0.85, "context": {"steps_sd_7d": rng.randrange(1500)}}

    def _decide(self, connection, point):
        path, (way, body) = "/v1/participants/{}/decisions/{}/{}".format(*point), self._facts(point)
        if way == "fallback":
            schedule = self._call(connection, "GET", "/v1/participants/{}/fallback?start={}&days=1".format(*point))
            action = schedule["decisions"][point[2] - 1]["action"] * body["available"]
            path, body = f"{path}/fallback", body | {"action": action, "study_version": schedule["study_version"]}
        else:
            self._asking.add(point)
        self._note(point, self._call(connection, "PUT", path, body))
        self._asking.discard(point)
        self.asked += 1

    def _send_batches(self, connection, ids, rng):
        def send(what, points, bodies):
            items = [
                {"participant": id, "date": str(date), "slot": slot, **body}
                for (id, date, slot), body in zip(points, bodies, strict=True)
            ]
            return self._call(connection, "POST", f"/v1/{what}", {what: items})["results"] if items else []

        while not self._stopping.wait(0.05):
            drawn = {(rng.choice(ids), on(self.day), rng.randint(1, SLOTS)) for _ in range(5 * BATCH)}
            own = [point for point in drawn if point not in self.decisions and self._facts(point)[0] == "backend"]
            points = [*own, *self._asking.copy()]
            for point, result in zip(
                points, send("decisions", points, [self._facts(p)[1] for p in points]), strict=True
            ):
                self._note(point, result)
            values = {point: rng.randrange(3000) for point in own}
            assert all(
                done == {"status": 200} for done in send("outcomes", own, [{"value": v} for v in values.values()])
            )
            self.outcomes |= values
            self.batched += len(own)

    def _note(self, point, reply):
        said = reply["action"], reply["probability"], reply["reason"], self._facts(point)[1]["context"]["steps_sd_7d"]
        with self._lock:
            self.raced += point in self.decisions
            assert self.decisions.setdefault(point, said) == said, "a point got two answers"
            if reply["status"] == 201:
                assert point not in self._created, "a point was new twice"
                self._created.add(point)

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
                    answer = json.loads(text)
                    if all(result["status"] != 503 for result in answer.get("results", ())):
                        return {"status": reply.status} | answer
                    continue
                assert reply.status == 503, (reply.status, text)
                self.refusals.append(Refusal(time.perf_counter() - began, reply.getheader("Retry-After")))
            time.sleep(0.05)
        raise TimeoutError("the service did not come back")
