"""Playing a trial table against a rehearsal server, as its phones would."""

import hashlib
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any

import httpx
import numpy as np
import pandas as pd

from offline.rehearsal.server import connect
from offline.results import Result, Section, Table
from offline.results.labels import sends
from offline.tables.description import describe
from offline.tables.features import source_matrix
from offline.tables.trial import as_trial
from policy import Study
from policy.features import Features
from stepcue.output import counted
from stepcue.progress import progress

START_DATE = date(2024, 1, 1)
PHONES_AT_ONCE = 4
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


def rehearse(trial: pd.DataFrame, url: str, *, token: str | None = None, start_date: date = START_DATE) -> Rehearsal:
    """Enrol a table's participants with a server started by ``stepcue serve --rehearsal``, and play out their days.

    Each phone asks for the day's decisions in order. Then the outcomes are uploaded and the nightly update is run. The
    server chooses its own actions; the outcomes are the table's, whatever it chose. Running it again resumes.

    Parameters
    ----------
    trial
        A trial table with the inputs of the server's study. Any arms in it are given at enrolment.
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
    with connect(url, token) as server:
        study = server.study()
        trial = _playable(as_trial(trial, study), study)
        people = trial.drop_duplicates("participant")
        ids = {one: _service_id(one) for one in people["participant"]}
        points = trial.assign(participant=trial["participant"].map(ids))
        inputs = [name for name in study.inputs if name in trial]
        several = len(study.names) > 1

        def enrol(participant: str, arm: str | None) -> str:
            details = {"timezone": "UTC", "start_date": start_date.isoformat()} | ({"arm": arm} if arm else {})
            return str(server.send("PUT", f"/v1/participants/{participant}", details).json()["token"])

        def phone(today: str, points: list[dict[str, Any]]) -> list[tuple[float, int, bool]]:
            replies = []
            for point in points:
                component = f"/components/{point['component']}" if several else ""
                path = f"/v1/participants/{point['participant']}{component}/decisions/{today}/{point['slot']}"
                context = {name: point[name] for name in inputs if not pd.isna(point[name])}
                body = {"available": bool(point["available"]), "context": context}
                reply = server.send("PUT", path, body, tokens[point["participant"]])
                decision = reply.json()
                replies.append((decision["probability"], decision["action"], reply.status_code == httpx.codes.OK))
            advance(len(points))
            return replies

        began, days = time.perf_counter(), []
        with progress("Rehearsing", len(trial)) as advance, ThreadPoolExecutor(PHONES_AT_ONCE) as phones:
            arms = people["arm"] if describe(trial).arms else repeat(None)
            tokens = dict(zip(ids.values(), phones.map(enrol, ids.values(), arms), strict=True))
            for day, rows in points.groupby("day"):
                today = (start_date + timedelta(int(day))).isoformat()
                each = [list(own) for _, own in groupby(rows.to_dict("records"), itemgetter("participant"))]
                replies = [reply for own in phones.map(phone, repeat(today), each) for reply in own]
                days.append(pd.DataFrame(replies, rows.index, ["probability", "action", "repeated"]))
                outcomes = rows[["participant", *["component"] * several, "slot"]].assign(value=rows["outcome"])
                server.upload(today, outcomes.dropna(subset="value"))
                server.send("POST", "/v1/updates", {"through": today})
    decisions = trial[["participant", *["component"] * several, "day", "slot", "available"]].join(pd.concat(days))
    seconds = time.perf_counter() - began
    renamed = {one: new for one, new in ids.items() if one != new}
    return Rehearsal(
        decisions.sort_index(), int(trial["outcome"].notna().sum()), seconds, renamed, study, describe(trial).notes
    )


def _playable(trial: pd.DataFrame, study: Study) -> pd.DataFrame:
    """The rows to play, with each participant's in the order in which a phone would ask."""
    needed = Features(study).needs(study.features)
    # An input that is absent throughout is a mistake, not a missing value.
    source_matrix(
        trial.head(0), study, [needed[name] for name in needed if name not in study.history and name not in trial]
    )
    if len(study.names) == 1:
        return trial
    chosen = describe(trial).component
    if "component" not in trial:
        return trial.assign(component=chosen or study.component)
    trial = trial[trial["component"] == chosen] if chosen else trial
    slots = trial["component"].map({name: keys.slots_per_day for name, keys in study.components.items()})
    moment = trial["day"] + (trial["slot"] - 0.5) / slots
    return trial.iloc[np.lexsort((moment, pd.factorize(trial["participant"])[0]))]


def _service_id(participant: str) -> str:
    """An id that the service takes. One that has to change gets a checksum, so it stays its own on every run."""
    if _ID.fullmatch(participant):
        return participant
    plain = re.sub(r"[^A-Za-z0-9]+", "_", participant).strip("_")[:40]
    return f"{plain or 'id'}-{hashlib.sha256(participant.encode()).hexdigest()[:12]}"


@dataclass(repr=False)
class Rehearsal(Result):
    """What the server decided. In `decisions`, `repeated` marks those that it had stored in an earlier run.

    `renamed` has the server's id for each participant whose own it would not take.
    """

    title = "Rehearsal"
    decisions: pd.DataFrame
    outcomes: int
    seconds: float
    renamed: dict[str, str]
    study: Study
    reading_notes: tuple[str, ...]

    @property
    def conclusion(self) -> str:
        counts = self.to_dict()
        sent = counted(counts["sent"], sends(self.study)) if len(self.study.names) == 1 else f"{counts['sent']:,} times"
        return (
            f"The server decided {counted(counts['rows'], 'decision point')} of "
            f"{counted(counts['participants'], 'participant')} over {counted(counts['days'], 'day')} "
            f"in {self.seconds:.1f} s, and sent {sent}."
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": len(self.decisions),
            "participants": self.decisions["participant"].nunique(),
            "days": self.decisions["day"].nunique(),
            "sent": int((self.decisions["action"] > 0).sum()),
            "outcomes": self.outcomes,
            "repeated": int(self.decisions["repeated"].sum()),
            "seconds": self.seconds,
            "renamed": self.renamed,
        }

    def sections(self) -> Iterator[Section]:
        available = self.decisions[self.decisions["available"] == 1]
        groups = available.assign(week=available["day"] // 7 + 1, sent=available["action"] > 0).groupby(
            [*["component"] * ("component" in available), "week"]
        )
        table = groups.agg(points=("sent", "size"), mean_probability=("probability", "mean"), sent=("sent", "sum"))
        headers = {name: name.replace("_", " ").capitalize() for name in table.reset_index()}
        yield Section("Decisions", tables=[Table("Available decision points by week", table.reset_index(), headers)])

    def notes(self) -> list[str]:
        notes = [*self.reading_notes]
        notes.append("The outcomes are the table's, whatever the server chose, so its log says nothing about effects.")
        if repeated := self.to_dict()["repeated"]:
            notes.append(f"{repeated:,} decisions were already stored, and the server gave those answers again.")
        for old, new in list(self.renamed.items())[:1]:
            changed = counted(len(self.renamed), "id")
            notes.append(
                f"The server has {changed} in a form that it takes, such as {new} for {old}; --json lists them."
            )
        return notes
