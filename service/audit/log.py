"""A batch of participants' whole logs, replaced rows and all.

Contexts and posteriors take most of the room, so those are read a window of days at a time.
"""

from collections.abc import Callable
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Table, select

from policy import Study
from service.storage.columns import NULL, Array, Columns, read_columns
from service.storage.schema import decisions, deliveries, events, outcomes, participants, posteriors
from service.storage.statements import among
from service.trial.batches import Damaged
from service.trial.calendar import CALENDAR, Calendar
from service.trial.decoding import encoded_columns

_POINT = ("date", "component", "slot")
_DECIDED = ("fallback", "day", "available", "capped", "dosage", "probability", "action")
_MADE_BY = ("study_version", "posterior_version")
_COVERED = ("last_date", "last_day", "covered_revision")
_MADE_FROM = ("study_version", "base_version", "population_version")
_PARTICIPANT = participants.c["key", "id", "arm", "revision", "posterior_version", "start_revision", "upgrade_revision"]


def pair(owner: Array, number: Array) -> Array:
    """One number that sorts as the two would. The second may be −1."""
    return np.asarray((owner << 32) + number)


class Windows(NamedTuple):
    """Runs of `width` study days. The first also has the rows with no day, and the last has all that are left."""

    number: int
    width: int

    def of(self, day: Array) -> Array:
        return np.asarray(np.clip(day // self.width, 0, self.number - 1))


class Log:
    """In each table, `owner` is the index of the row's participant. It reads through one transaction.

    A decision's `day` is the calendar's, and `stored_day` the one that it claims. A posterior is `void` if the start
    date has been corrected since.
    """

    def __init__(self, connection: Connection, study: Study, keys: list[int]) -> None:
        """`study` is the latest, whose components and inputs include those of every earlier version."""
        self.study, self._connection = study, connection
        query = select(*_PARTICIPANT, *CALENDAR).where(among(participants.c.key, keys)).order_by(participants.c.key)
        self.participants = connection.execute(query).all()
        self._keys = self.column("key")
        self._calendars = [Calendar.of(row) for row in self.participants]

        self.decisions = self._read(decisions, *_POINT, *_DECIDED, *_MADE_BY).sorted_by("owner", "revision")
        self.outcomes = self._read(outcomes, *_POINT, "value")
        self.posteriors = self._read(posteriors, "version", *_COVERED, *_MADE_FROM).sorted_by("owner", "version")
        self.tables = [self.decisions, self.outcomes, self.posteriors, self._read(deliveries), self._read(events)]
        for rows in (self.decisions, self.outcomes):
            self._refuse_unknown_points(rows)

        self.decisions.index, self.decisions.stored_day = np.arange(len(self.decisions)), self.decisions.day
        has_no_day = self.decisions.fallback & (self.decisions.day == NULL)
        self.decisions.day = np.where(has_no_day, NULL, self.days_before(self.decisions.owner, self.decisions.date))
        self.posteriors.void = self.posteriors.covered_revision < self.column("start_revision")[self.posteriors.owner]

    def column(self, name: str) -> Array:
        """Of `participants`."""
        return np.array([getattr(row, name) for row in self.participants], int)

    def days_before(self, owner: Array, when: Array) -> Array:
        """How many study days come before each date. `owner` must be in order."""
        starts = np.array([calendar.start.toordinal() for calendar in self._calendars], int)
        days = np.maximum(when - starts[owner], 0)
        for index, calendar in enumerate(self._calendars):
            for span in calendar.uncounted:
                own = slice(*np.searchsorted(owner, [index, index + 1]))
                first = max(span.start, calendar.start).toordinal()
                days[own] -= np.maximum(np.minimum(when[own], span.limit.toordinal()) - first, 0)
        return np.asarray(days)

    def windows(self, rows_at_once: int) -> Windows:
        """Only a participant who is too large to share a batch needs more than one."""
        days = 1 + max(self.decisions.day.max(initial=0), self.posteriors.last_day.max(initial=0))
        fitting = days * rows_at_once // max(sum(map(len, self.tables)), 1)
        width = int(np.clip(fitting, 1, days) if len(self.participants) == 1 else days)
        return Windows(int(-(-days // width)), width)

    def with_contexts(self, rows: Columns) -> Columns:
        """Some of `decisions`, with the columns that `decode` takes."""
        dates = [date.fromordinal(when) for when in np.unique(rows.date)]
        within = decisions.c.date.between(min(dates, default=date.max), max(dates, default=date.min))
        names = [column.name for column in encoded_columns(self.study)]
        found = self._read(decisions, *names, where=[within]).sorted_by("owner", "revision")
        found = found[np.searchsorted(pair(found.owner, found.revision), pair(rows.owner, rows.revision))]
        return Columns(**vars(rows), **{name: getattr(found, name) for name in names})

    def arrays_of(self, wanted: Array) -> Callable[[Array], Columns]:
        """Read `numbers` and `statistics` for some indexes of `posteriors`, and give a way to look them up by index."""
        versions = np.unique(self.posteriors.version[wanted[wanted != NULL]]).tolist()
        only = [among(posteriors.c.version, versions)] if len(self.participants) == 1 else []
        found = self._read(posteriors, "version", "numbers", "statistics", where=only).sorted_by("owner", "version")
        read, everyone = (pair(rows.owner, rows.version) for rows in (found, self.posteriors))
        return lambda indexes: found[np.searchsorted(read, everyone[indexes])]

    def _read(self, table: Table, *names: str, where: Any = ()) -> Columns:
        own = among(table.c.participant, self._keys.tolist())
        rows = read_columns(self._connection, select(*table.c["participant", "revision", *names]).where(own, *where))
        rows.owner = np.searchsorted(self._keys, rows.participant)
        del rows.participant
        return rows

    def _refuse_unknown_points(self, rows: Columns) -> None:
        """Compiled code checks no bounds."""
        slots = np.array([component.slots_per_day for component in self.study.components.values()])
        known = (rows.component >= 0) & (rows.component < len(slots)) & (rows.date != NULL)
        if not (known.all() and ((rows.slot >= 1) & (rows.slot <= slots[rows.component])).all()):
            raise Damaged("a damaged row names a date, component or slot that the study does not have")
