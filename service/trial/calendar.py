"""A participant's own dates: on which of them anything may be sent, and which study day each one is."""

import json
import re
from datetime import date, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo, available_timezones

from service.storage.schema import participants

EARLIEST, LATEST = date(1900, 1, 1), date(2999, 12, 31)
ONE_DAY = timedelta(days=1)
CALENDAR = participants.c["start_date", "end_date", "withdrawal_date", "pauses", "uncounted"]
Absence = Literal["not_started", "paused", "ended", "withdrawn"]
_OFFSET = re.compile(r"(?:GMT|UTC)?([+-])([01]?[0-9])(?::?([0-5][0-9]))?")
_zone_names = cache(lambda: available_timezones() - {"localtime", "Factory"})


def parse_timezone(text: str) -> str:
    """An IANA name as it is, or an offset from UTC written like `+01:00`. Phones give one when they know no name."""
    if text in _zone_names():
        return text
    if found := _OFFSET.fullmatch(text):
        sign, hours, minutes = found.groups("00")
        if (int(hours), int(minutes)) <= (14, 0):
            return f"{sign}{int(hours):02}:{minutes}"
    raise ValueError("expected an IANA time zone such as America/Detroit, or an offset such as +01:00")


def local_time(zone: str, now: float) -> datetime:
    return datetime.fromtimestamp(now, _zone(zone))


@lru_cache(maxsize=1024)
def _zone(name: str) -> tzinfo:
    if name.startswith(("+", "-")):
        offset = timedelta(hours=int(name[1:3]), minutes=int(name[4:]))
        return timezone(offset if name[0] == "+" else -offset)
    return ZoneInfo(name)


class Span(NamedTuple):
    """The dates from `start` up to, but not including, `stop`. Without a `stop` it goes on for good."""

    start: date
    stop: date | None

    @property
    def limit(self) -> date:
        return self.stop or date.max

    def holds(self, when: date) -> bool:
        return self.start <= when < self.limit


def common(first: list[Span], second: list[Span]) -> list[Span]:
    """The dates that are in both. Lists of spans are in order and do not overlap."""
    overlaps = [(max(one.start, other.start), min(one.limit, other.limit)) for one in first for other in second]
    return [Span(start, None if limit == date.max else limit) for start, limit in overlaps if start < limit]


def without(spans: list[Span], gap: Span) -> list[Span]:
    return common(spans, [Span(date.min, gap.start), Span(gap.limit, None)])


def including(spans: list[Span], extra: Span) -> list[Span]:
    joined: list[Span] = []
    for span in sorted([*without(spans, extra), extra]):
        if joined and joined[-1].stop == span.start:
            span = Span(joined.pop().start, span.stop)
        joined.append(span)
    return joined


def format_spans(spans: list[Span]) -> str:
    return json.dumps(spans, default=str, separators=(",", ":"))


def _parse_spans(text: str) -> list[Span]:
    stored = json.loads(text) if text != "[]" else ()
    return [Span(date.fromisoformat(start), stop and date.fromisoformat(stop)) for start, stop in stored]


class Calendar(NamedTuple):
    """Nothing is sent on the dates of `pauses`, and those that are also `uncounted` leave the count of study days.

    The two differ only where a paused date has decision points in the log, since those need a day of their own.
    """

    start: date
    end: date | None
    withdrawal: date | None
    pauses: list[Span]
    uncounted: list[Span]

    @classmethod
    def of(cls, participant: Any) -> Self:
        """From a row that has the columns of `CALENDAR`."""
        pauses, uncounted = _parse_spans(participant.pauses), _parse_spans(participant.uncounted)
        return cls(participant.start_date, participant.end_date, participant.withdrawal_date, pauses, uncounted)

    @property
    def last(self) -> date:
        """No date after this one can be in the study."""
        return min(self.end or LATEST, self.withdrawal or LATEST)

    def absence(self, when: date) -> Absence | None:
        """Why a date is outside the study, if it is."""
        if self.withdrawal and when > self.withdrawal:
            return "withdrawn"
        if when < self.start:
            return "not_started"
        if self.end and when > self.end:
            return "ended"
        if self.pauses and any(pause.holds(when) for pause in self.pauses):
            return "paused"
        return None

    def refusal(self, when: date) -> Absence | None:
        """Why nothing may be sent on a date any more. A withdrawal stops even the day on which it is made."""
        return "withdrawn" if self.withdrawal else self.absence(when)

    def counts(self, when: date) -> bool:
        """Whether a date has a study day of its own."""
        return when >= self.start and not any(span.holds(when) for span in self.uncounted)

    def day(self, when: date) -> int:
        """The number of study days before a date: days since the start, less uncounted ones."""
        days = max((when - self.start).days, 0)
        for span in self.uncounted:
            days -= max((min(when, span.limit) - max(span.start, self.start)).days, 0)
        return days

    def last_day(self, through: date) -> int:
        """The last study day on or before a date, or −1."""
        return self.day(through + ONE_DAY) - 1
