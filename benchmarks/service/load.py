"""wrk against a server on loopback."""

import calendar
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.service.cohort import on

CONNECTIONS, BATCH_CONNECTIONS = 16, 4
HEARTSTEPS_CONTEXT = (  # %d is a number that varies
    '{"location": "home", "steps_prev_30min": %d, "steps_yesterday": 6400, "steps_sd_7d": 512.5, "temperature": 14.2}'
)


class Speed(NamedTuple):
    per_second: float
    p99_ms: float

    def __str__(self) -> str:
        return f"{self.per_second:,.0f} ({self.p99_ms:.0f} ms)"


@dataclass
class Phones:
    """Asks for new decisions from `first_day` on. Each run carries on where the last one stopped.

    With a `batch` size it is a study's backend instead, which bears `token`.
    """

    url: str
    participants: int
    first_day: int
    slots: int = 5
    context: str = HEARTSTEPS_CONTEXT
    batch: int = 0
    token: str = "none"
    sent: int = 0

    def run(self, seconds: int, meanwhile: Callable[[], object] | None = None) -> Speed:
        """Decisions a second for `seconds`, or until `meanwhile` returns. Every one must be new."""
        connections, each = (BATCH_CONNECTIONS, self.batch) if self.batch else (CONNECTIONS, 1)
        options = ["-t1", f"-c{connections}", f"-d{seconds}", "-s", Path(__file__).with_name("decisions.lua")]
        first = calendar.timegm(on(self.first_day).timetuple())
        arguments = [self.participants, first, self.slots, self.context, self.batch, self.token, self.sent]
        command = ["wrk", *options, self.url, "--", *arguments]
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as wrk:
            if meanwhile:
                try:
                    meanwhile()
                finally:
                    wrk.send_signal(signal.SIGINT)
            requests, created, errors, elapsed, p99 = map(float, wrk.communicate()[0].splitlines()[-1].split())
        if errors or created != requests * each:
            raise RuntimeError(f"{created:.0f} of {requests * each:.0f} decisions were new, with {errors:.0f} errors")
        self.sent += int(created) + 2 * connections * each  # and those that were under way at the end
        if self.batch:
            time.sleep(p99 / 1000)  # so that those are not worked off during the next run
        return Speed(created / elapsed, p99)


def in_turns(*loads: Phones, rounds: int = 20, seconds: int = 1) -> list[Speed]:
    """The mean speed and p99 of each, over short runs that alternate so that a noisy machine treats all alike."""
    for load in loads:
        load.run(3)  # long enough to load the kernels and, after an upgrade, to fill in each participant's row
    runs = zip(*([load.run(seconds) for load in loads] for _ in range(rounds)), strict=True)
    return [Speed(*map(fmean, zip(*own, strict=True))) for own in runs]
