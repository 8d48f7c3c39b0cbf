"""The time at which a trial is looked at, and the date that this is for each participant."""

from datetime import date, timedelta
from functools import cache

from sqlalchemy import Connection, func, select

from service.nightly.due import learnable_date
from service.storage.schema import participants, studies
from service.trial.calendar import local_time
from service.trial.trial import Trial

HOUR, DAY = 3600, 86400
DAMAGE = (KeyError, ValueError, TypeError, OSError)  # what a damaged row raises; the update reports such rows
ZONES_ASKED = 1000  # participants


class AsOf:
    """A real trial goes by the clock, in each participant's zone. Its own `date` is that of the commonest zone.

    The dates of a rehearsal may lie years back, so it is seen as if it were noon of its latest decision's date.
    """

    def __init__(self, trial: Trial, connection: Connection) -> None:
        self.now, self.rehearsal, self.version = trial.clock(), trial.rehearsal, trial.current()
        self.study, self._trial, self._zone = self.version.study, trial, "UTC"
        self.today, self.due = cache(self._today), cache(self._due)
        self.date = local_time("UTC", self.now).date()
        if trial.rehearsal:
            self.date = connection.scalar(select(func.max(participants.c.decided_date))) or self.date
            return
        zones = select(participants.c.timezone).order_by(participants.c.key.desc()).limit(ZONES_ASKED).subquery()
        commonest = select(zones).group_by(zones.c.timezone).order_by(func.count().desc(), zones.c.timezone)
        self._zone = connection.scalar(commonest.limit(1)) or "UTC"
        self.date = self.today(self._zone)

    def date_at(self, moment: float) -> date:
        """The trial's own date at an earlier time."""
        try:
            return local_time(self._zone, moment).date()
        except DAMAGE:
            return local_time("UTC", moment).date()

    def components_added(self, connection: Connection) -> list[date]:
        """The date from which each component has been in force. An amendment adds them only after the others."""
        added: list[date] = []
        served = select(*studies.c["version", "activated_at"]).where(studies.c.activated_at > 0)
        for number, at in connection.execute(served.order_by(studies.c.version)).all():
            if number <= self.version.number:
                count = len(self._trial.version(number).slots)  # fewer only if a new trial took another file
                added = added[:count] + [self.date_at(at) if added else date.min] * (count - len(added))
        return added

    def _today(self, zone: str) -> date:
        try:
            return self.date if self.rehearsal else local_time(zone, self.now).date()
        except DAMAGE:
            return self.date

    def _due(self, zone: str, hours: int) -> date:
        """The last date that could have been learned this many hours ago."""
        if self.rehearsal:
            return self.date - timedelta(days=1 + hours // 24)
        return learnable_date(zone, self.now - hours * HOUR)
