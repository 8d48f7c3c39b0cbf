"""From the log to what each participant of a batch has learned. Nothing is written here.

Learning goes on from the latest posterior. After a late or corrected outcome it goes on from the latest of that one's
ancestors which ends before the outcome's date. So the result is the same as if the outcome had come on time, and the
work does not grow with the length of the study.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
from pydantic import ValidationError
from sqlalchemy import Connection, select

from policy.algorithm import Floats
from service.nightly.activity import Points, Week, summarize_weeks
from service.nightly.due import USUAL_DAYS, Horizon
from service.storage.schema import participants, posteriors
from service.storage.statements import among
from service.trial.batches import Damaged
from service.trial.calendar import ONE_DAY, Calendar
from service.trial.log import Point, read_points
from service.trial.participants import LATEST_POSTERIOR
from service.trial.trial import StudyVersion, Trial, as_observations

_POSTERIOR = posteriors.c[
    "participant", "version", "base_version", "last_date", "last_day", "study_version", "numbers", "statistics"
]
_PARTICIPANT = participants.c[
    "key", "revision", "timezone", "start_date", "end_date", "withdrawal_date", "pauses", "uncounted",
    "decided_date", "changed_date", "learned_date", "posterior_version",
]  # fmt: skip


class Lesson(NamedTuple):
    """One participant's part in an update, ready to publish."""

    key: int
    through: date
    covered_revision: int
    seen_version: int  # their latest posterior when the log was read
    base_version: int
    stops: list[tuple[date, int]]  # the last date and last day of each new posterior, perhaps none
    states: Floats  # a row for each: the posterior, or under pooling the statistics
    new_day: bool
    activity: Week


@dataclass(slots=True)
class _Plan:
    row: Any
    calendar: Calendar
    through: date
    base: Any  # a row of `posteriors`, or None for the prior
    stops: list[tuple[date, int]] = field(default_factory=list)


def work_out(trial: Trial, version: StudyVersion, horizon: Horizon, keys: list[int]) -> list[Lesson]:
    """A lesson for each of these participants, from the log as it is at one moment."""
    with trial.database.reading() as connection:
        return _lessons(trial, connection, version, horizon, keys)


def _lessons(
    trial: Trial, connection: Connection, version: StudyVersion, horizon: Horizon, keys: list[int]
) -> list[Lesson]:
    query = select(*_PARTICIPANT, *_POSTERIOR).outerjoin_from(participants, posteriors, LATEST_POSTERIOR)
    plans = []
    for row in connection.execute(query.where(among(participants.c.key, keys)).order_by(participants.c.key)).all():
        if row.posterior_version and row.version is None:
            raise Damaged(f"posterior {row.posterior_version} is gone")
        base = row if row.study_version == version.number else None
        plans.append(_Plan(row, Calendar.of(row), horizon.target(row), base))
    _go_back_before_changes(connection, plans)

    points = _read_since_bases(connection, plans)
    owned = [(index, point) for index, plan in enumerate(plans) for point in points[plan.row.key]]
    sources = [_sources(version, point) for _, point in owned]
    for plan in plans:
        plan.stops = [(when, plan.calendar.last_day(when)) for when in _stop_dates(version, plan)]
    firsts = np.cumsum([0, *(len(plan.stops) for plan in plans)]).tolist()
    states = _learn(version, plans, firsts, owned, sources)
    spans = [(plan.row.key, plan.calendar, plan.base and plan.base.last_date, plan.through) for plan in plans]
    facts = [
        (
            i,
            p.date.toordinal(),
            p.component,
            p.slot,
            p.study_version,
            p.available,
            p.capped,
            p.fallback,
            p.action,
            p.probability,
            p.outcome,
        )
        for i, p in owned
    ]
    inputs = [row[2 : 2 + len(version.study.inputs)] for row in sources]
    counted = Points._make([*np.array(facts, dtype=float).reshape(-1, 11).T, inputs])
    weeks = summarize_weeks(connection, trial, version, spans, counted)
    return [
        Lesson(
            plan.row.key,
            plan.through,
            plan.row.revision,
            plan.row.posterior_version,
            plan.base.version if plan.base else 0,
            plan.stops,
            states[first : first + len(plan.stops)],
            bool(plan.stops) and plan.stops[-1][1] > (plan.row.last_day if plan.row.version else -1),
            week,
        )
        for plan, first, week in zip(plans, firsts, weeks, strict=False)
    ]


