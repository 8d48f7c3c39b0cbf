"""Every check for every participant, and what that says of the trial."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, Text, case, cast, func, literal, select, true, type_coerce

from service.monitoring.as_of import DAMAGE, HOUR, AsOf
from service.monitoring.checks import (
    CHECKS,
    LATE_HOURS,
    SILENT_DAYS,
    Check,
    is_most,
    silent_days,
    silent_levels,
    stale_level,
)
from service.monitoring.counts import Layout
from service.monitoring.rules import GREEN, RED, RULES, explain_week
from service.monitoring.unchanged import explain_unchanged, find_steady, unchanged_level
from service.storage.schema import participants, trials
from service.storage.staff_schema import weeks
from service.storage.statements import among
from service.trial.calendar import CALENDAR, LATEST, Calendar
from service.trial.trial import Trial

Level = Literal["green", "yellow", "red", "unknown"]
LEVELS: tuple[Level, ...] = ("green", "yellow", "red")
STATES = ("active", "paused", "not_started", "ended", "withdrawn")
ENOUGH_TO_HIDE_IN = 10  # participants
PEERS = 500  # participants, whose weeks show which measures seldom change
COLUMN = {check.name: index for index, check in enumerate(CHECKS)}
_DAMAGED = Calendar(LATEST, None, None, [], [])
row = participants.c


class Problem(NamedTuple):
    check: Check
    level: Level
    detail: str


class Standing(NamedTuple):
    """One participant's health."""

    key: int
    id: str
    state: str
    calendar: Calendar
    today: date
    decided_date: date | None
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


class _Stored(NamedTuple):
    """The columns of `CALENDAR`."""

    start_date: date | None
    end_date: date | None
    withdrawal_date: date | None
    pauses: str
    uncounted: str


