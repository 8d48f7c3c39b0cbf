"""New decisions a second, beside the floor on the same database."""

import sys
from pathlib import Path

from benchmarks.measuring import expect, show
from benchmarks.service.cohort import build_cohort
from benchmarks.service.databases import BACKENDS, empty_database
from benchmarks.service.load import Phones, in_turns
from tests.service.servers import Server

PARTICIPANTS, DAYS = 1000, 20
FLOOR = (sys.executable, "-m", "benchmarks.service.floor")


def beside_floor() -> None:
    rows = []
    for backend in BACKENDS:
        with empty_database(backend) as (url, folder, _):
            build_cohort(url, PARTICIPANTS, DAYS)
            with (
                Server(url, folder, "--rehearsal") as service,
                Server(url, folder, command=FLOOR, environment={"PYTHONPATH": str(Path(__file__).parents[2])}) as bare,
            ):
                ours, floor = in_turns(*(Phones(server.url, PARTICIPANTS, DAYS) for server in (service, bare)))
        ratio = ours.per_second / floor.per_second
        rows.append({"Database": backend, "Stepcue": ours, "Floor": floor, "Ratio": f"{ratio:.2f}"})
        expect(ratio >= 0.7 and ours.p99_ms < 50, f"0.7 of the floor and p99 under 50 ms on {backend}")
    show("New decisions a second (p99)", rows)
