"""What the dashboard draws, read from the log itself: the trial day by day, and one participant's course."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np
from sqlalchemy import Connection, case, exists, func, select

from policy.algorithm import Floats
from service.storage.schema import decisions, events, posteriors
from service.storage.statements import among
from service.trial.log import LATEST_DELIVERY, LATEST_OUTCOME, Point, read_points
from service.trial.trial import StudyVersion

TREND_DAYS = 28
MAX_TREND_POINTS = 30_000
MAX_COURSE_DAYS, MAX_COURSE_POINTS = 120, 3_000
row, _report = decisions.c, decisions.alias("report").c
# Whether a row of `decisions` counts: the service's decision does not where the phone reported a fallback.
STANDS = row.fallback | ~exists().where(
    _report.fallback, *(_report[name] == row[name] for name in ("participant", "date", "slot"))
).correlate(decisions)


@dataclass(frozen=True)
class Trend:
    first: date
    last: date
    days: Sequence[Any]  # of each date with decisions: date, points, available, sent, outcomes, probability
    participants: int  # whom it covers; in a large trial, a sample


@dataclass(frozen=True)
class Course:
    first: date
    last: date
    points: list[Point]
    unshown: set[tuple[date, int]]
    learned_dates: list[date]
    effect: tuple[Floats, Floats]  # the means and standard deviations, a row for each learned date
    events: Sequence[Any]


def read_trend(connection: Connection, version: StudyVersion, keys: Sequence[int], last: date) -> Trend:
    """The four weeks through `last`, for these participants or an evenly spaced sample of them."""
    first = last - timedelta(days=TREND_DAYS - 1)
    size = min(len(keys), max(MAX_TREND_POINTS // (TREND_DAYS * version.study.slots_per_day), 1))
    sample = [keys[index * len(keys) // size] for index in range(size)]
    query = select(
        row.date,
        func.count().label("points"),
        func.count(case((row.available, 1))).label("available"),
        func.sum(row.action).label("sent"),
        func.count(case((row.available, LATEST_OUTCOME))).label("outcomes"),
        func.avg(case((row.available, row.probability))).label("probability"),
    ).where(among(row.participant, sample), row.date.between(first, last), STANDS)
    return Trend(first, last, connection.execute(query.group_by(row.date).order_by(row.date)).all(), size)


def read_course(connection: Connection, version: StudyVersion, key: int, start: date, last: date) -> Course:
    """A participant's log through `last`: from their `start`, or from as far back as a page can show."""
    days = min(MAX_COURSE_DAYS, MAX_COURSE_POINTS // version.study.slots_per_day)
    first = max(min(start, last), last - timedelta(days=days - 1))
    sent = select(row.date, row.slot).where(row.participant == key, row.date.between(first, last), row.action == 1)
    learned = select(*posteriors.c["last_date", "numbers"]).where(
        posteriors.c.participant == key,
        posteriors.c.study_version == version.number,
        posteriors.c.last_date.between(first, last),
    )
    newest: dict[date, bytes] = dict(connection.execute(learned.order_by(posteriors.c.version)).all())
    prior = version.sampler.prior
    dates = sorted(when for when, numbers in newest.items() if len(numbers) == prior.nbytes)
    numbers = np.frombuffer(b"".join(newest[when] for when in dates)).reshape(len(dates), len(prior))
    with np.errstate(invalid="ignore"):  # a damaged posterior leaves a gap
        effect = version.sampler.effect(numbers)
    return Course(
        first,
        last,
        read_points(connection, [key], first - timedelta(days=1), last),
        {(when, slot) for when, slot in connection.execute(sent.where(STANDS, LATEST_DELIVERY.is_(False)))},
        dates,
        effect,
        connection.execute(select(events).where(events.c.participant == key).order_by(events.c.revision)).all(),
    )
