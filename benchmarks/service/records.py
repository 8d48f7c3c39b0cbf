"""The commands that go through the whole log, each beside the last release on a copy of the same database."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psycopg

from benchmarks.measuring import Cost, command_cost, expect, release, release_python, show, timed
from benchmarks.service.cohort import on
from benchmarks.service.databases import BACKENDS, Place, empty_database
from service.storage.connect import connect

DAYS = 42
_BUILD = """
import sys
from benchmarks.service.cohort import build_cohort
build_cohort(sys.argv[1], *map(int, sys.argv[2:]))
"""
_AMENDED = """
import sys
from policy import load_study, revise_study, write_study
write_study(revise_study(load_study(), policy={"gamma": 0.99}), sys.argv[1])
"""
# One participant under the largest study file that 0.1.0 takes, played from one day up to another.
_PLAY_LARGEST = """
import sys
import numpy as np
from benchmarks.service.cohort import *
names = [f"x{number}" for number in range(256)]
terms = {name: {"mean": 0, "variance": 1} for name in names[:64]}
study = Study(
    name="largest", slots_per_day=1440, outcome={"range": [0, 1]}, prior={"baseline": terms, "effect": terms},
    inputs={name: {"range": [0, 1]} for name in names}, features={name: {"input": name} for name in names},
    policy={"noise_variance": 1, "clip": [0.1, 0.8], "dosage": {"window": 1440, "target": 700, "strength": 0.1}},
)
rng = np.random.default_rng(int(sys.argv[2]))
with start_trial(sys.argv[1], study, rehearsal=True) as trial:
    enrol(trial, "admin", "p1", "UTC", START)
    for day in range(*map(int, sys.argv[2:])):
        for slot in range(1, 1441):
            context = dict(zip(names, rng.random(256).tolist()))
            decide(trial, participant := get_participant(trial, "p1"), on(day), slot, True, context)
        record_outcomes(trial, [Outcome(participant, on(day), slot, rng.random()) for slot in range(1, 1441)])
        update(trial, on(day))
"""


def _upgraded_copy(place: Place) -> str:
    """The URL of a copy that this release has migrated."""
    connect(url := place.copy()).close()
    if place.postgres:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")  # as the original has had
            connection.execute("CHECKPOINT")
    return url


@contextmanager
def _both_releases(
    backend: str, size: int, days: int, unlearned: int
) -> Iterator[tuple[dict[str, str], dict[str, str]]]:
    """The variables under which a command runs as the last release, and as this one, on equal trials."""
    with empty_database(backend) as place:
        release_python(_BUILD, place.url, size, days, unlearned)
        yield {"STEPCUE_DATABASE_URL": place.url, **release()}, {"STEPCUE_DATABASE_URL": _upgraded_copy(place)}


def _compile_kernels() -> None:
    with _both_releases("SQLite", 20, 2, 1) as both:
        for environment in both:
            command_cost("update", **environment)
            command_cost("audit", check=False, **environment)


def _beside(old: Cost, new: Cost) -> dict[str, str]:
    cells = {
        "0.1.0, s": f"{old.seconds:.1f}",
        "Now, s": f"{new.seconds:.1f}",
        "Ratio": f"{old.seconds / new.seconds:.1f}",
    }
    return cells | {"0.1.0, MB": f"{old.megabytes:,.0f}", "Now, MB": f"{new.megabytes:,.0f}"}


def commands(backend: str = "SQLite") -> None:
    """Most of the cohort are copies, whose actions are not those of their own draws, so the audit finds differences."""
    _compile_kernels()
    rows = []
    with _both_releases(backend, 3700, DAYS, 0) as both, tempfile.TemporaryDirectory() as folder:
        release_python(_AMENDED, amended := Path(folder, "amended.toml"))
        export = ("export", Path(folder, "out.csv"))
        for target, turns, *line in (3, 1, "audit"), (2, 3, *export), (2, 1, "amend", "--study", amended):
            costs = [[command_cost(*line, check=line != ["audit"], **own) for own in both] for _ in range(turns)]
            old, new = map(Cost._make, np.mean(costs, axis=0))
            expect(old.seconds >= target * new.seconds, f"{line[0]} {target} times as fast as 0.1.0 on {backend}")
            rows.append({"Command": f"`{line[0]}`", **_beside(old, new)})
    show(f"3,700 participants and 777,000 decisions on {backend}", rows)


def commands_on_postgres() -> None:
    commands("PostgreSQL")


def night() -> None:
    """The two releases take turns for three nights, since the machine's speed drifts.

    The first update after an upgrade also counts everyone's past week for the checks. That is timed by itself.
    """
    _compile_kernels()
    rows = []
    for backend in BACKENDS:
        with _both_releases(backend, 100_000, 5, 3) as both:
            once = command_cost("update", f"--through={on(1)}", **both[1])
            nights = [[command_cost("update", f"--through={on(day)}", **own) for own in both] for day in (2, 3, 4)]
        old, new = map(Cost._make, np.mean(nights, axis=0))
        expect(backend == "SQLite" or old.seconds >= 1.5 * new.seconds, "the night 1.5 times as fast as 0.1.0")
        rows.append({"Database": backend, **_beside(old, new), "Once after the upgrade, s": f"{once.seconds:.1f}"})
    show("`stepcue update` for 100,000 participants, the mean of nights 3 to 5", rows)


def migration() -> None:
    rows = []
    for backend in BACKENDS:
        with empty_database(backend) as place:
            release_python(_BUILD, place.url, 4762, DAYS)
            database, seconds = timed(connect, place.url)
            with database.reading() as connection:
                decisions = connection.exec_driver_sql("SELECT count(*) FROM decisions").scalar()
            database.close()
        expect(decisions >= 1e6 and seconds < 60, f"a million decisions migrate in under a minute on {backend}")
        rows.append({"Database": backend, "Decisions": f"{decisions:,}", "Seconds": f"{seconds:.1f}"})
    show("Upgrading a database of 0.1.0", rows)


def audit_memory() -> None:
    _compile_kernels()
    with empty_database("SQLite") as place:
        costs = {}
        for first, days in (0, 10), (10, 40):
            release_python(_PLAY_LARGEST, place.url, first, days)
            if not first:
                costs["0.1.0", days] = command_cost("audit", STEPCUE_DATABASE_URL=place.url, **release())
            costs["Now", days] = command_cost("audit", STEPCUE_DATABASE_URL=_upgraded_copy(place))
    expect(
        costs["Now", 40].megabytes < 1.15 * costs["Now", 10].megabytes, "the audit's memory does not grow with the days"
    )
    rows = [{"Release": name, "Days": days, **cost.cells()} for (name, days), cost in costs.items()]
    show("`stepcue audit` of one participant with 1,440 slots a day, 256 inputs and 128 terms", rows)