class Health:
    """The health of everybody, or `only` of one. It reads from `connection`, which must stay open while it is used.

    `keys`, in order of enrolment, has a row of `levels` for each participant, with a column for each of `CHECKS`.
    For someone `blinded` in a trial with arms, the checks that show sends count participants but name none.
    """

    def __init__(
        self,
        trial: Trial,
        connection: Connection,
        checks: Sequence[Check] = CHECKS,
        blinded: bool = False,
        only: int | None = None,
    ) -> None:
        self.as_of, self._connection, self._only = AsOf(trial, connection), connection, only
        self.layout = Layout(self.as_of.study)
        self.hides_sends = blinded and bool(self.as_of.study.arms)
        self.updated_at = connection.scalar(select(trials.c.updated_at))
        self._judge_by_clock()
        self._add_weekly_levels()
        self.findings = [self._finding(check) for check in checks]
        self.levels[:, [check not in checks or (self.hides_sends and check.shows_sends) for check in CHECKS]] = GREEN

    @property
    def level(self) -> Level:
        return overall_level(self.findings)

    @property
    def hides_total_sends(self) -> bool:
        """While few have started, what is sent to them all would tell of each one's arm."""
        return self.hides_sends and len(self.keys) - self.states["not_started"] < ENOUGH_TO_HIDE_IN

    @property
    def conclusion(self) -> str:
        if not (everybody := len(self.keys)):
            return "Nobody is enrolled yet."
        if self._update_has_stopped and any(finding.check.name == "posteriors" for finding in self.findings):
            return "The nightly update has stopped for most of the trial."
        if troubled := int(self.levels.any(axis=1).sum()):
            return f"{troubled:,} of {everybody:,} participants need{'s' * (troubled == 1)} attention."
        return "All checks pass." if self.level == "green" else "Someone who is unblinded should look at the checks."

    @cached_property
    def first_and_last(self) -> NDArray[np.int64]:
        """For each participant, the ordinals of the dates between which they can be in the study."""
        dates = [(one.start.toordinal(), one.last.toordinal()) for one in self.calendars]
        return np.asarray(np.array(dates, np.int64).reshape(-1, 2)[self.group])

    def ranked(self, check: str | None = None, state: str | None = None, troubled: bool = False) -> list[int]:
        """Keys, the worst first and then in order of enrolment; only of those who fail `check` if it is given."""
        levels = self.levels[:, [COLUMN[check]]] if check else self.levels
        worst = levels.max(axis=1)
        chosen = np.flatnonzero(
            (worst >= bool(check or troubled)) & (self.state == STATES.index(state) if state else True)
        )
        ranked: list[int] = self.keys[chosen[np.lexsort((-levels[chosen].sum(axis=1), -worst[chosen]))]].tolist()
        return ranked

    def standings(self, keys: Sequence[int]) -> list[Standing]:
        """The health of these participants, with each cause, in the order given."""
        dates = (cast(column, Text).label(column.name) for column in row["decided_date", "learned_date"])
        query = select(*row["key", "id", "timezone", "update_error"], *dates, *weeks.c["unchanged", "counts"])
        query = query.outerjoin_from(participants, weeks).where(among(row.key, keys))
        found = {facts.key: self._standing(facts) for facts in self._connection.execute(query)}
        return [found[key] for key in keys]

    def _judge_by_clock(self) -> None:
        """Participants with the same dates are judged once, so a large trial costs little more than reading it."""
        as_of = self.as_of
        hours = [*range(24 * SILENT_DAYS, 0, -24), LATE_HOURS]
        hours_enrolled = case(*((row.enrolled_at <= as_of.now - each * HOUR, each) for each in hours), else_=0)
        facts = select(
            row.key,
            row.contact_at,
            *(
                type_coerce(column, Text).label(column.name)
                for column in (*CALENDAR, row.decided_date, row.learned_date)
            ),
            row.timezone,
            row.update_error.is_not(None).label("failed"),
            (literal(hours[0]) if as_of.rehearsal else hours_enrolled).label("hours_enrolled"),
        ).where(self._is_chosen(row.key))
        key, contact_at, *alike = facts.subquery().c
        query = select(func.aggregate_strings(cast(key, Text), ","), func.count(), func.max(contact_at), *alike)
        groups = self._connection.execute(query.group_by(*alike)).all()

        judged = [self._judge_group(*group[3:]) for group in groups]
        self.calendars = [calendar for calendar, _ in judged]
        self.contact_at: float | None = max(filter(None, (group[2] for group in groups)), default=None)
        keys = np.fromstring(",".join(group[0] for group in groups), np.int64, sep=",")
        order = keys.argsort()
        self.keys = keys[order]
        self.group = np.repeat(np.arange(len(groups)), [group[1] for group in groups])[order]
        self.state, stale, silent = np.array([codes for _, codes in judged], np.int8).reshape(-1, 3)[self.group].T
        self.states = Counter(dict(zip(STATES, np.bincount(self.state, minlength=len(STATES)).tolist(), strict=True)))
        self.levels = np.zeros((len(keys), len(CHECKS)), np.int8, order="F")
        self.levels[:, COLUMN["posteriors"]], self.levels[:, COLUMN["phones"]] = (
            stale,
            silent_levels(silent, self.states["active"]),
        )

    def _judge_group(self, *facts: Any) -> tuple[Calendar, tuple[int, int, int]]:
        """The calendar; and the state as an index, the level of the update's check, and the days of silence."""
        *dates, decided, learned, zone, failed, hours = facts
        as_of, today = self.as_of, self.as_of.today(zone)
        try:
            calendar = _calendar(*dates)
            stale = RED if failed else stale_level(as_of, calendar, zone, _date(learned), _date(decided), hours)
            if absence := calendar.refusal(today):
                return calendar, (STATES.index(absence), stale, 0)
            return calendar, (0, stale, silent_days(calendar, today, _date(decided), hours))
        except DAMAGE:
            return _DAMAGED, (0, RED, 0)

    def _add_weekly_levels(self) -> None:
        """Nothing is expected of the phone of someone who is not in the study today."""
        alike = weeks.c["levels", "unchanged"]
        query = select(func.aggregate_strings(cast(weeks.c.participant, Text), ","), *alike).group_by(*alike)
        query = query.where((weeks.c.levels != 0) | (weeks.c.unchanged != ""))
        for keys, packed, unchanged in self._connection.execute(
            query.where(self._is_chosen(weeks.c.participant))
        ).all():
            places = self.keys.searchsorted(np.fromstring(keys, np.int64, sep=","))
            places = places[self.state[places] == 0]
            for index, name in enumerate(RULES):
                self.levels[places, COLUMN[name]] = packed >> 2 * index & 3
            self.levels[places, COLUMN["unchanged"]] = unchanged_level(self.layout, self._frozen(unchanged))
        self.levels[self.levels[:, COLUMN["phones"]] > 0, COLUMN["points"]] = GREEN  # the silence is the cause

    def _is_chosen(self, key: ColumnElement[int]) -> ColumnElement[bool]:
        return true() if self._only is None else key == self._only

    def _frozen(self, unchanged: str) -> set[int]:
        """Of the measures that had one value all week, those for which that is unusual."""
        return set(map(int, unchanged.split(","))) & self._changing if unchanged else set()

    @cached_property
    def _changing(self) -> set[int]:
        recent = select(weeks.c.counts).where(weeks.c.last_date >= self.as_of.date - timedelta(days=7))
        peers = self.layout.unpack(self._connection.scalars(recent.order_by(weeks.c.participant).limit(PEERS)))
        return set(range(len(self.layout.measures))) - find_steady(self.layout, peers)

    @cached_property
    def _update_has_stopped(self) -> bool:
        return is_most(np.count_nonzero(self.levels[:, COLUMN["posteriors"]]), self.states["active"])

    def _finding(self, check: Check) -> Finding:
        finding = find(check, self.levels[:, COLUMN[check.name]], self.states["active"])
        late = np.count_nonzero(self.levels[:, COLUMN["posteriors"]])
        if check.weekly and finding.level == "green" and 2 * late > self.states["active"]:
            return Finding(check, "unknown", 0, 0)
        return finding

    def _standing(self, facts: Any) -> Standing:
        place = self.keys.searchsorted(facts.key)
        levels = zip(CHECKS, self.levels[place].tolist(), strict=True)
        failed = sorted(((check, level) for check, level in levels if level), key=lambda pair: -pair[1])
        problems = [Problem(check, LEVELS[level], self._explain(check, facts)) for check, level in failed]
        calendar, today = self.calendars[self.group[place]], self.as_of.today(facts.timezone)
        decided = None if calendar is _DAMAGED else _date(facts.decided_date)
        return Standing(facts.key, facts.id, STATES[self.state[place]], calendar, today, decided, problems)

    def _explain(self, check: Check, facts: Any) -> str:
        if check.name == "posteriors":
            if facts.update_error:
                return f"the update failed: {facts.update_error}"
            return f"not updated since {facts.learned_date}" if facts.learned_date else "never updated"
        if check.name == "phones":
            return f"no decision point since {facts.decided_date}" if facts.decided_date else "never connected"
        if check.name == "outcomes" and self.hides_sends:  # capped points need none, so the counts would show sends
            return "many outcomes missing"
        week = self.layout.unpack([facts.counts])
        if check.name == "unchanged":
            return explain_unchanged(self.layout, week, self._frozen(facts.unchanged))
        return explain_week(check.name, self.layout, week)


def find(check: Check, levels: Any, active: int) -> Finding:
    """What each participant's level in a check says of the trial."""
    _, yellow, red = np.bincount(levels, minlength=len(LEVELS)).tolist()
    is_red = red or (check.spreads and is_most(yellow, active))
    return Finding(check, "red" if is_red else "yellow" if yellow else "green", red, yellow)


def overall_level(findings: Sequence[Finding]) -> Level:
    return LEVELS[max((LEVELS.index(finding.level) for finding in findings if finding.level != "unknown"), default=0)]


@lru_cache(maxsize=2**15)
def _calendar(start: Any, end: Any, withdrawal: Any, pauses: str, uncounted: str) -> Calendar:
    return Calendar.of(_Stored(_date(start), _date(end), _date(withdrawal), pauses, uncounted))


@lru_cache(maxsize=4096)
def _date(stored: date | str | None) -> date | None:
    """Dates are read as the driver gives them, so that a damaged one spoils only its own row."""
    return date.fromisoformat(stored) if isinstance(stored, str) else stored
