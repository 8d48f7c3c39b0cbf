"""A trial of 100,000 participants: the nightly update early and late, decisions, and the dashboard."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks.measuring import Cost, best_seconds, command_cost, expect, show
from benchmarks.service.cohort import build_cohort, on
from benchmarks.service.databases import BACKENDS, empty_database
from benchmarks.service.load import Phones, in_turns
from policy import Study, load_study, revise_study
from tests.service.servers import ADMIN_TOKEN, Server

LARGE, SMALL = 100_000, 1000
EARLY, LATE = 3, 21  # days
PAGES = ("/dashboard", "/dashboard/participants?check=outcomes", "/dashboard/participants/p500")


class Running:
    """A server on a trial whose last two days have not been learned."""

    def __init__(self, server: Server, url: str, size: int, days: int) -> None:
        self.server, self.days, self.phones = server, days, Phones(server.url, size, days)
        self.command = partial(command_cost, STEPCUE_DATABASE_URL=url)

    def night(self) -> Cost:
        return self.command("update", f"--through={on(self.days - 2)}")

    def next_night_under_load(self) -> str:
        self.phones.run(2)
        return str(self.phones.run(600, meanwhile=lambda: self.command("update", f"--through={on(self.days - 1)}")))

    def monitoring(self) -> dict[str, str]:
        client = self.server.client
        client.post("/dashboard", data={"password": ADMIN_TOKEN})
        seconds = {f"`{page}`": best_seconds(lambda: client.get(page).raise_for_status()) for page in PAGES}  # noqa: B023
        seconds["`stepcue status`"] = self.command("status", check=False).seconds
        return {name: f"{value:.2f}" for name, value in seconds.items()}


@contextmanager
def running(backend: str, size: int, days: int, study: Study | None = None) -> Iterator[Running]:
    with empty_database(backend) as (url, folder, _):
        build_cohort(url, size, days, unlearned=2, study=study)
        with Server(url, folder, "--rehearsal", "--no-updates") as server:
            yield Running(server, url, size, days)


def _night(trial: Running, backend: str, limit_seconds: int) -> dict[str, object]:
    cost = trial.night()
    expect(cost.seconds < limit_seconds and cost.megabytes < 1000, f"the update of day {trial.days - 1} on {backend}")
    under_load = {"Decisions a second (p99) during the next": trial.next_night_under_load()}
    return {"Database": backend, "Night": trial.days - 1, **cost.cells(), **under_load}


def nights() -> None:
    updates, decisions, pages = [], [], []
    for backend in BACKENDS:
        with running(backend, LARGE, EARLY) as trial:
            updates.append(_night(trial, backend, 30))
        with running(backend, LARGE, LATE) as large, running(backend, SMALL, 20) as small:
            updates.append(_night(large, backend, 30))
            small.command("update", f"--through={on(19)}")
            for size, trial in ((SMALL, small), (LARGE, large)):
                pages.append({"Database": backend, "Participants": f"{size:,}", **trial.monitoring()})
            many, few = in_turns(large.phones, small.phones)
        ratio = many.per_second / few.per_second
        decisions.append({"Database": backend, "100,000 stored": few, "10.5 million": many, "Ratio": f"{ratio:.2f}"})
        expect(ratio >= 0.8, f"decisions in a large database within 20% on {backend}")
    show("`stepcue update` for 100,000 participants", updates)
    show("New decisions a second (p99), by the decisions already stored", decisions)
    show("Monitoring, in seconds", pages)


def ninetieth_night() -> None:
    """The database holds 45 million decisions, and takes up to 30 GB of disk while it is built."""
    with running("PostgreSQL", LARGE, 91) as trial:
        show("`stepcue update` for 100,000 participants", [_night(trial, "PostgreSQL", 30)])


def long_study() -> None:
    rows = []
    for backend in BACKENDS:
        row = {"Database": backend}
        for days in (LATE, 181):
            with running(backend, LARGE // 10, days) as trial:
                row[f"Night {days - 1}, s"] = f"{trial.night().seconds:.1f}"
        rows.append(row)
    show("`stepcue update` for 10,000 participants", rows)


def pooled_night() -> None:
    rows = []
    for backend in BACKENDS:
        with running(backend, LARGE, EARLY, revise_study(load_study(), policy={"pooling": True})) as trial:
            rows.append(_night(trial, backend, 60))
    show("`stepcue update` for 100,000 participants, pooled", rows)
