"""Running the app under gunicorn, with the nightly update beside it."""

import gc
import logging
import os
import shutil
import socket
import struct
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gunicorn.app.base import BaseApplication

from service.nightly.schedule import keep_updating
from service.settings import Settings
from service.trial.trial import Trial
from stepcue.errors import StepcueError

MEMORY = "/dev/shm"
BACKLOG = 2048  # phones come all at once at a slot's time, and gunicorn leaves a listening socket's queue as it is
# Threads let a worker go on while one request waits for the disk, the database or a slow phone.
GUNICORN = {
    "worker_class": "service.worker.Worker",
    "threads": 8,
    "sendfile": False,  # it would wait for ever on a client that has stopped reading
    "graceful_timeout": 10,
    "loglevel": "warning",
    "control_socket_disable": True,
}


class Gunicorn(BaseApplication):  # type: ignore[misc]
    """Serves an app that is already loaded, on a socket that is already bound."""

    def __init__(self, app: Any, listener: socket.socket, workers: int, **options: Any) -> None:
        self.app, self.options = app, {**GUNICORN, "bind": f"fd://{listener.detach()}", "workers": workers, **options}
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        return self.app


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        raise StepcueError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # gunicorn sets this too late for a connection made during the start, whose every reply would then wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Each connection inherits this limit on a write to a client that has stopped reading. It can be met twice.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 2, 0))
    return listener


def serve(
    trial: Trial,
    listener: socket.socket,
    settings: Settings,
    *,
    workers: int,
    keep_alive: int,
    updates: bool,
    ready: Callable[[], None],
) -> None:
    """Serve until a signal ends the process. `ready` is called once, when requests can be made."""
    master = os.getpid()
    # The workers map their metrics into memory from files, and on a full disk a write to one would kill them.
    shared = Path(tempfile.mkdtemp(prefix=f"stepcue-{master}-", dir=MEMORY if os.access(MEMORY, os.W_OK) else None))
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(shared)  # prometheus_client looks at this when it is imported

    from service.api.app import create_app
    from service.api.telemetry import JsonLines
    from service.monitoring.alerts import keep_alerting

    def log_as_json(arbiter: Any) -> None:
        log = logging.getLogger("stepcue")
        log.setLevel(logging.INFO)
        for handler in arbiter.log.error_log.handlers:
            handler.setFormatter(JsonLines())
            log.addHandler(handler)

    def start_threads(worker: Any) -> None:
        # A worker that died may have left the traces of an erasure.
        threading.Thread(target=trial.database.scrub, daemon=True).start()
        if updates:
            threading.Thread(target=keep_updating, args=(trial, shared / "updater.lock"), daemon=True).start()
        if url := settings.alert_url:
            threading.Thread(target=keep_alerting, args=(trial, url.get_secret_value()), daemon=True).start()

    try:
        app = create_app(trial, settings.provide_admin_token(), settings.rate_limit, settings.cors_origins)
        trial.database.close()
        sys.setswitchinterval(0.001)  # or a thread that holds the database's lock would wait 5 ms after each call
        gc.freeze()  # the workers' collections need never go through what is loaded by now
        hooks = {"on_starting": log_as_json, "post_worker_init": start_threads, "when_ready": lambda arbiter: ready()}
        Gunicorn(app, listener, workers, keepalive=keep_alive, worker_tmp_dir=str(shared), **hooks).run()
    finally:
        if os.getpid() == master:
            shutil.rmtree(shared, ignore_errors=True)
