"""Whether the checks of `status` can be believed, in every shipped study; and the dashboard of a large trial."""

import json
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sqlalchemy import bindparam

from benchmarks.measuring import best_seconds, command_cost, expect, show
from benchmarks.service.cohort import START, build_cohort, on
from benchmarks.service.databases import BACKENDS, empty_database
from policy.study_file import SHIPPED, shipped_study
from service.storage.schema import participants
from service.trial.trial import open_trial, start_trial
from tests.service.driver import Driver
from tests.service.monitoring import simulated
from tests.service.servers import ADMIN_TOKEN, Server

TRIALS, PARTICIPANTS, DAYS = 100, 40, 84
AT_ONCE = 25  # trials, to bound the memory
LARGE, LARGE_DAYS = 100_000, 8
PAGES = {
    "Overview": "",
    "A list": "/participants?check=any",
    "A participant": "/participants/p500",
    "A decision": f"/participants/p500/decisions/{on(3)}/1",
    "A form": "/participants/p500/pause",
    "Report": "/report",
}
ZONES = ["America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "Europe/London", "Asia/Tokyo"]


def false_alarms() -> None:
    rows = []
    for name in SHIPPED:
        parts = [
            simulated.false_alarms(shipped_study(name), AT_ONCE, PARTICIPANTS, DAYS, seed)
            for seed in range(TRIALS // AT_ONCE)
        ]
        red, named = (np.mean([part[index] for part in parts], axis=0) for index in (0, 1))
        rows.append(
            {
                "Study": name,
                "Days red": f"{red:.2%}",
                "Named in a week": f"{named.mean():.2%}",
                "In the worst week": f"{named.max():.2%}",
            }
        )
        expect(red < 0.01 and named.max() < 0.02, f"false alarms in {name}")
    show(f"{TRIALS} healthy trials of {PARTICIPANTS} participants and {DAYS} days", rows)


def planted_faults() -> None:
    rows, late, unseen = {fault: {"Fault": fault} for fault in simulated.FAULTS}, 0, 0
    for name in SHIPPED:
        study = shipped_study(name)
        for fault, (days, traceless) in simulated.days_to_name(study, TRIALS, PARTICIPANTS, days=17).items():
            deadline = simulated.deadline(study, simulated.FAULTS[fault])
            rows[fault][name] = f"{(days <= deadline).sum()} in {deadline}"
            late += (days > deadline).sum()
            unseen += (traceless & (days > deadline)).sum()
    show(f"In how many of {TRIALS} trials a fault is named with its cause, and in how many days", list(rows.values()))
    show("Of these", [{"Not named in time": late, "Of those, with no trace in the log by then": unseen}])
    expect(not late, f"every planted fault named in time ({late} were not)")


def agreement() -> None:
    rows = []
    for name in SHIPPED:
        with TemporaryDirectory() as folder, start_trial(f"sqlite:///{folder}/trial.db", shipped_study(name)) as trial:
            served, expected = simulated.through_the_service(Driver(trial, Path(folder)), 16, 16, start=8)
        rows.append(
            {
                "Study": name,
                "Verdicts": served.size,
                "Not green": np.count_nonzero(served),
                "Different": (served != expected).sum(),
            }
        )
        expect(np.array_equal(served, expected), f"the simulation of {name} agrees with the service")
    show("Each morning's verdicts through the service, beside the simulation's", rows)


def pages() -> None:
    rows = []
    for backend in BACKENDS:
        with empty_database(backend) as (url, folder, _):
            build_cohort(url, LARGE, LARGE_DAYS)
            with Server(url, folder, "--rehearsal", "--no-updates") as server:
                server.client.post("/dashboard", data={"password": ADMIN_TOKEN})
                rows.append({"Database": backend, "Calendars": "the same", **_page_times(server, url)})
                _vary_calendars(url)
                rows.append({"Database": backend, "Calendars": "varied", **_page_times(server, url)})
    show(f"The dashboard of {LARGE:,} participants, in seconds", rows)


def _page_times(server: Server, url: str) -> dict[str, str]:
    def load(path: str) -> float:
        return best_seconds(lambda: server.client.get(f"/dashboard{path}").raise_for_status(), 4)

    seconds = {name: load(path) for name, path in PAGES.items()}
    expect(max(seconds.values()) < 1, f"every page within a second on {url.partition(':')[0]}")
    seconds["`stepcue status`"] = command_cost("status", check=False, STEPCUE_DATABASE_URL=url).seconds
    return {name: f"{value:.2f}" for name, value in seconds.items()}


def _vary_calendars(url: str) -> None:
    """As in a trial that has enrolled for a year: six zones, one in ten with a pause, and one in ten gone silent."""
    rng, rows = np.random.default_rng(0), []
    for key in range(1, LARGE + 1):
        start, away, back = START - timedelta(days=int(rng.integers(365))), *sorted(rng.choice(60, 2, False).tolist())
        rows.append(
            {
                "which": key,
                "timezone": ZONES[rng.integers(len(ZONES))],
                "start_date": start,
                "end_date": start + timedelta(days=400),
                "pauses": json.dumps([[str(on(away)), str(on(back))]] * (rng.random() < 0.1)),
                "decided_date": on(LARGE_DAYS - 1 - int(rng.integers(8)) * (rng.random() < 0.1)),
            }
        )
    with open_trial(url) as trial:
        with trial.database.writing() as connection:
            connection.execute(participants.update().where(participants.c.key == bindparam("which")), rows)
        with trial.database.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE participants" if url.startswith("postgres") else "ANALYZE participants")
