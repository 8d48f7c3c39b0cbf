"""The moment at which a trial is checked, as SQL about a row of `participants`."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, Date, case, func, literal, select, true

from service.nightly.due import learnable_date
from service.storage.schema import participants
from service.storage.statements import among
from service.trial.calendar import Span, local_time
from service.trial.trial import Trial

WEEK = 7
HOUR = 3600
DAMAGE = (KeyError, ValueError, TypeError, OSError)  # what a damaged row raises; the update reports such rows
_PAUSES = TypeAdapter(list[Span])
row = participants.c


class Moment:
    """A real trial is checked by the clock, in each participant's zone.

    The dates of a rehearsal may lie years back, so it is checked as if it were noon of its latest decision's date.
    """

    def __init__(self, trial: Trial, connection: Connection) -> None:
        self.now, self.rehearsal, self.study = trial.clock(), trial.rehearsal, trial.current().study
        self.date = local_time("UTC", self.now).date()
        if trial.rehearsal:
            self.date = connection.scalar(select(func.max(row.decided_date))) or self.date
        self._todays = {"UTC": self.date}
        for zone in () if trial.rehearsal else connection.scalars(select(row.timezone).distinct()):
            with suppress(*DAMAGE):
                self._todays[zone] = local_time(zone, self.now).date()
        self._days_back = self._days_since_pauses(connection)

    def today(self, less: int = 0) -> ColumnElement[date]:
        """The participant's own date, less some days."""
        return self._by_zone(lambda zone: self._todays[zone] - timedelta(days=less))

    def due(self, hours: int) -> ColumnElement[date]:
        """The last date that could have been learned this many hours ago."""
        if self.rehearsal:
            return self.today(1 + hours // 24)
        return self._by_zone(lambda zone: learnable_date(zone, self.now - hours * HOUR))

    def enrolled_for(self, hours: int) -> ColumnElement[bool]:
        """A start date may lie before the enrolment, and nothing can be expected of the days between."""
        return true() if self.rehearsal else row.enrolled_at <= self.now - hours * HOUR

    def in_study_for(self, days: int) -> ColumnElement[bool]:
        """Whether today, for someone active, comes after this many study days in a row; at most `WEEK`."""
        resumed = [key for key, back in self._days_back.items() if 0 <= back < days]
        return (row.start_date <= self.today(days)) & self.enrolled_for(24 * days) & ~among(row.key, resumed)

    @property
    def state(self) -> ColumnElement[str]:
        """As the API gives it: `active`, or why nothing is decided today."""
        return case(
            (row.withdrawal_date.is_not(None), "withdrawn"),
            (row.start_date > self.today(), "not_started"),
            (row.end_date < self.today(), "ended"),
            (among(row.key, [key for key, back in self._days_back.items() if back < 0]), "paused"),
            else_="active",
        )

    def _by_zone(self, date_in: Callable[[str], date]) -> ColumnElement[date]:
        zones = defaultdict(list)
        for zone in self._todays:
            zones[date_in(zone)].append(zone)
        *others, usual = sorted(zones, key=lambda when: len(zones[when]))
        if not others:
            return literal(usual, Date)
        return case(*((row.timezone.in_(zones[when]), when) for when in others), else_=usual)

    def _days_since_pauses(self, connection: Connection) -> dict[int, int]:
        """By key, the days since the first date back from a recent pause; negative for someone who is paused."""
        query = select(*row["key", "timezone", "pauses"]).where(row.pauses != "[]", row.withdrawal_date.is_(None))
        days = {}
        for key, zone, pauses in connection.execute(query):
            today = self._todays.get(zone, self.date)
            with suppress(*DAMAGE):
                for first, back in _PAUSES.validate_json(pauses):
                    if first <= today and (since := (today - (back or date.max)).days) < WEEK:
                        days[key] = since
        return days
