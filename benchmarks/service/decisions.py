"""New decisions a second: beside the floor on the same database, beside the last release, and in batches."""

import sys
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measuring import expect, release, release_python, show
from benchmarks.service.cohort import build_cohort
from benchmarks.service.databases import BACKENDS, empty_database
from benchmarks.service.load import Phones, in_turns
from policy.study_file import shipped_study
from service.trial.tokens import add_token
from service.trial.trial import open_trial
from tests.service.servers import Server

PARTICIPANTS, DAYS = 1000, 20
OPTIONS = ("--rehearsal", "--no-updates")
THIS_TREE = {"PYTHONPATH": str(Path(__file__).parents[2])}
RELEASED_COHORT = f"""
import sys
from benchmarks.service.cohort import build_cohort
build_cohort(sys.argv[1], {PARTICIPANTS}, {DAYS})
"""


def _floor(url: str, folder: Path) -> Server:
    return Server(url, folder, command=(sys.executable, "-m", "benchmarks.service.floor"), environment=THIS_TREE)


def beside_floor(backends: tuple[str, ...] = BACKENDS, rounds: int = 12) -> None:
    """The built-in study. The release and this tree each serve a database that the release made."""
    rows = []
    for backend in backends:
        with empty_database(backend) as place:
            release_python(RELEASED_COHORT, place.url)
            url, folder, old_url = place.url, place.folder, place.copy()
            with (
                Server(url, folder, *OPTIONS) as service,
                Server(old_url, folder, *OPTIONS, environment=release()) as released,
                _floor(url, folder) as bare,
            ):
                loads = (Phones(server.url, PARTICIPANTS, DAYS) for server in (service, released, bare))
                ours, old, floor = in_turns(*loads, rounds=rounds)
        to_floor, to_release = ours.per_second / floor.per_second, ours.per_second / old.per_second
        ratios = {"Of the floor": f"{to_floor:.2f}", "Of the release": f"{to_release:.2f}"}
        rows.append({"Database": backend, "Stepcue": ours, "Floor": floor, "Release": old, **ratios})
        expect(to_floor >= 0.7 and ours.p99_ms < 50, f"0.7 of the floor and p99 under 50 ms on {backend}")
        expect(to_release >= 0.9, f"0.9 of the release's decisions a second on {backend}")
    show("New decisions a second (p99)", rows)


def with_history(backends: tuple[str, ...] = BACKENDS, rounds: int = 6) -> None:
    """Oralytics, with its two running means, early and late. The load takes a cohort through about three days."""
    rows, size, first_days = [], 4000, {"Days 2 on": 1, "Days 70 on": 69}
    for backend in backends:
        with empty_database(backend) as place, ExitStack() as stack:
            loads = []
            for days in first_days.values():
                build_cohort(url := place.another(), size, days, study=shipped_study("oralytics"))
                server = stack.enter_context(Server(url, place.folder, *OPTIONS))
                loads.append(Phones(server.url, size, days, slots=2, context='{"opened_app": 1}'))
            bare = stack.enter_context(_floor(url, place.folder))
            *speeds, floor = in_turns(*loads, Phones(bare.url, size, 0), rounds=rounds)
        for when, ours in zip(first_days, speeds, strict=True):
            ratio = ours.per_second / floor.per_second
            rows.append({"Database": backend, "When": when, "Stepcue": ours, "Floor": floor, "Ratio": f"{ratio:.2f}"})
            expect(ratio >= 0.6, f"0.6 of the floor with Oralytics on {backend}, {when.lower()}")
    show("New decisions a second with the Oralytics study (p99)", rows)


def in_batches(backends: tuple[str, ...] = BACKENDS, rounds: int = 4) -> None:
    """A backend with a named token sends batches of 500, four at a time."""
    rows, size, days = [], 5000, 10
    for backend in backends:
        with empty_database(backend) as place, ExitStack() as stack:
            build_cohort(place.url, size, days)
            servers = [stack.enter_context(Server(url, place.folder, *OPTIONS)) for url in (place.copy(), place.url)]
            with open_trial(place.url) as trial:
                _, token = add_token(trial, "backend", ["decide"])
            loads = Phones(servers[0].url, size, days), Phones(servers[1].url, size, days, batch=500, token=token)
            single, batched = in_turns(*loads, rounds=rounds, seconds=2)
        ratio = batched.per_second / single.per_second
        rows.append({"Database": backend, "Singly": single, "In batches of 500": batched, "Ratio": f"{ratio:.1f}"})
        expect(ratio >= 5, f"batches at 5 times the single route on {backend}")
    show("New decisions a second (p99 of a request)", rows)
