"""Each participant's last week in a few counts, made while the update has the log at hand, for the health checks."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np
from sqlalchemy import Connection, select

from service.storage.schema import activity
from service.storage.statements import among
from service.trial.calendar import Calendar
from service.trial.log import Point
from service.trial.trial import StudyVersion

DAYS = 7
COUNTS = ("points", "fallbacks", "available", "sent", "outcomes", "at_lower_limit", "at_upper_limit")
_WEEK = timedelta(days=DAYS)


def summarize_weeks(
    connection: Connection,
    version: StudyVersion,
    spans: Sequence[tuple[int, Calendar, date | None, date]],
    owned: Sequence[tuple[int, Point]],
    sources: Sequence[Sequence[float]],
) -> list[tuple[Any, ...]]:
    """A row of `activity` for each span: a key, a calendar, and the dates after and through which the log was read.

    `owned` has the points that were read, each with the index of its span. `activity.daily` has a row for each weekday:
    `COUNTS`, then how often each input was missing. The rows of dates that were not read again are kept.
    """
    inputs, (lower, upper) = list(version.study.inputs), version.study.policy.clip
    shape = (DAYS, len(COUNTS) + len(inputs))
    blank = np.zeros(shape, np.uint16).tobytes()
    query = select(*activity.c["participant", "daily"]).where(
        among(activity.c.participant, [span[0] for span in spans])
    )
    stored = {key: daily for key, daily in connection.execute(query).all() if len(daily) == len(blank)}
    daily = np.frombuffer(b"".join(stored.get(span[0], blank) for span in spans), np.uint16).reshape(-1, *shape).copy()

    after = np.array([span[2].toordinal() if span[2] else 0 for span in spans], dtype=int)[:, None]
    through = np.array([span[3].toordinal() for span in spans], dtype=int)[:, None]
    daily[through - (through - np.arange(DAYS)) % DAYS > after] = 0
    if owned:
        facts = [
            (index, p.date.toordinal(), p.fallback, p.available, p.action, p.outcome is not None, p.probability)
            for index, p in owned
        ]
        owner, ordinal, fallback, available, sent, observed, probability = np.array(facts, dtype=float).T
        owner, ordinal, live = owner.astype(int), ordinal.astype(int), 1 - fallback
        flags = [sent, observed, live * (probability <= lower), live * (probability >= upper)]
        among_available = np.column_stack([*flags, np.isnan(np.array(sources)[:, 2:])]) * available[:, None]
        counts = np.column_stack([np.ones(len(owned)), fallback, available, among_available]).astype(np.uint16)
        recent = ordinal > through[owner, 0] - DAYS
        np.add.at(daily, (owner[recent], ordinal[recent] % DAYS), counts[recent])

    rows = []
    for (key, calendar, _, last), week, totals in zip(spans, daily, daily.sum(axis=1).tolist(), strict=True):
        missing = totals[len(COUNTS) :]
        worst = max(missing, default=0)
        days = calendar.last_day(last) - calendar.last_day(last - _WEEK)
        name = inputs[missing.index(worst)] if worst else None
        rows.append((key, last, days, *totals[: len(COUNTS)], worst, name, week.tobytes()))
    return rows
