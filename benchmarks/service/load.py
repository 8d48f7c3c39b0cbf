"""wrk against a server on loopback."""

import calendar
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.service.cohort import on

CONNECTIONS = 16


class Speed(NamedTuple):
    per_second: float
    p99_ms: float

    def __str__(self) -> str:
        return f"{self.per_second:,.0f} ({self.p99_ms:.0f} ms)"


class Phones:
    """Asks for new decisions from `first_day` on. Each run carries on where the last one stopped."""

    def __init__(self, url: str, participants: int, first_day: int) -> None:
        self.url, self.sent = url, 0
        self.arguments = [participants, calendar.timegm(on(first_day).timetuple())]

    def run(self, seconds: int, meanwhile: Callable[[], object] | None = None) -> Speed:
        """For `seconds`, or until `meanwhile` returns. Every reply must be a 201."""
        options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "-s", Path(__file__).with_name("decisions.lua")]
        command = ["wrk", *options, self.url, "--", *self.arguments, self.sent]
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as wrk:
            if meanwhile:
                try:
                    meanwhile()
                finally:
                    wrk.send_signal(signal.SIGINT)
            requests, failed, elapsed, p99 = map(float, wrk.communicate()[0].splitlines()[-1].split())
        if failed:
            raise RuntimeError(f"{failed:.0f} of {requests:.0f} requests did not get a new decision")
        self.sent += int(requests) + 2 * CONNECTIONS  # and those that were under way at the end
        return Speed(requests / elapsed, p99)


def in_turns(*loads: Phones, rounds: int = 20, seconds: int = 1) -> list[Speed]:
    """The mean speed and p99 of each, over short runs that alternate so that a noisy machine treats all alike."""
    for load in loads:
        load.run(1)
    runs = zip(*([load.run(seconds) for load in loads] for _ in range(rounds)), strict=True)
    return [Speed(*map(fmean, zip(*own, strict=True))) for own in runs]
