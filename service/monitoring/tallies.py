"""Counts of decision points over some dates, read from the log itself, so that they include today's."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import date, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, case, func, select

from policy import Study
from service.monitoring.health import Health
from service.storage.schema import decisions, participants
from service.storage.statements import among
from service.trial.calendar import ONE_DAY, Calendar, Span, common
from service.trial.log import CANCELLED, LATEST_DELIVERY, LATEST_OUTCOME, REPLACED_ACTION, STANDS

WEEK = timedelta(days=6)  # from the first of seven dates to the last
ALL_POINTS, SAMPLED_POINTS = 60_000, 12_000  # a page counts this many in full, and beyond that a sample of this many
row = decisions.c
_SENT = row.action > 0
_COUNTS = {
    "asked": func.count(),
    "available": func.count(case((row.available, 1))),
    "capped": func.count(case((row.capped, 1))),
    "sent": func.count(case((_SENT, 1))),
    "expected": func.sum(row.probability),
    "outcomes": func.count(case((row.available, LATEST_OUTCOME))),
    "capped_outcomes": func.count(case((row.capped, LATEST_OUTCOME))),
    "fallbacks": func.count(case((row.fallback, 1))),
    "replaced": func.count(REPLACED_ACTION),
    "unshown": func.count(case((_SENT, case((LATEST_DELIVERY.is_(False), case((~CANCELLED, 1))))))),
    "cancelled": func.count(case((_SENT, case((LATEST_DELIVERY.is_(False), case((CANCELLED, 1))))))),
}


@dataclass
class Tally:
    """Decision points. Of today's, only those that have been asked are `due`, since the rest may yet be."""

    due: float = 0
    asked: float = 0
    available: float = 0
    capped: float = 0  # logged as unavailable, though the participant was not
    sent: float = 0
    expected: float = 0  # the sum of the probabilities
    outcomes: float = 0  # among the available
    capped_outcomes: float = 0
    fallbacks: float = 0
    replaced: float = 0  # fallback reports that took the place of the service's own decision
    unshown: float = 0
    cancelled: float = 0

    def __add__(self, other: Tally) -> Tally:
        return Tally(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    @property
    def free(self) -> float:
        """The points at which the participant could have been sent something, but for a cap."""
        return self.available + self.capped

    def outcomes_received(self, hides_sends: bool) -> tuple[float, float]:
        """How many, and of how many points. A share that left out capped points would show that something was sent."""
        return (self.outcomes + self.capped_outcomes, self.free) if hides_sends else (self.outcomes, self.available)


@dataclass(frozen=True)
class Period:
    """Some dates of the whole trial. Where `sample` is set, the counts are scaled up from that many participants."""

    first: date
    last: date
    study: Study
    components: list[Tally]
    dates: dict[tuple[date, int], Tally]  # by date and component, without `due`
    versions: dict[date, int]  # the latest study version that decided anything on each date
    days: float  # participants' days in the study, with today's in proportion to its points asked
    sample: int | None

    @property
    def total(self) -> Tally:
        return sum(self.components, Tally())


def read_period(
    connection: Connection, health: Health, first: date, last: date | None = None, in_full: bool = False
) -> Period:
    """The trial from `first` through `last`, by default today."""
    as_of, study = health.as_of, health.as_of.study
    last, slots = last or as_of.date, np.array([keys.slots_per_day for keys in study.components.values()])
    whole = min(last, as_of.date - ONE_DAY)
    since, until = health.first_and_last.T
    lengths = until.clip(max=last.toordinal()) - since.clip(min=first.toordinal()) + 1  # pauses included
    chosen = np.flatnonzero(lengths > 0)
    scale, sample, points = 1.0, None, lengths[chosen].sum() * slots.sum()
    if not in_full and points > ALL_POINTS and len(chosen) > 1:
        sample = max(int(len(chosen) * SAMPLED_POINTS / points), 1)
        chosen = np.random.default_rng(0).choice(chosen, sample, replace=False)
        scale = points / (lengths[chosen].sum() * slots.sum())
    keys = health.keys[chosen]
    days = _days_due(connection, health, chosen, first, whole)

    query = _counted(keys.tolist(), first, last, row.date, row.component).add_columns(func.max(row.study_version))
    components = [Tally(due=scale * due) for due in (days * slots).tolist()]
    dates, versions = {}, dict[date, int]()
    for when, component, *counts, version in connection.execute(query):
        tally = dates[when, component] = Tally(0, *(scale * count for count in counts))
        components[component] += tally + Tally(due=tally.asked * (when > whole))
        versions[when] = max(versions.get(when, 0), version)
    for tally in components:
        tally.due = max(tally.due, tally.asked)  # the morning before a pause is asked, though its date is not due
    before_added = scale * float((days[0] - days) @ slots)
    due_days = (sum(tally.due for tally in components) + before_added) / slots.sum()
    return Period(first, last, study, components, dict(sorted(dates.items())), versions, due_days, sample)


def read_last_weeks(connection: Connection, todays: dict[int, date]) -> dict[int, Tally]:
    """By key, each participant's last seven dates, through their own today."""
    tallies = {key: Tally() for key in todays}
    for today in set(todays.values()):
        keys = [key for key in todays if todays[key] == today]
        for key, *counts in connection.execute(_counted(keys, today - WEEK, today, row.participant)):
            tallies[key] = Tally(0, *counts)
    return tallies


def days_in_study(calendar: Calendar, first: date, last: date) -> int:
    """How many of these dates are neither outside the study nor paused."""
    within = Span(max(first, calendar.start), min(last, calendar.last) + ONE_DAY)
    return _length([within]) - (_length(common([within], calendar.pauses)) if calendar.pauses else 0)


def _days_due(
    connection: Connection, health: Health, chosen: NDArray[np.intp], first: date, last: date
) -> NDArray[np.int64]:
    """For each component, some participants' days in the study.

    Nothing could be asked before the enrolment, though a start date may be earlier, or before the component was added.
    """
    as_of, keys = health.as_of, health.keys[chosen].tolist()
    enrolled, added = {}, [first] * len(as_of.study.names)
    if not as_of.rehearsal:  # whose dates have nothing to do with the clock
        times = select(*participants.c["key", "enrolled_at"]).where(among(participants.c.key, keys))
        enrolled = {key: as_of.date_at(at) for key, at in connection.execute(times)}
        added = as_of.components_added(connection)
    groups = health.group[chosen].tolist()
    alike = Counter((group, max(first, enrolled.get(key, first))) for group, key in zip(groups, keys, strict=True))
    days = {
        since: sum(
            n * days_in_study(health.calendars[group], max(own, since), last) for (group, own), n in alike.items()
        )
        for since in set(added)
    }
    return np.array([days[since] for since in added])


def _length(spans: Iterable[Span]) -> int:
    return sum(max((span.limit - span.start).days, 0) for span in spans)


def _counted(keys: Sequence[int], first: date, last: date, *groups: Any) -> Any:
    query = select(*groups, *_COUNTS.values()).where(among(row.participant, keys), row.date.between(first, last))
    return query.where(STANDS).group_by(*groups)
