"""Who has something to learn, and through which date."""

from datetime import date, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, false, or_, select, true

from service.storage.schema import participants
from service.trial.calendar import EARLIEST, LATEST, ONE_DAY, Calendar, local_time
from service.trial.refusals import Invalid
from service.trial.trial import StudyVersion, Trial

LEARNING_HOUR = 3
USUAL_DAYS = 14  # at most this much of the log is read again on an ordinary night


def learnable_date(timezone: str, now: float) -> date:
    """The last date that can be learned: a day is, once it is 03:00 of the next on the participant's own clock."""
    local = local_time(timezone, now)
    return local.date() - timedelta(days=1 if local.hour >= LEARNING_HOUR else 2)


class Horizon:
    """How far one update goes for each participant.

    A real trial follows the clock, and `through` can only hold it back. A rehearsal goes to `through`; without one it
    follows the clock, but not past a participant's last decision, since its dates may lie years back.
    """

    def __init__(self, trial: Trial, connection: Connection, through: date | None) -> None:
        now = trial.clock()
        self._by_decisions = trial.rehearsal and through is None
        self._dates: dict[str, date] = {}
        for zone in connection.scalars(select(participants.c.timezone).distinct()):
            try:
                learnable = learnable_date(zone, now)
            except (KeyError, ValueError, OSError):
                continue  # a damaged row, which will fail alone
            self._dates[zone] = through if trial.rehearsal and through else min(learnable, through or LATEST)
        if through and not trial.rehearsal:
            today = max(local_time(zone, now).date() for zone in self._dates or ["UTC"])
            if through >= today:
                raise Invalid(f"{through} is not over for anyone yet; only a rehearsal can learn ahead", "through")
        self._now = now

    def target(self, participant: Any) -> date:
        """The date through which a row of `participants` is to be learned. It never goes back."""
        if (limit := self._dates.get(participant.timezone)) is None:  # they have just moved, or the row is damaged
            learnable_date(participant.timezone, self._now)
            limit = EARLIEST
        if self._by_decisions:
            limit = min(limit, participant.decided_date or participant.start_date - ONE_DAY)
        return max(min(limit, Calendar.of(participant).last), participant.learned_date or EARLIEST)

    def ahead_of_learning(self) -> ColumnElement[bool]:
        """In SQL, whether `target` is after the date that has been learned."""
        row = participants.c
        zones = {when: [zone for zone in self._dates if self._dates[zone] == when] for when in self._dates.values()}
        return (
            or_(
                row.timezone.not_in(self._dates),
                *(row.timezone.in_(names) & (row.learned_date < when) for when, names in zones.items()),
            )
            & (row.end_date.is_(None) | (row.learned_date < row.end_date))
            & (row.withdrawal_date.is_(None) | (row.learned_date < row.withdrawal_date))
            & (row.learned_date < row.decided_date if self._by_decisions else true())
        )


def find_due(trial: Trial, connection: Connection, version: StudyVersion, horizon: Horizon) -> list[tuple[int, int]]:
    """The keys of those with a new day, a late outcome or another study version, each with the rows to expect."""
    row = participants.c
    from_scratch = row.learned_study_version.is_distinct_from(version.number)
    due = from_scratch | (row.changed_date <= row.learned_date) | horizon.ahead_of_learning()
    if trial.rehearsal and version.study.policy.pooling:  # news of one is news for all, and there is no next night
        news = connection.scalar(select(row.key).where(due, row.update_error.is_(None)).limit(1))
        due |= false() if news is None else true()
    usual = USUAL_DAYS * version.study.slots_per_day
    rows = case((from_scratch | (row.revision < usual), row.revision), else_=usual)
    found = connection.execute(select(row.key, rows).where(due | row.update_error.is_not(None)).order_by(row.key))
    return [(key, size) for key, size in found]
