"""Each participant's last week, counted and judged while the update has the log at hand."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, and_, select

from service.monitoring.counts import DAYS, FIRST_WEEK, LATER, NO_STUDY_DAY, Layout, Points, Weeks, move_on
from service.monitoring.rules import judge_weeks
from service.monitoring.unchanged import find_unchanged
from service.storage.database import Database
from service.storage.schema import decisions, deliveries, participants
from service.storage.staff_schema import weeks as table
from service.storage.statements import among
from service.trial.calendar import Calendar, local_time
from service.trial.log import CANCELLED, LATEST_DELIVERY, STANDS
from service.trial.trial import StudyVersion, Trial

__all__ = ["Points", "Span", "Week", "store_weeks", "summarize_weeks"]

_POINT = ("participant", "date", "component", "slot")


class Span(NamedTuple):
    """The part of a participant's log that is read."""

    key: int
    calendar: Calendar
    after: date | None
    through: date


class Week(NamedTuple):
    """A row of the table `weeks`."""

    participant: int
    last_date: date
    levels: int
    unchanged: str
    counts: bytes


def summarize_weeks(
    connection: Connection, trial: Trial, version: StudyVersion, spans: Sequence[Span], points: Points
) -> list[Week]:
    """The week that ends with each span. `points` has all of the span's; the counts of earlier dates are kept."""
    if not spans:
        return []
    layout, keys = _layout(version), [span.key for span in spans]
    last_dates = np.array([span.through.toordinal() for span in spans])
    dates = last_dates + np.arange(1 - DAYS, 1)[:, None]
    is_read = dates > np.array([span.after.toordinal() if span.after else 0 for span in spans])
    versions = [trial.version(int(number)) for number in np.unique(points.study_version)]
    weeks = layout.count(points, last_dates, versions)
    weeks["stage"][is_read] = _stages(spans, dates, is_read)

    query = select(*table.c["participant", "last_date", "counts"]).where(among(table.c.participant, keys))
    stored = {key: (when.toordinal(), counts) for key, when, counts in connection.execute(query).all()}
    old_dates, old_counts = zip(*(stored.get(key, (0, None)) for key in keys), strict=True)
    weeks = move_on(layout.unpack(old_counts), weeks, last_dates - old_dates, ~is_read)
    _count_unshown(connection, keys, dates, weeks)
    if not trial.rehearsal:
        _excuse_before_enrolment(connection, keys, dates, weeks)

    levels = sum(level.astype(int) << 2 * index for index, level in enumerate(judge_weeks(layout, weeks).values()))
    unchanged = [""] * len(spans)
    for owner, measure in np.argwhere(find_unchanged(layout, weeks)).tolist():
        unchanged[owner] = f"{unchanged[owner]},{measure}".lstrip(",")
    ends = [span.through for span in spans]
    return list(map(Week, keys, ends, np.asarray(levels).tolist(), unchanged, layout.pack(weeks), strict=True))


def store_weeks(database: Database, connection: Connection, weeks: Sequence[Week]) -> None:
    connection.execute(table.delete().where(among(table.c.participant, [week.participant for week in weeks])))
    database.insert_many(connection, table, weeks)


@lru_cache(maxsize=4)
def _layout(version: StudyVersion) -> Layout:
    return Layout(version.study)


def _stages(spans: Sequence[Span], dates: NDArray[np.int64], is_read: NDArray[np.bool_]) -> list[int]:
    stages = []
    for owner, ordinal in zip(np.nonzero(is_read)[1].tolist(), dates[is_read].tolist(), strict=True):
        calendar, when = spans[owner].calendar, date.fromordinal(ordinal)
        stages.append(NO_STUDY_DAY if calendar.absence(when) else FIRST_WEEK if calendar.day(when) < DAYS else LATER)
    return stages


def _excuse_before_enrolment(connection: Connection, keys: list[int], dates: NDArray[np.int64], weeks: Weeks) -> None:
    """A start date may lie before the enrolment, when the phone had no way to ask."""
    row, since = participants.c, datetime.fromordinal(int(dates.min())).replace(tzinfo=UTC)
    query = select(*row["key", "timezone", "enrolled_at"]).where(among(row.key, keys))
    owners, first = {key: owner for owner, key in enumerate(keys)}, np.zeros(len(keys), np.int64)
    for key, zone, enrolled_at in connection.execute(query.where(row.enrolled_at > since.timestamp())).all():
        first[owners[key]] = local_time(zone, enrolled_at).toordinal()
    weeks["stage"][(dates < first) & ~weeks["asked"].any(axis=2)] = NO_STUDY_DAY


def _count_unshown(connection: Connection, keys: list[int], dates: NDArray[np.int64], weeks: Weeks) -> None:
    """The whole week is counted afresh, since a phone may say what it did not show after that date was learned."""
    since = date.fromordinal(int(dates.min())) - timedelta(days=1)
    doubtful = select(*deliveries.c[_POINT]).distinct().where(among(deliveries.c.participant, keys))
    found = doubtful.where(deliveries.c.date > since, ~deliveries.c.delivered).subquery()
    query = select(*decisions.c[_POINT[:3]]).join(found, and_(*(found.c[name] == decisions.c[name] for name in _POINT)))
    owners, unshown = {key: owner for owner, key in enumerate(keys)}, weeks["unshown"]
    unshown[...] = 0
    for key, when, component in connection.execute(query.where(STANDS, LATEST_DELIVERY.is_(False), ~CANCELLED)):
        if 0 <= (place := when.toordinal() - dates[0, owners[key]]) < DAYS:
            unshown[place, owners[key], component] += 1
