"""Every check for every participant, in one pass of the database, and what that says of the trial."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, Text, case, cast, func, select

from service.monitoring.checks import CHECKS, Check
from service.monitoring.moment import Moment
from service.storage.schema import activity, participants, trials
from service.storage.statements import among
from service.trial.trial import Trial
from stepcue.output import counted

Level = Literal["green", "yellow", "red", "unknown"]
LEVELS: tuple[Level, ...] = ("green", "yellow", "red")
STATES = ("active", "paused", "not_started", "ended", "withdrawn")
WEEK_COUNTS = ("days", "points", "available", "sent", "outcomes", "fallbacks")
CROWD = 3  # a fault that most participants share is the trial's, and red, unless they are fewer than this
_EVERYONE = participants.outerjoin(activity)
_FACTS = (
    *participants.c["key", "id", "timezone", "update_error"],
    *(cast(column, Text).label(column.name) for column in participants.c["start_date", "decided_date", "learned_date"]),
    *activity.c[(*WEEK_COUNTS, "at_lower_limit", "at_upper_limit", "missing", "missing_input")],
)


class Problem(NamedTuple):
    check: Check
    level: Level
    detail: str


@dataclass(frozen=True)
class Standing:
    """One participant's health. `facts` has their id, state, dates as text, and the counts of their week."""

    facts: Any
    problems: list[Problem]  # the worst first

    @property
    def level(self) -> Level:
        return self.problems[0].level if self.problems else "green"


@dataclass(frozen=True)
class Finding:
    """One check over the whole trial."""

    check: Check
    level: Level
    red: int
    yellow: int

    @property
    def summary(self) -> str:
        if self.level == "unknown":
            return "unknown until the update runs"
        counts = [f"{count:,} {level}" for level, count in (("red", self.red), ("yellow", self.yellow)) if count]
        return ", ".join(counts) + " (most of the trial)" * (self.level == "red" and not self.red) or "nobody"


class _Group(NamedTuple):
    """Participants with the same state and the same level in every check."""

    state: str
    levels: dict[str, int]
    keys: list[int]


class Health:
    """The trial's health at one moment. It reads from `connection`, which must stay open while it is used."""

    def __init__(self, trial: Trial, connection: Connection, checks: Sequence[Check] = CHECKS) -> None:
        self.moment, self._connection, self._checks = Moment(trial, connection), connection, checks
        self.study_version, self.updated_at = connection.execute(select(*trials.c["study_version", "updated_at"])).one()
        self.states, self.week = Counter(dict.fromkeys(STATES, 0)), Counter(dict.fromkeys(WEEK_COUNTS, 0))
        self.contact_at: float | None = None
        self._groups: list[_Group] = []
        counts = [activity.c[name] for name in WEEK_COUNTS]
        judged = select(participants.c.key, participants.c.contact_at, *counts, *_verdicts(self.moment))
        each = judged.select_from(_EVERYONE).limit(2**31 - 1).subquery().c  # the limit keeps it from being inlined
        alike = [each.state, *(each[f"level_{check.name}"] for check in CHECKS)]
        totals = [func.coalesce(func.sum(each[name]), 0) for name in WEEK_COUNTS]
        members = func.aggregate_strings(cast(each.key, Text), ",")
        query = select(members, func.max(each.contact_at), *totals, *alike).group_by(*alike)
        for members, contact_at, *values in connection.execute(query):
            state, *levels = values[len(totals) :]
            keys = list(map(int, members.split(",")))
            self._groups.append(_Group(state, _applicable(state, levels), keys))
            self.states[state] += len(keys)
            self.contact_at = max(self.contact_at or 0, contact_at or 0) or None
            if state == "active":
                self.week.update(dict(zip(WEEK_COUNTS, values, strict=False)))
        self.findings = [self._finding(check) for check in checks]

    @property
    def level(self) -> Level:
        return LEVELS[max((LEVELS.index(f.level) for f in self.findings if f.level != "unknown"), default=0)]

    @property
    def conclusion(self) -> str:
        if not self.states.total():
            return "Nobody is enrolled yet."
        if not (troubled := len(self.keys(troubled=True))):
            return "All checks pass."
        if self._is_most(self._count("posteriors")):
            return "The nightly update has stopped for most of the trial."
        return f"{troubled:,} of {self.states.total():,} participants need{'s' * (troubled == 1)} attention."

    def keys(self, check: str | None = None, state: str | None = None, troubled: bool = False) -> list[int]:
        """Participants, the worst first and then in order of enrolment; only those who fail `check` if it is given."""
        names = [check] if check else [check.name for check in self._checks]
        ranked: dict[tuple[int, int], list[int]] = {}
        for group in self._groups:
            levels = [group.levels[name] for name in names]
            if state in (None, group.state) and (any(levels) or not (check or troubled)):
                ranked.setdefault((max(levels, default=0), sum(levels)), []).extend(group.keys)
        return [key for rank in sorted(ranked, reverse=True) for key in sorted(ranked[rank])]

    def standings(self, keys: Sequence[int]) -> list[Standing]:
        return read_standings(self._connection, self.moment, keys)

    def _finding(self, check: Check) -> Finding:
        red, yellow = self._count(check.name, 2), self._count(check.name, 1)
        level: Level = "red" if red or self._is_most(red + yellow) else "yellow" if yellow else "green"
        outdated = check.weekly and 2 * self._count("posteriors") > self.states["active"]
        return Finding(check, "unknown" if level == "green" and outdated else level, red, yellow)

    def _count(self, check: str, *levels: int) -> int:
        return sum(len(group.keys) for group in self._groups if group.levels[check] in (levels or (1, 2)))

    def _is_most(self, count: int) -> bool:
        return count >= CROWD and 2 * count > self.states["active"]


def read_standings(connection: Connection, moment: Moment, keys: Sequence[int]) -> list[Standing]:
    """The health of these participants, in the order given."""
    query = select(*_FACTS, *_verdicts(moment)).select_from(_EVERYONE).where(among(participants.c.key, keys))
    found = {}
    for facts in connection.execute(query):
        levels = _applicable(facts.state, facts[-len(CHECKS) :])
        failed = sorted((check for check in CHECKS if levels[check.name]), key=lambda check: -levels[check.name])
        problems = [Problem(check, LEVELS[levels[check.name]], check.explain(facts)) for check in failed]
        found[facts.key] = Standing(facts, problems)
    return [found[key] for key in keys]


def time_ago(then: float | None, now: float) -> str:
    if then is None:
        return "never"
    for unit, seconds in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if (count := int((now - then) // seconds)) >= (2 if unit == "day" else 1):
            return f"{counted(count, unit)} ago"
    return "just now"


def _verdicts(moment: Moment) -> list[ColumnElement[Any]]:
    """The participant's state, then their level in each check as an index of `LEVELS`."""
    columns: list[ColumnElement[Any]] = [moment.state.label("state")]
    for check in CHECKS:
        yellow, red = check.conditions(moment)
        columns.append(case((red, 2), (yellow, 1), else_=0).label(f"level_{check.name}"))
    return columns


def _applicable(state: str, levels: Sequence[int]) -> dict[str, int]:
    """Nothing is expected of the phone of someone who is not in the study today."""
    return {c.name: level * (state == "active" or not c.active_only) for c, level in zip(CHECKS, levels, strict=True)}
