"""For each participant who is due, the posterior to go on from and the posteriors to write.

Learning goes on from the latest posterior. After a late, corrected or retracted outcome it goes on from the latest of
that one's ancestors which ends before the outcome's date. So the result is the same as if the outcome had come on time,
and the work does not grow with the length of the study.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, select

from service.nightly.due import USUAL_DAYS
from service.storage.schema import participants, posteriors
from service.storage.statements import among
from service.trial.batches import Damaged
from service.trial.calendar import CALENDAR, ONE_DAY, Calendar, local_time
from service.trial.learners import learners
from service.trial.participants import LATEST_POSTERIOR
from service.trial.trial import StudyVersion


class Posterior(NamedTuple):
    """What the update needs of a stored one."""

    version: int
    base_version: int
    last_date: date
    last_day: int
    study_version: int
    state: bytes


class End(NamedTuple):
    """Where a new posterior is to end."""

    last_date: date
    last_day: int


@dataclass(slots=True)
class Plan:
    key: int
    revision: int  # the participant's, when their log was read
    calendar: Calendar
    changed_date: date | None
    through: date
    latest: Posterior | None
    base: Posterior | None  # the one to go on from, or None for the prior
    ends: list[End]  # of each new posterior in turn; there may be none

    @property
    def after(self) -> date | None:
        """The log is read from the day after this one."""
        return self.base.last_date if self.base else None

    @property
    def has_new_day(self) -> bool:
        return bool(self.ends) and self.ends[-1].last_day > (self.latest.last_day if self.latest else -1)


def make_plans(
    connection: Connection, version: StudyVersion, through: ColumnElement[date], keys: list[int]
) -> list[Plan]:
    """In order of key, and without those who have been erased."""
    own = participants.c["key", "revision", "changed_date", "posterior_version", "timezone", "arm"]
    query = _posteriors(version).add_columns(*own, *CALENDAR, through.label("through"))
    query = query.outerjoin_from(participants, posteriors, LATEST_POSTERIOR).where(among(own.key, keys))
    rows = connection.execute(query.order_by(own.key)).all()
    for zone in {row.timezone for row in rows}:
        local_time(zone, 0)  # raises if it is damaged

    plans = []
    for row in rows:
        latest = Posterior._make(row[: len(Posterior._fields)]) if row.version else None
        if row.posterior_version and not latest:
            raise Damaged(f"posterior {row.posterior_version} is gone")
        base = latest if latest and latest.study_version == version.number else None
        plans.append(Plan(row.key, row.revision, Calendar.of(row), row.changed_date, row.through, latest, base, []))
    _go_back_before_changes(connection, version, plans)
    models = learners(version)
    for plan, row in zip(plans, rows, strict=True):
        if models.learn_in(row.arm):
            plan.ends = _ends(plan, version.number, models.pools)
    return plans


def _posteriors(version: StudyVersion) -> Select[tuple[object, ...]]:
    state = learners(version).stored_state(posteriors.c).label("state")
    return select(*posteriors.c[Posterior._fields[:-1]], state)


def _go_back_before_changes(connection: Connection, version: StudyVersion, plans: list[Plan]) -> None:
    """Step back from each base to its own base, until none covers a date on which something has changed."""
    while True:
        wanted: dict[int, dict[int, Plan]] = defaultdict(dict)  # by the version to fetch, then by key
        for plan in plans:
            if plan.base and plan.changed_date and plan.changed_date <= plan.base.last_date:
                if not 0 <= plan.base.base_version < plan.base.version:
                    raise Damaged(f"posterior {plan.base.version} does not go on from an earlier one")
                wanted[plan.base.base_version][plan.key] = plan
                plan.base = None
        if not wanted:
            return
        for number, by_key in wanted.items():
            query = _posteriors(version).add_columns(posteriors.c.participant).where(posteriors.c.version == number)
            for *base, key in connection.execute(query.where(among(posteriors.c.participant, by_key))).all():
                by_key[key].base = Posterior._make(base)


def _ends(plan: Plan, study_version: int, pools: bool) -> list[End]:
    last = End(plan.through, plan.calendar.last_day(plan.through))
    if plan.base is plan.latest or not plan.latest:  # nothing is learned again
        is_new = last.last_day > (plan.base.last_day if plan.base else -1)
        return [last] if is_new or pools else []  # a pooled posterior also moves with the population

    days = (plan.through - (plan.after or plan.calendar.start - ONE_DAY)).days
    earlier = []
    if days > USUAL_DAYS:
        # Tonight's posterior takes the place of those that it skips. If outcomes always came late, each night would
        # thus go back to the same base, ever further off. One that ends a week ago gives the next night a nearer base.
        earlier.append(plan.through - timedelta(days=USUAL_DAYS // 2))
    if plan.latest.study_version != study_version and days > 1:
        # A phone may still ask about the last date, and that decision needs a posterior that ends before it.
        earlier.append(plan.through - ONE_DAY)
    return [*(End(when, plan.calendar.last_day(when)) for when in earlier), last]
