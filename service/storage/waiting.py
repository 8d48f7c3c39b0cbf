"""How long a caller waits for the database, and what keeps requests from piling up when it has stopped answering."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from stepcue.errors import StepcueError

REQUEST_SECONDS = 2.0
PROBE_SECONDS = 5.0
GRACE_SECONDS = 0.25
LEAST_SECONDS = 1.0  # each wait may last this long, however long the request has taken so far
_patience: ContextVar[tuple[float, float]] = ContextVar("patience", default=(math.inf, 0.0))  # seconds, and since when
log = logging.getLogger("stepcue")


class DatabaseUnavailable(StepcueError):
    """The database is down, full or locked. The same call may succeed later."""


class Closable(Protocol):
    def close(self) -> None: ...


@contextmanager
def waiting_up_to(seconds: float) -> Iterator[None]:
    """Limit how long the block waits for connections, locks and answers. Commands and the night have no limit."""
    before = _patience.set((seconds, time.monotonic()))
    try:
        yield
    finally:
        _patience.reset(before)


def seconds_left() -> float:
    """How long the next wait may last."""
    seconds, since = _patience.get()
    return max(since + seconds - time.monotonic(), min(seconds, LEAST_SECONDS))


def in_request() -> bool:
    return _patience.get()[0] == REQUEST_SECONDS


def acquire_within[Resource: Closable](seconds: float, acquire: Callable[[], Resource]) -> Resource:
    """Put a limit on a call that has none, or raise TimeoutError. What it acquires too late is closed."""
    if seconds == math.inf:
        return acquire()
    future: Future[Resource] = Future()

    def run() -> None:
        try:
            future.set_result(acquire())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return future.result(seconds)
    except TimeoutError:
        future.add_done_callback(lambda late: late.exception() or late.result().close())
        raise


class Retrying:
    """Calls `attempt` in a thread of its own, `seconds` apart, for as long as it returns False or meets an outage."""

    def __init__(self, attempt: Callable[[], object], seconds: float) -> None:
        self._attempt, self._seconds = attempt, seconds
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._asked_again = False
        self.thread: threading.Thread | None = None  # while it runs

    def start(self) -> None:
        """If it is running already, an attempt that began before this call is not its last."""
        with self._lock:
            self._asked_again = True
            if self.thread is None:
                thread = threading.Thread(target=self._run, daemon=True)
                thread.start()
                self.thread = thread

    def stop(self) -> None:
        """Give up, and wait for the attempt that is under way. It can be started again."""
        if thread := self.thread:
            self._stopping.set()
            thread.join()
            self._stopping.clear()

    def _run(self) -> None:
        while True:
            self._asked_again = False
            done = self._try()
            with self._lock:
                if self._stopping.is_set() or (done and not self._asked_again):
                    self.thread = None
                    return
            self._stopping.wait(self._seconds)

    def _try(self) -> bool:
        try:
            with waiting_up_to(PROBE_SECONDS):
                return self._stopping.is_set() or self._attempt() is not False
        except DatabaseUnavailable:
            return False
        except Exception:  # it would only happen again
            log.exception("work in the background failed")
            return True


class Breaker:
    """A circuit breaker. Once tripped it refuses requests at once, until `probe` has run without an outage.

    Without it every request in a worker's queue would wait its own two seconds, one after another.
    """

    def __init__(self, probe: Callable[[], object]) -> None:
        self._probing = Retrying(probe, 0.1)
        self._cause, self._grace_ends = "", 0.0

    def trip(self, cause: str) -> None:
        if self._probing.thread is None:
            self._cause, self._grace_ends = cause, time.monotonic() + GRACE_SECONDS
            self._probing.start()

    def check(self) -> None:
        if (probing := self._probing.thread) and in_request():
            # The trouble may have been one locked row, and then the first probe passes and nobody else is refused.
            probing.join(max(self._grace_ends - time.monotonic(), 0))
            if probing.is_alive():
                raise DatabaseUnavailable(self._cause)

    def stop(self) -> None:
        self._probing.stop()
