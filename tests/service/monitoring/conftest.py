import html
import json
import re
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from werkzeug.security import generate_password_hash

from service.monitoring.accounts import add_account
from tests.service.monitoring.staged import PASSWORD, SHARED


class Visitor:
    """A browser of its own on a `Driver`'s app."""

    def __init__(self, api, address="10.0.0.1"):
        self.client = api.app.test_client()
        self.client.environ_base["HTTP_X_FORWARDED_FOR"] = address

    def log_in(self, name="", password=PASSWORD, **options):
        return self.client.post("/dashboard", data={"username": name, "password": password}, **options)

    def source(self, path="", status=200):
        reply = self.client.get(f"/dashboard{path}")
        assert reply.status_code == status, reply.text
        return reply.text

    def read(self, path="", status=200):
        return words(self.source(path, status))

    def fill(self, path, **answers):
        """What the form at this path would send."""
        inputs = re.findall(r'<input[^>]* name="(\w+)"[^>]* type="(?!checkbox)\w+" value="([^"]*)"', self.source(path))
        return {name: html.unescape(value) for name, value in inputs} | {k: str(v) for k, v in answers.items()}

    def send(self, path, form, status=200):
        reply = self.client.post(f"/dashboard{path}", data=form, follow_redirects=True)
        assert reply.status_code == status, words(reply.text)
        return words(reply.text)

    def submit(self, path, status=200, **answers):
        return self.send(path, self.fill(path, **answers), status)


def words(source):
    return " ".join(
        html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", re.sub("</?time>", "", source), flags=re.S)).split()
    )


@pytest.fixture(autouse=True)
def _shared_password_and_quick_hashes(monkeypatch):
    monkeypatch.setenv("STEPCUE_DASHBOARD_PASSWORD", SHARED)
    for module in ("accounts", "sessions"):
        quick = partial(generate_password_hash, method="scrypt:128:8:1")
        monkeypatch.setattr(f"service.monitoring.{module}.generate_password_hash", quick)


@pytest.fixture
def visit():
    """Gives a `Visitor`, logged in to a new account if there is a name."""

    def visit(api, name=None, role="coordinator", blinded=True, **options):
        visitor = Visitor(api, **options)
        if name:
            add_account(api.trial, name, PASSWORD, role, blinded)
            assert visitor.log_in(name).status_code == 303
        return visitor

    return visit


@pytest.fixture
def webhook(monkeypatch):
    """It keeps what it is `posted`, and answers with its `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posted, server.status, server.url = [], 204, f"http://127.0.0.1:{server.server_port}/secret-hook"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
