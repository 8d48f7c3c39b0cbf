"""Real servers on loopback, for tests and benchmarks: a temporary PostgreSQL, and `stepcue serve`."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import psycopg

ADMIN_TOKEN = "admin-token-for-tests"
STEPCUE = [sys.executable, "-P", "-m", "stepcue"]
OTHER_SESSIONS = "FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
RESET = "DROP SCHEMA public CASCADE; CREATE SCHEMA public"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=60):
    """Poll until `condition()` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def postgres_binaries():
    """The folder that holds initdb, or None. Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    """A cluster of its own, for a `with` block. It can be stopped and started again on the same port."""

    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="stepcue-postgres-")), free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self._numbers, self._spare = itertools.count(), []

    def __enter__(self):
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--auth=trust", "--username=stepcue", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *error):
        with suppress(subprocess.CalledProcessError):
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k ''"
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log", "-o", options)

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def new_database(self, template="/template1"):
        """The URL of an empty database, or of a copy of the one whose URL is `template`."""
        if self._spare and template == "/template1":
            url = self._spare.pop()
            self._execute(url, f"SELECT pg_terminate_backend(pid) {OTHER_SESSIONS}", RESET)
            self._execute(url, f"ALTER DATABASE {url.rpartition('/')[2]} RESET ALL")
            return url
        name = f"trial{next(self._numbers)}"
        self._execute(self.url("postgres"), f"CREATE DATABASE {name} TEMPLATE {template.rpartition('/')[2]}")
        return self.url(name)

    def give_back(self, url):
        """Let `new_database` empty this one and use it again, which is much quicker than making another."""
        self._spare.append(url)

    def _execute(self, url, *statements):
        with psycopg.connect(url, autocommit=True) as connection:
            for statement in statements:
                connection.execute(statement)

    def url(self, name):
        return f"postgresql://stepcue@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        command = [postgres_binaries() / program, "--pgdata", self.folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)


class Server:
    """`stepcue serve OPTIONS` for a `with` block. `client` bears the admin token; `log` is the server's output."""

    def __init__(self, database_url, folder, *options, environment=None, command=(*STEPCUE, "serve")):
        self.folder, self.port = Path(folder), free_port()
        self.url, self.log = f"http://127.0.0.1:{self.port}", self.folder / f"server-{self.port}.log"
        self.command = [*command, "--port", str(self.port), "--workers", "2", *map(str, options)]
        settings = {"STEPCUE_DATABASE_URL": database_url, "STEPCUE_ADMIN_TOKEN": ADMIN_TOKEN, "TMPDIR": str(folder)}
        self.environment = os.environ | settings | (environment or {})

    def __enter__(self):
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        self.client = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.client.close()
        self.kill()

    def start(self):
        """Start it, on the same port each time, and wait until it answers."""
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, env=self.environment, stdout=log, stderr=log, start_new_session=True
            )
        wait_until(self._ready, 120)

    def kill(self):
        """kill -9 the master, its workers and any update that they started."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            if folder := self.shared_folder():
                shutil.rmtree(folder)

    def shared_folder(self):
        """Where its workers keep their metrics. A server that stops in good order removes it."""
        places = (Path("/dev/shm"), self.folder)
        return next((found for place in places for found in place.glob(f"stepcue-{self.process.pid}-*")), None)

    def workers(self):
        """Their process ids."""
        return [child.pid for child in psutil.Process(self.process.pid).children()]

    def _ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.client.get("/readyz").is_success
