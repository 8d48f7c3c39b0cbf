"""Playing a trial table against a rehearsal server, as its phones would."""

import os
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby, repeat
from json import JSONDecodeError
from operator import itemgetter
from pathlib import Path
from typing import Any

import httpx
import pandas as pd
from pydantic import ValidationError

from offline.results.result import Result
from offline.tables.features import source_matrix
from offline.tables.trial import as_trial
from policy import Study
from policy.study_file import study_from_keys
from stepcue.errors import StepcueError
from stepcue.progress import progress

START_DATE = date(2024, 1, 1)
TOKEN_FILE = Path("stepcue-data", "admin-token")
PHONES_AT_ONCE = 4
OUTCOMES_AT_ONCE = 500
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


def rehearse(trial: pd.DataFrame, url: str, *, token: str | None = None, start_date: date = START_DATE) -> "Rehearsal":
    """Enrol a table's participants with a server started by ``stepcue serve --rehearsal``, and play out their days.

    Each phone asks for the day's decisions in order. Then the outcomes are uploaded and the nightly update is run. The
    server chooses its own actions; the outcomes are the table's, whatever it chose. Running it again resumes.

    Parameters
    ----------
    trial
        A trial table with the inputs of the server's study.
    url
        The server's address. A server of a real trial is refused before anything is sent to it.
    token
        The admin token. By default ``STEPCUE_ADMIN_TOKEN``, or for a server on this machine the file that it wrote.
    start_date
        The date of everybody's day 0.

    Examples
    --------
    >>> rehearse(sample_trial(), "http://127.0.0.1:8000").decisions["probability"].mean()  # doctest: +SKIP
    """
    with _connect(url, token) as server:
        study = server.study()
        trial = as_trial(trial, study)
        source_matrix(trial.head(0), study)  # an input that is absent throughout is a mistake, not a missing value
        ids = trial["participant"].unique().tolist()
        for one in ids:
            if not _ID.fullmatch(one):
                raise StepcueError(
                    f"participant is {one[:80]!r}; the service takes a letter or digit, then up to 63 letters, digits, "
                    "'.', '_' or '-'"
                )
        inputs = [name for name in study.inputs if name in trial]
        details = {"timezone": "UTC", "start_date": start_date.isoformat()}

        def enrol(participant: str) -> str:
            return str(server.send("PUT", f"/v1/participants/{participant}", details).json()["token"])

        def phone(today: str, points: list[dict[str, Any]]) -> list[tuple[float, int, bool]]:
            replies = []
            for point in points:
                path = f"/v1/participants/{point['participant']}/decisions/{today}/{point['slot']}"
                context = {name: point[name] for name in inputs if not pd.isna(point[name])}
                body = {"available": bool(point["available"]), "context": context}
                reply = server.send("PUT", path, body, tokens[point["participant"]])
                decision = reply.json()
                replies.append((decision["probability"], decision["action"], reply.status_code == httpx.codes.OK))
            advance(len(points))
            return replies

        began, days = time.perf_counter(), []
        with progress("Rehearsing", len(trial)) as advance, ThreadPoolExecutor(PHONES_AT_ONCE) as phones:
            tokens = dict(zip(ids, phones.map(enrol, ids), strict=True))
            for day, rows in trial.groupby("day"):
                today = (start_date + timedelta(int(day))).isoformat()
                points = [list(own) for _, own in groupby(rows.to_dict("records"), itemgetter("participant"))]
                replies = [reply for own in phones.map(phone, repeat(today), points) for reply in own]
                days.append(pd.DataFrame(replies, rows.index, ["probability", "action", "repeated"]))
                server.upload(today, rows[rows["outcome"].notna()])
                server.send("POST", "/v1/updates", {"through": today})
    decisions = trial[["participant", "day", "slot", "available"]].join(pd.concat(days))
    return Rehearsal(decisions, int(trial["outcome"].notna().sum()), time.perf_counter() - began)


def served_study(url: str, token: str | None = None) -> Study:
    """The study that a rehearsal server runs."""
    with _connect(url, token) as server:
        return server.study()


@dataclass
class _Server:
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
        except (JSONDecodeError, KeyError, TypeError, ValidationError):
            raise StepcueError(f"{self.client.base_url} is not a Stepcue server of this version") from None
        if not rehearsal:
            raise StepcueError(
                f"{self.client.base_url} runs a real trial, so nothing was sent to it; "
                "start a server on a new database with `stepcue serve --rehearsal`"
            )
        return study

    def upload(self, today: str, rows: pd.DataFrame) -> None:
        outcomes = rows[["participant", "slot"]].assign(date=today, value=rows["outcome"]).to_dict("records")
        for start in range(0, len(outcomes), OUTCOMES_AT_ONCE):
            batch = outcomes[start : start + OUTCOMES_AT_ONCE]
            results = self.send("POST", "/v1/outcomes", {"outcomes": batch}).json()["results"]
            for item, result in zip(batch, results, strict=True):
                if result["status"] != httpx.codes.OK:
                    point = f"participant {item['participant']}, {today}, slot {item['slot']}"
                    raise StepcueError(f"the server refused the outcome of {point}: {result.get('detail')}")


@contextmanager
def _connect(url: str, token: str | None) -> Iterator[_Server]:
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
            yield _Server(client, token.strip())
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise StepcueError(f"no answer from {url}: {error}") from None


@dataclass(repr=False)
class Rehearsal(Result):
    """What the server decided. In `decisions`, `repeated` marks those that it had stored in an earlier run."""

    title = "Rehearsal"
    decisions: pd.DataFrame
    outcomes: int
    seconds: float

    @property
    def conclusion(self) -> str:
        return (
            "The server decided {rows:,} decision points of {participants:,} participants over {days:,} days "
            "in {seconds:.1f} s, and sent {sent:,} suggestions."
        ).format_map(self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": len(self.decisions),
            "participants": self.decisions["participant"].nunique(),
            "days": self.decisions["day"].nunique(),
            "sent": int(self.decisions["action"].sum()),
            "outcomes": self.outcomes,
            "repeated": int(self.decisions["repeated"].sum()),
            "seconds": self.seconds,
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        available = self.decisions[self.decisions["available"] == 1]
        weeks = available.groupby((available["day"] // 7 + 1).rename("week"))
        table = weeks.agg(points=("action", "size"), mean_probability=("probability", "mean"), sent=("action", "sum"))
        return {"Available decision points by week": table.reset_index()}

    def notes(self) -> list[str]:
        notes = ["The outcomes are the table's, whatever the server chose, so its log says nothing about effects."]
        if repeated := self.to_dict()["repeated"]:
            notes.append(f"{repeated:,} decisions were already stored, and the server gave those answers again.")
        return notes
