"""Long runs of the property tests. They count what they met, and stop at the first fault."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

from benchmarks.measuring import show
from policy import Study
from service.trial.trial import start_trial
from tests.service.driver import Driver
from tests.service.trial.capping import capped_study, try_to_break_the_cap
from tests.service.trial.lives import STUDY, Life


@contextmanager
def _trial(study: Study, rehearsal: bool) -> Iterator[Driver]:
    with (
        tempfile.TemporaryDirectory() as folder,
        start_trial(f"sqlite:///{folder}/trial.db", study, rehearsal) as trial,
        Path(folder, "log").open("w") as log,
        redirect_stderr(log),
    ):
        yield Driver(trial, Path(folder), rate_limit=10**6)


def lives(count: int = 100) -> None:
    """Pauses, bookings, withdrawal, erasure, spells offline, retractions and amendments, 120 steps to a life."""
    met: Counter[str] = Counter()
    for seed in range(count):
        with _trial(STUDY, rehearsal=False) as api:
            life, table = Life(api, seed).live(steps=120), api.export()
        met.update({"Lives": 1, "Withdrawn": life.withdrawn is not None, "Erased": life.erased})
        met.update({"Points": len(table), "Offline": len(life.followed), "Cancelled": int(table.cancelled.sum())})
    show("Lives that agree with the plain model", [dict(met)])


def caps(count: int = 60) -> None:
    rows = []
    for per_day, gap in (1, 0), (3, 0), (None, 2), (2, 1), (2, 7):
        with _trial(capped_study(per_day, gap), rehearsal=True) as api:
            for seed in range(count):
                try_to_break_the_cap(api, seed)
            table = api.export()
        met = {"Points": len(table), "Sent": (table.delivered == 1).sum(), "Capped": (table.reason == "capped").sum()}
        rows.append({"A day": per_day or "", "Gap": gap, **met, "Offline": table.posterior_version.isna().sum()})
    show("Orders of requests in which no cap broke", rows)
