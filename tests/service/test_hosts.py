"""What hosting platforms, Docker and browsers ask of the service."""

import json
import re
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from service.settings import Settings
from tests.chromium import chromium
from tests.service.driver import on
from tests.service.servers import STEPCUE, Server, free_port

ROOT = Path(__file__).parents[2]
CALL = """async ([url, token, body]) => {
    const headers = {Authorization: `Bearer ${token}`, "Content-Type": "application/json"};
    const reply = await fetch(url, {method: "PUT", headers, body}).catch(() => null);
    return reply && [reply.status, reply.headers.has("X-Request-Id")];
}"""


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    """A new trial, set up by variables alone."""
    folder, pages = tmp_path_factory.mktemp("hosted"), free_port()
    variables = {
        "STEPCUE_CORS_ORIGINS": f"https://app.example.org, HTTP://localhost:{pages}/",
        "STEPCUE_KEEP_ALIVE": "1",
    }
    server = Server(f"sqlite:///{folder}/trial.db", folder, environment=variables)
    server.command, server.environment["PORT"] = [*STEPCUE, "serve", "--rehearsal", "--workers=1"], str(server.port)
    server.pages = pages
    with server:
        server.client.headers["Connection"] = "close"
        yield server


def test_serve_takes_its_port_and_keep_alive_from_variables_and_says_that_the_trial_is_new(hosted):
    assert "This is a NEW trial" in hosted.log.read_text()
    with socket.create_connection(("127.0.0.1", hosted.port), timeout=10) as client:
        client.sendall(b"GET /healthz HTTP/1.1\r\nHost: trial\r\n\r\n")
        assert b"keep-alive" in b"".join(iter(lambda: client.recv(1000), b"")), "and then it was closed"


def test_only_a_listed_origins_pages_can_call_the_api_in_chromium(hosted):
    ann = f"{hosted.url}/v1/participants/ann"
    token = hosted.client.put(ann, json={"timezone": "UTC", "start_date": str(on(0))}).json()["token"]
    point, body = f"{ann}/decisions/{on(0)}/1", '{"available": true, "context": {}}'
    with ThreadingHTTPServer(("127.0.0.1", hosted.pages), EmptyPage) as pages, chromium() as browser:
        threading.Thread(target=pages.serve_forever, args=[0.01], daemon=True).start()
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{hosted.pages}")
        assert page.evaluate(CALL, [point, token, body]) is None
        page.goto(f"http://localhost:{hosted.pages}")
        assert page.evaluate(CALL, [point, token, body]) == [201, True]
        assert page.evaluate(CALL, [point, "wrong", body]) == [401, True]
        pages.shutdown()
    for path, origin in (("/dashboard", "https://app.example.org"), ("/v1/study", "https://app.example.org.test")):
        assert "Access-Control-Allow-Origin" not in hosted.client.get(path, headers={"Origin": origin}).headers


def test_dockers_health_check_goes_to_the_port_whatever_proxy_is_set(hosted):
    _, *arguments = json.loads(re.search(r"HEALTHCHECK.*\n *CMD (.*)", (ROOT / "Dockerfile").read_text())[1])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = closed.getsockname()[1]
        for port, healthy in ((hosted.port, True), (nowhere, False)):
            variables = {"PORT": str(port), "HTTP_PROXY": f"http://127.0.0.1:{nowhere}"}
            done = subprocess.run([sys.executable, *arguments], env=variables, capture_output=True)
            assert (done.returncode == 0) == healthy


def test_compose_passes_on_every_setting_and_the_manual_lists_it():
    for name in (*Settings.model_fields, "keep_alive"):
        assert f"STEPCUE_{name.upper()}: " in (ROOT / "compose.yaml").read_text()
        assert f"`STEPCUE_{name.upper()}`" in (ROOT / "docs/operating.md").read_text()


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("DATABASE_URL", "postgresql://me:hunter2@127.0.0.1/trial", "DATABASE_URL is set, but"),
        ("STEPCUE_DB_URL", "sqlite:///hunter2.db", "STEPCUE_DB_URL is set, but"),
        (".env", "STEPCUE_DATABASE_URL=sqlite:///hunter2.db", ".env names a database"),
        ("STEPCUE_ADMIN_TOKEN", "hunter2", "at least 16 characters"),
        ("STEPCUE_CORS_ORIGINS", "*", "* is not an origin"),
        ("STEPCUE_CORS_ORIGINS", "https://app.example.org/login", "is not an origin"),
        ("STEPCUE_ALERT_URL", "file:///hunter2", "STEPCUE_ALERT_URL: expected an address"),
        ("PORT", "http", "PORT"),
    ],
)
def test_a_mistaken_setting_starts_no_trial(cli, tmp_path, monkeypatch, name, value, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STEPCUE_DATABASE_URL", raising=False)
    monkeypatch.setenv("PORT", "0")
    Path(name).write_text(value) if name == ".env" else monkeypatch.setenv(name, value)
    message = cli("serve", fails=True)
    assert (cause in message, "hunter2" in message, Path("stepcue-data").exists()) == (True, False, False), message


def test_export_runs_without_the_modules_that_windows_lacks(hosted):
    script = "import sys; sys.modules.update(fcntl=None, pwd=None, grp=None); from stepcue.command import main; main()"

    def run(*arguments):
        command = [sys.executable, "-c", script, *arguments]
        return subprocess.run(command, cwd=hosted.folder, env=hosted.environment, capture_output=True, text=True)

    assert "Wrote" in run("export", "trial.csv").stdout
    assert run("serve").stderr == "Error: serve needs Linux or macOS; on Windows use WSL or Docker\n"


class EmptyPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
