"""gunicorn's threaded worker, changed so that a slow client holds no thread and a stalled one is dropped.

gunicorn gives a connection to a thread at once, and the thread reads from it with no time limit. Here the event loop
gathers each request first. Only a large or chunked body, or one sent after `Expect`, is still read by a thread.
"""

import re
import select
import selectors
import socket
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from gunicorn.http.unreader import Unreader
from gunicorn.workers.gthread import ThreadWorker

STALL_SECONDS = 4.0
BYTES_A_SECOND = 2000  # a client that sends at least this much never runs out of time
GATHERED_BYTES = 1 << 16
SWEEP_SECONDS = 0.25
LINGER_SECONDS = 0.003
ACCEPT_SECONDS = 0.0004  # less than a request takes, so it holds back only a burst
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_LENGTH = re.compile(rb"\ncontent-length:[ \t]*(\d{1,9})\b", re.IGNORECASE)
_TIMED_OUT = b"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"


class Client(socket.socket):
    """Saves three system calls a request, each of which would hand the interpreter to another thread."""

    unsent = b""

    def setblocking(self, flag: bool) -> None:
        """It stays blocking, and the event loop reads with MSG_DONTWAIT."""

    def sendall(self, data: Any, flags: int = 0) -> None:
        """A reply's head waits for its body, until `flush`."""
        self.unsent += data
        if len(self.unsent) > GATHERED_BYTES:
            self.flush()

    def flush(self) -> None:
        unsent, self.unsent = self.unsent, b""
        if unsent:
            super().sendall(unsent)


class Incoming(Unreader):  # type: ignore[misc]
    """What a client sends, for gunicorn's parser. Each request has a deadline, which what arrives puts off."""

    def __init__(self, client: socket.socket) -> None:
        super().__init__()
        self.client, self.gathered, self.deadline = client, b"", 0.0
        self.readable = select.poll()
        self.readable.register(client, select.POLLIN)

    def begin_request(self) -> None:
        self.gathered, self.deadline = self.take_buffered(), time.monotonic() + STALL_SECONDS

    def hand_over(self) -> None:
        """Give the parser what has been gathered."""
        self.unread(self.gathered)
        self.gathered = b""

    def next_request_comes(self, seconds: float) -> bool:
        """Whether it is ready within that time. What has come is kept either way, for the event loop to go on with."""
        self.begin_request()
        if not self.gathered and self.readable.poll(1000 * seconds):
            with suppress(OSError):
                self.gathered = self.receive()
        is_ready = self.is_ready()
        self.hand_over()
        return is_ready

    def receive(self, size: int = GATHERED_BYTES) -> bytes:
        data, now = self.client.recv(size, socket.MSG_DONTWAIT), time.monotonic()
        self.deadline = min(self.deadline + len(data) / BYTES_A_SECOND, now + STALL_SECONDS)
        return data

    def chunk(self, size_hint: int | None = None) -> bytes:
        """A thread's read."""
        if not self.readable.poll(1000 * max(self.deadline - time.monotonic(), 0)):
            raise TimeoutError
        return self.receive(max(size_hint or 0, GATHERED_BYTES))

    def is_ready(self) -> bool:
        """Whether a thread should take over. This only chooses the moment: gunicorn parses the request for itself."""
        if len(self.gathered) >= GATHERED_BYTES:
            return True
        if not (end := _END_OF_HEAD.search(self.gathered)):
            return False
        length = _LENGTH.search(self.gathered, 0, end.end())
        return (
            not length
            or len(self.gathered) - end.end() >= int(length[1])
            or int(length[1]) > GATHERED_BYTES
            or b"\nexpect:" in self.gathered[: end.end()].lower()
        )


