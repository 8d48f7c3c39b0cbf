"""Talking to a rehearsal server, and to no other."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from json import JSONDecodeError
from pathlib import Path

import httpx
import pandas as pd

from policy import Study
from policy.study_file import study_from_keys
from stepcue.errors import StepcueError

TOKEN_FILE = Path("stepcue-data", "admin-token")
OUTCOMES_AT_ONCE = 500


def served_study(url: str, token: str | None = None) -> Study:
    """The study that a rehearsal server runs."""
    with connect(url, token) as server:
        return server.study()


@dataclass
class Server:
    client: httpx.Client
    admin_token: str

    def send(self, method: str, path: str, body: object = None, token: str | None = None) -> httpx.Response:
        headers = {"Authorization": f"Bearer {token or self.admin_token}"}
        reply = self.client.request(method, path, json=body, headers=headers)
        if token and reply.status_code == httpx.codes.TOO_MANY_REQUESTS:
            return self.send(method, path, body)  # weeks go by in seconds here, faster than a phone may call
        if not reply.is_success:
            is_problem = reply.headers.get("content-type", "").startswith("application/problem+json")
            cause = reply.json().get("detail") if is_problem else reply.reason_phrase
            raise StepcueError(f"the server answered {method} {path} with {reply.status_code}: {cause}")
        return reply

    def study(self) -> Study:
        try:
            served = self.send("GET", "/v1/study").json()
            rehearsal, study = served["rehearsal"], study_from_keys(served["study"], "the server's study")
        except JSONDecodeError, KeyError, TypeError:
            raise StepcueError(f"{self.client.base_url} is not a Stepcue server of this version") from None
        if not rehearsal:
            raise StepcueError(
                f"{self.client.base_url} runs a real trial, so nothing was sent to it; "
                "start a server on a new database with `stepcue serve --rehearsal`"
            )
        return study

    def upload(self, today: str, rows: pd.DataFrame) -> None:
        outcomes = rows.assign(date=today).to_dict("records")
        for start in range(0, len(outcomes), OUTCOMES_AT_ONCE):
            batch = outcomes[start : start + OUTCOMES_AT_ONCE]
            results = self.send("POST", "/v1/outcomes", {"outcomes": batch}).json()["results"]
            for item, result in zip(batch, results, strict=True):
                if result["status"] != httpx.codes.OK:
                    point = f"participant {item['participant']}, {today}, slot {item['slot']}"
                    raise StepcueError(f"the server refused the outcome of {point}: {result.get('detail')}")


@contextmanager
def connect(url: str, token: str | None) -> Iterator[Server]:
    try:
        local = httpx.URL(url).host in ("localhost", "127.0.0.1", "::1")
        token = token or os.environ.get("STEPCUE_ADMIN_TOKEN")
        if not token and local and TOKEN_FILE.is_file():  # this machine's token is no other host's business
            token = TOKEN_FILE.read_text(encoding="utf-8")
        if not re.match("https?://", url):
            raise StepcueError(f"url is {url!r}; expected an address such as http://127.0.0.1:8000")
        if not token or not re.fullmatch(r"[ -~]+", token.strip()):
            raise StepcueError(
                "rehearsing needs the server's admin token: set STEPCUE_ADMIN_TOKEN, give --token, or, for a server on "
                f"this machine, run this in the folder that holds {TOKEN_FILE}"
            )
        with httpx.Client(base_url=url, timeout=httpx.Timeout(600, connect=10), trust_env=not local) as client:
            yield Server(client, token.strip())
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise StepcueError(f"no answer from {url}: {error}") from None
