"""The report for a weekly meeting or a safety board. It names nobody, and shows no arms and no effects."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader
from sqlalchemy import Connection, func, select

from service.monitoring.as_of import DAY
from service.monitoring.canvas import Canvas
from service.monitoring.charts import enrolment_chart, points_chart
from service.monitoring.health import Health
from service.monitoring.tallies import WEEK, Period, read_period
from service.monitoring.words import FILTERS
from service.storage.schema import participants, studies
from service.trial.calendar import Calendar
from stepcue.files import replacing

FOLDER = Path(__file__).parent
MAX_CHART_DAYS = 730
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Report:
    health: Health
    periods: tuple[Period, Period]  # the last seven days, and the whole trial
    flow: dict[str, tuple[int, int]]  # what happened to how many participants, in each of those
    never_connected: int  # of those whose start has come
    amendments: list[date]
    charts: list[Canvas]


def read_report(connection: Connection, health: Health, in_full: bool = False) -> Report:
    """Unless it is read `in_full`, a large trial's decision points are estimated from a sample of participants."""
    today, sizes = health.as_of.date, np.bincount(health.group, minlength=len(health.calendars)).tolist()

    def by_date(dates: Callable[[Calendar], Any]) -> Counter[date]:
        found: Counter[date] = Counter()
        for calendar, size in zip(health.calendars, sizes, strict=True):
            for when in filter(None, dates(calendar)):
                found[when] += size
        return found

    started = by_date(lambda one: [one.start <= min(today, one.last) and one.start])
    enrolled = (
        by_date(lambda one: [min(one.start, today)]) if health.as_of.rehearsal else _enrolments(connection, today)
    )
    withdrew = by_date(lambda one: [one.withdrawal and min(one.withdrawal, today)])
    flow = {
        "Enrolled": enrolled,
        "Started": started,
        "Pauses begun": by_date(
            lambda one: [pause.start for pause in one.pauses if pause.start <= min(today, one.last)]
        ),
        "Withdrew": withdrew,
        "Finished": by_date(lambda one: [not one.withdrawal and one.end and one.end < today and one.end]),
    }
    first = min([today, *started])
    week, whole = (read_period(connection, health, since, in_full=in_full) for since in (today - WEEK, first))
    drawn_from = max(min([today - WEEK, first, *enrolled]), today - timedelta(days=MAX_CHART_DAYS))
    opened = select(func.min(participants.c.enrolled_at)).scalar_subquery()  # until then, another file amends nothing
    amended = select(studies.c.activated_at).where(studies.c.version > 1, studies.c.activated_at >= opened)
    unheard = select(participants.c.key).where(participants.c.decided_date.is_(None), participants.c.start_date < today)
    return Report(
        health,
        (week, whole),
        {
            name: (sum(n for when, n in dates.items() if when >= week.first), dates.total())
            for name, dates in flow.items()
        },
        len(connection.scalars(unheard).all()),
        [datetime.fromtimestamp(at, UTC).date() for at in connection.scalars(amended.order_by(studies.c.version))],
        [
            enrolment_chart(enrolled, withdrew, drawn_from, today),
            points_chart(whole, health.hides_total_sends, drawn_from),
        ],
    )


def write_report(report: Report, path: str | Path) -> None:
    """As one HTML file that needs nothing else."""
    templates = Environment(loader=FileSystemLoader(FOLDER / "templates"), autoescape=True)
    templates.filters |= FILTERS
    style = (FOLDER / "static" / "style.css").read_text(encoding="utf-8")
    with replacing(path) as unfinished:
        unfinished.write_text(templates.get_template("report_file.html").render(report=report, style=style), "utf-8")


def _enrolments(connection: Connection, today: date) -> Counter[date]:
    times = np.array(connection.scalars(select(participants.c.enrolled_at)).all())
    enrolled: Counter[date] = Counter()
    for day, count in zip(*np.unique(times // DAY, return_counts=True), strict=True):
        enrolled[min(_EPOCH + timedelta(days=day), today)] += int(count)
    return enrolled
