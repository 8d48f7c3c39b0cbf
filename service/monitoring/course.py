"""One participant's course through the trial, read from the log."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from sqlalchemy import Connection, select

from service.storage.schema import decisions, events, posteriors
from service.trial.calendar import ONE_DAY
from service.trial.log import CANCELLED, LATEST_DELIVERY, STANDS, Point, read_points
from service.trial.trial import StudyVersion

MAX_DAYS, MAX_POINTS = 120, 3_000  # in the charts
LISTED_DAYS, LISTED_POINTS = 7, 50  # in the table, which always has at least one whole day
row = decisions.c


@dataclass(frozen=True)
class Course:
    first: date
    last: date
    points: list[Point]
    lost: dict[int, str]  # by revision, what became of a send that was not shown
    posteriors: dict[date, bytes]  # by the last date learned, under the study in force
    listed_from: date

    @property
    def listed(self) -> list[Point]:
        """The points for the table, the latest first."""
        return [point for point in reversed(self.points) if point.date >= self.listed_from]


def read_course(connection: Connection, version: StudyVersion, key: int, start: date, last: date) -> Course:
    """A participant's log through `last`: from their `start`, or from as far back as a page can show."""
    slots = sum(keys.slots_per_day for keys in version.study.components.values())
    drawn, listed = (
        max(min(days, points // slots), 1) for days, points in ((MAX_DAYS, MAX_POINTS), (LISTED_DAYS, LISTED_POINTS))
    )
    first = max(min(start, last), last - timedelta(days=drawn - 1))
    learned = select(*posteriors.c["last_date", "numbers"]).where(
        posteriors.c.participant == key,
        posteriors.c.study_version == version.number,
        posteriors.c.last_date.between(first, last),
    )
    return Course(
        first,
        last,
        read_points(connection, [key], first - ONE_DAY, last),
        read_lost(connection, key, first, last),
        dict(sorted(dict(connection.execute(learned.order_by(posteriors.c.version)).all()).items())),
        last - timedelta(days=listed - 1),
    )


def read_lost(connection: Connection, key: int, first: date, last: date) -> dict[int, str]:
    sends = select(row.revision, CANCELLED).where(row.participant == key, row.date.between(first, last), row.action > 0)
    lost = connection.execute(sends.where(STANDS, LATEST_DELIVERY.is_(False)))
    return {revision: "cancelled" if cancelled else "never shown" for revision, cancelled in lost}


def read_events(connection: Connection, key: int) -> Sequence[Any]:
    """The changes made to a participant, the latest first."""
    query = select(events).where(events.c.participant == key).order_by(events.c.revision.desc())
    return connection.execute(query).all()
