"""A participant's own dates, and the study days that they are."""

import json
from datetime import date, datetime, timedelta
from typing import Any, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

EARLIEST, LATEST = date(1900, 1, 1), date(2999, 12, 31)
ONE_DAY = timedelta(days=1)
Absence = Literal["not_started", "paused", "ended", "withdrawn"]
Pause = tuple[date, date | None]  # the first paused date, and the first date back


def local_time(timezone: str, now: float) -> datetime:
    return datetime.fromtimestamp(now, ZoneInfo(timezone))


class Calendar(NamedTuple):
    start: date
    end: date | None
    withdrawal: date | None
    pauses: list[Pause]

    @classmethod
    def of(cls, participant: Any) -> Self:
        """From a row of `participants`."""
        stored = json.loads(participant.pauses) if participant.pauses != "[]" else ()
        pauses = [(date.fromisoformat(first), back and date.fromisoformat(back)) for first, back in stored]
        return cls(participant.start_date, participant.end_date, participant.withdrawal_date, pauses)

    @property
    def last(self) -> date:
        """No date after this one can be in the study."""
        return min(self.end or LATEST, self.withdrawal or LATEST)

    def absence(self, when: date) -> Absence | None:
        """Why a date is no study day, if it is none."""
        if self.withdrawal and when > self.withdrawal:
            return "withdrawn"
        if when < self.start:
            return "not_started"
        if self.end and when > self.end:
            return "ended"
        if self.pauses and any(first <= when < (back or date.max) for first, back in self.pauses):
            return "paused"
        return None

    def refusal(self, when: date) -> Absence | None:
        """Why nothing may be decided for a date any more. A withdrawal stops even the day on which it is made."""
        return "withdrawn" if self.withdrawal else self.absence(when)

    def day(self, when: date) -> int:
        """The number of study days before a date: days since the start, less paused ones."""
        days = max((when - self.start).days, 0)
        for first, back in self.pauses:
            days -= max((min(when, back or when) - first).days, 0)
        return days

    def last_day(self, through: date) -> int:
        """The last study day on or before a date, or −1."""
        return self.day(through + ONE_DAY) - 1