class Worker(ThreadWorker):  # type: ignore[misc]
    def init_process(self) -> None:
        self._slow: set[Any] = set()  # connections whose request is still coming, or that are being closed
        self._in_threads = 0  # connections that a thread has, or that wait for one
        self._sweep_at = self._notify_at = self._accept_at = 0.0
        # gunicorn looks a setting up anew at each use, many times a request.
        self.cfg.__dict__.update({name: setting.get() for name, setting in self.cfg.settings.items()})
        super().init_process()

    def accept(self, listener: socket.socket) -> None:
        """Give the other workers time to wake. A proxy opens its connections at once, and one worker would keep all."""
        if (early := self._accept_at - time.monotonic()) > 0:
            time.sleep(early)
        super().accept(listener)
        self._accept_at = time.monotonic() + ACCEPT_SECONDS

    def enqueue_req(self, conn: Any) -> None:
        """gunicorn calls this when a connection is new, or its next request has begun."""
        if not conn.initialized:
            conn.init()
            conn.sock = Client(fileno=conn.sock.detach())
            conn.parser.unreader = Incoming(conn.sock)
        conn.parser.unreader.begin_request()
        self._gather(conn)

    def handle(self, conn: Any) -> Any:
        """A thread stays with a busy connection while no other waits, which spares a trip through the event loop."""
        while is_open := super().handle(conn):
            may_stay = self._in_threads <= self.cfg.threads
            if not (conn.parser.unreader.next_request_comes(LINGER_SECONDS * may_stay) and may_stay):
                break
        return is_open

    def handle_request(self, req: Any, conn: Any) -> Any:
        try:
            return super().handle_request(req, conn)
        finally:
            conn.sock.flush()

    def handle_error(self, req: Any, client: Client, addr: Any, exc: Exception) -> None:
        super().handle_error(req, client, addr, exc)
        with suppress(OSError):
            client.flush()

    def notify(self) -> None:
        """Show the master a sign of life once a second, and not at every turn of the loop."""
        if (now := time.monotonic()) > self._notify_at:
            self._notify_at = now + 1
            super().notify()

    def finish_request(self, conn: Any, fs: Future[Any]) -> None:
        self._in_threads -= 1
        if fs.cancelled() or fs.exception() or fs.result():
            super().finish_request(conn, fs)
        else:
            self._hang_up(conn)

    def wait_for_and_dispatch_events(self, timeout: float) -> None:
        super().wait_for_and_dispatch_events(min(timeout, SWEEP_SECONDS) if self._slow else timeout)
        if (now := time.monotonic()) > self._sweep_at:
            self._sweep_at = now + SWEEP_SECONDS
            for conn in [conn for conn in self._slow if conn.parser.unreader.deadline < now]:
                if conn.parser.unreader.gathered:
                    with suppress(OSError):
                        conn.sock.send(_TIMED_OUT, socket.MSG_DONTWAIT)
                self._close(conn)

    def _gather(self, conn: Any) -> None:
        incoming = conn.parser.unreader
        try:
            while not incoming.is_ready() and (data := incoming.receive()):
                incoming.gathered += data
        except BlockingIOError:
            return self._watch(conn, self._gather)
        except OSError:
            return self._close(conn)
        if not incoming.gathered:
            return self._close(conn)
        self._unwatch(conn)
        incoming.hand_over()
        self._in_threads += 1
        return super().enqueue_req(conn)  # type: ignore[no-any-return]

    def _hang_up(self, conn: Any) -> None:
        """Close once the client has, or its reply might be lost. gunicorn would stop the event loop to wait."""
        try:
            conn.sock.shutdown(socket.SHUT_WR)
            conn.parser.unreader.deadline = time.monotonic() + 2
            self._watch(conn, self._discard)
        except OSError:
            self._close(conn)

    def _discard(self, conn: Any) -> None:
        with suppress(OSError):
            if conn.sock.recv(GATHERED_BYTES, socket.MSG_DONTWAIT):
                return
        self._close(conn)

    def _watch(self, conn: Any, when_readable: Callable[[Any], None]) -> None:
        if conn not in self._slow:
            self.poller.register(conn.sock, selectors.EVENT_READ, lambda _: when_readable(conn))
            self._slow.add(conn)

    def _unwatch(self, conn: Any) -> None:
        if conn in self._slow:
            self._slow.remove(conn)
            self.poller.unregister(conn.sock)

    def _close(self, conn: Any) -> None:
        self._unwatch(conn)
        self.nr_conns -= 1
        conn.close()