def _go_back_before_changes(connection: Connection, plans: list[_Plan]) -> None:
    while plans := [plan for plan in plans if plan.base and (plan.row.changed_date or date.max) <= plan.base.last_date]:
        wanted: dict[int, dict[int, _Plan]] = defaultdict(dict)
        for plan in plans:
            if not 0 <= plan.base.base_version < plan.base.version:
                raise Damaged(f"posterior {plan.base.version} does not go on from an earlier one")
            wanted[plan.base.base_version][plan.row.key] = plan
            plan.base = None
        for number, by_key in wanted.items():
            query = select(*_POSTERIOR).where(among(posteriors.c.participant, by_key), posteriors.c.version == number)
            for base in connection.execute(query).all():
                by_key[base.participant].base = base


def _read_since_bases(connection: Connection, plans: list[_Plan]) -> dict[int, list[Point]]:
    spans = defaultdict(list)
    for plan in plans:
        spans[plan.base and plan.base.last_date, plan.through].append(plan.row.key)
    points = defaultdict(list)
    for (after, through), keys in spans.items():
        for point in read_points(connection, keys, after, through):
            points[point.participant].append(point)
    return points


def _sources(version: StudyVersion, point: Point) -> list[float]:
    low, high = version.study.outcome.range
    if point.outcome is not None and not low <= point.outcome <= high:
        raise Damaged(f"the outcome of {point.date}, slot {point.slot} is out of range")
    try:
        return version.sampler.encode(point.day or 0, point.slot, version.contexts.validate_json(point.context))
    except ValidationError:
        raise Damaged(f"the context of {point.date}, slot {point.slot} is not valid") from None


def _stop_dates(version: StudyVersion, plan: _Plan) -> list[date]:
    """The last date of each posterior to write."""
    row, through = plan.row, plan.through
    if plan.base is row or not row.version:
        known = plan.base.last_day if plan.base else -1
        return [through] if version.study.policy.pooling or plan.calendar.last_day(through) > known else []
    since = plan.base.last_date if plan.base else row.start_date - ONE_DAY
    dates = []
    if (through - since).days > USUAL_DAYS:  # a foothold, or chronic lateness would reach further back every night
        dates.append(through - timedelta(days=USUAL_DAYS // 2))
    if row.study_version != version.number and (through - since).days > 1:  # that day may yet be asked for
        dates.append(through - ONE_DAY)
    return [*dates, through]


def _learn(
    version: StudyVersion,
    plans: list[_Plan],
    firsts: list[int],
    owned: list[tuple[int, Point]],
    sources: list[list[float]],
) -> Floats:
    untaught, starts, stops, bases = version.untaught.tobytes(), [], [], []
    for plan in plans:
        base = version.state(plan.base) if plan.base else untaught
        if len(base) != len(untaught):
            raise Damaged(f"posterior {plan.base.version} has the wrong size")
        for _, last_day in plan.stops:
            bases.append(base)
            starts.append(version.time(plan.base.last_day + 1 if plan.base else 0, 1))
            stops.append(version.time(last_day + 1, 1))
    taught = [
        (
            firsts[index] + offset,
            version.time(point.day, point.slot),
            row,
            point.action,
            point.probability,
            point.outcome,
        )
        for (index, point), row in zip(owned, sources, strict=True)
        if point.available and point.outcome is not None and point.day is not None
        for offset, (last_date, _) in enumerate(plans[index].stops)
        if point.date <= last_date
    ]
    states = np.frombuffer(b"".join(bases)).reshape(len(bases), len(version.untaught))
    states = version.advance(states, starts, stops, as_observations(taught))
    if not np.isfinite(states).all():
        raise Damaged("the posterior is not finite")
    return states
