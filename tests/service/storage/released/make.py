"""Writes the files of this folder's databases. Run it from a checkout of the release that is to be kept:

    PYTHONPATH=. python PATH/TO/make.py FOLDER

Each trial is made up. It is dumped in mid-course from SQLite and from PostgreSQL, with its export. The release then
serves two more days, and its replies are kept as those that a later release must give.
"""

import gzip
import json
import random
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from unittest import mock

from policy import load_study, revise_study
from service.nightly.amend import amend
from service.trial.export import export
from service.trial.trial import start_trial
from tests.service.driver import Driver, on
from tests.service.servers import Postgres, postgres_binaries

DOSAGE = {"window": 8, "target": 2, "strength": 0.05}
FIRST = revise_study(load_study(), policy={"dosage": DOSAGE})
AMENDMENT = {
    "inputs": {"arm": {"levels": ["left", "right"]}, "option": {"range": [1, 5]}},  # later releases have such columns
    "features": {"option": {"input": "option", "mean": 3}},
    "prior": {"effect": {name: {"mean": 0.05, "variance": 0.4} for name in ("intercept", "option")}},
    "policy": {"gamma": 0.98, "fallback_probability": 0.5},
}
TRIALS = {"amended": (FIRST, AMENDMENT), "pooled": (revise_study(FIRST, policy={"pooling": True}), None)}


class Recording(Driver):
    calls = None

    def call(self, method, path, body=None, **options):
        reply = super().call(method, path, body, **options)
        if self.calls is not None:
            self.calls.append({"at": self.trial.clock(), "method": method, "path": path, "body": body, "reply": reply})
        return reply


def context(api, rng):
    values = {"location": rng.choice(["home", "work", "other"]), "temperature": rng.choice([-1024, 3.5, 20])}
    values |= {name: rng.randrange(1500) for name in ("steps_prev_30min", "steps_sd_7d") if rng.random() < 0.8}
    amended = "option" in api.trial.current().study.inputs
    return values | ({"arm": rng.choice(["left", "right"]), "option": rng.randint(1, 5)} if amended else {})


def live(api, rng, day, ids, slots=range(1, 6)):
    api.set_clock(day)
    api.update()
    for id in ids:
        for slot in slots:
            decision = api.decide(id, day, slot, rng.random() < 0.85, context(api, rng))
            if decision["action"] and rng.random() < 0.4:
                api.put(id, day, slot, "/delivery", {"delivered": rng.random() < 0.5})
            if rng.random() < 0.9:
                api.outcome(id, day, slot, rng.randrange(2000))


def before(api, rng, amendment):
    tokens = {id: api.enrol(id, zone) for id, zone in {"ann": "UTC", "bob": "Europe/Berlin", "cat": "UTC"}.items()}
    live(api, rng, 0, ["ann", "bob", "cat"])
    api.call("POST", "/v1/participants/bob/pause", {"date": str(on(2))})
    live(api, rng, 1, ["ann", "bob", "cat"])
    api.fall_back("ann", 1, 5, context=context(api, rng))  # in the place of a live decision
    live(api, rng, 2, ["cat"])
    api.call("POST", "/v1/participants/cat/withdraw")
    tokens["dan"] = api.enrol("dan", start=3, end=30)
    api.enrol("eve", start=3)
    if amendment:
        amend(api.trial, revise_study(api.trial.current().study, **amendment))
    live(api, rng, 3, ["ann", "dan", "eve"])
    for slot in range(1, 6):  # ann was offline the day before
        api.fall_back("ann", 2, slot, slot != 4, context(api, rng))
        api.outcome("ann", 2, slot, rng.randrange(2000))
    api.outcome("ann", 0, 2, 1234)
    api.call("POST", "/v1/participants/bob/resume", {"date": str(on(4))})
    live(api, rng, 4, ["ann", "bob", "dan"], slots=(1, 2))
    api.call("DELETE", "/v1/participants/eve")
    api.outcome("bob", 1, 3, 4321)  # a correction that is yet to be learned
    return tokens


def dump(url):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            return "\n".join(connection.iterdump())
    command = [postgres_binaries() / "pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return "\n".join(line for line in lines if not line.startswith(("--", "\\restrict", "\\unrestrict")))


def main(folder):
    with Postgres() as postgres, tempfile.TemporaryDirectory() as scratch:
        for name, (study, amendment) in TRIALS.items():
            kept = []
            for backend, url in {
                "sqlite": f"sqlite:///{scratch}/{name}.db",
                "postgresql": postgres.new_database(),
            }.items():
                with mock.patch("secrets.token_bytes", random.Random(name).randbytes), start_trial(url, study) as trial:
                    api, rng = Recording(trial, Path(scratch)), random.Random(name)
                    tokens = before(api, rng, amendment)
                    (folder / f"{name}.{backend}.sql.gz").write_bytes(gzip.compress(dump(url).encode(), mtime=0))
                    export(trial, folder / f"{name}.csv")
                    api.calls = []
                    for id in ("ann", "bob", "dan"):
                        for slot in (2, 3, 4, 5):
                            api.decide(id, 4, slot, True, context(api, rng))
                    live(api, rng, 5, ["ann", "bob", "dan"], slots=(1, 3))
                    kept.append({"tokens": tokens, "calls": api.calls})
            assert kept[0] == kept[1]
            calls = ",\n".join(map(json.dumps, api.calls))
            (folder / f"{name}.json").write_text(f'{{"tokens": {json.dumps(tokens)}, "calls": [\n{calls}\n]}}\n')


if __name__ == "__main__":
    main(Path(sys.argv[1]))
