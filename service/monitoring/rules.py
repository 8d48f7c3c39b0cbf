"""The weekly checks, as pure functions of counts. Each judges many participants at once.

A share counts against someone only when it is both large and beyond chance for a phone that works, so one rule suits
one point a day or a hundred. Trouble comes by the day, as when a tracker is left at home, so it must also last.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, bdtrc

from service.monitoring.counts import DAYS, LATER, MAX_NAMED_SLOTS, NO_STUDY_DAY, Layout, Weeks
from stepcue.output import counted

Counts = NDArray[np.signedinteger]
GREEN, YELLOW, RED = range(3)
UNLIKELY, VERY_UNLIKELY = 1.5e-3, 2e-5  # how rarely a phone that works may give such a count, for yellow and for red
IMPLAUSIBLE = 1e-6  # the same for the randomization, whose chances are known exactly
MIN_CONTACT_DAYS, MIN_ABSENT_DAYS = 5, 4


class Shares(NamedTuple):
    """Of shape (participants, parts): the level, and the counts behind it over the last `days`."""

    level: NDArray[np.int8]
    bad: Counts
    total: Counts
    days: Counts

    def failing(self) -> list[tuple[int, int, int, str]]:
        """For the first participant, each part at fault: its index, its two counts, and the time that they cover."""
        return [
            (part, int(self.bad[0, part]), int(self.total[0, part]), f"in {counted(int(self.days[0, part]), 'day')}")
            for part in np.flatnonzero(self.level[0]).tolist()
        ]


class Tolerance(NamedTuple):
    usual: float  # the share of bad points that a phone which works may have
    yellow: float
    red: float
    days: int = 3  # for which the trouble must have lasted; one more for red

    def of_counts(self, bad: Counts, total: Counts) -> Shares:
        """Judge the whole of some dates. Both arrays have shape (dates, participants, parts)."""
        lasted, covered = _summed(bad > 0), np.full(bad.shape[1:], len(bad), np.int32)
        bad, total = _summed(bad), _summed(total)
        return Shares(self._level(bad, total, lasted), bad, total, covered)

    def of_run(self, bad: Counts, total: Counts) -> Shares:
        """Judge the latest dates on which every point was bad, which finds a sudden fault days sooner.

        One of them may have no point at all, as when the participant was unavailable all day.
        """
        in_run = bad == total
        for day in reversed(range(len(bad) - 1)):
            in_run[day] &= in_run[day + 1]
        bad = bad * in_run
        covered = np.max((bad > 0) * np.arange(len(bad), 0, -1, dtype=np.int32)[:, None, None], axis=0)
        seen, bad = _summed(bad > 0), _summed(bad)
        return Shares(self._level(bad, bad, np.minimum(covered, seen + (seen > 1))), bad, bad, covered)

    def of_week(self, bad: Counts, total: Counts) -> Shares:
        return _worse(self.of_run(bad, total), self.of_counts(bad, total))

    def _level(self, bad: Counts, total: Counts, lasted: Counts) -> NDArray[np.int8]:
        level = np.zeros(bad.shape, np.int8)
        if (suspect := (bad > self.yellow * total) & (lasted >= self.days)).any():
            chance = bdtrc(bad[suspect] - 1, total[suspect], self.usual)
            is_red = (bad > self.red * total)[suspect] & (lasted[suspect] > self.days) & (chance <= VERY_UNLIKELY)
            level[suspect] = np.where(is_red, RED, YELLOW * (chance <= UNLIKELY))
        return level


class Rule(NamedTuple):
    judge: Callable[[Layout, Weeks], Shares]
    explain: Callable[[Layout, Weeks, Shares], list[str]]  # for the only participant in the weeks


def judge_weeks(layout: Layout, weeks: Weeks) -> dict[str, NDArray[np.int8]]:
    """Each participant's level in each of the `RULES`."""
    return {name: rule.judge(layout, weeks).level.max(axis=1, initial=GREEN) for name, rule in RULES.items()}


def explain_week(name: str, layout: Layout, week: Weeks) -> str:
    """Why a rule finds fault with one participant."""
    return "; ".join(RULES[name].explain(layout, week, RULES[name].judge(layout, week)))


def listed(names: Sequence[Any]) -> str:
    """Such as "2, 3 and 5"."""
    *others, last = map(str, names)
    return f"{', '.join(others)} and {last}" if others else last


def sends_level(sent: Any, available: Any, expected: Any) -> NDArray[np.int8]:
    """Whether a number of sends is at odds with `expected`, the sum of the probabilities at the available points.

    Unequal probabilities spread the count less than their mean would (Hoeffding 1956), so the binomial is safe.
    """
    sent, available, expected = np.broadcast_arrays(sent, available, expected)
    level = np.zeros(sent.shape, np.int8)
    if (far := (sent - expected) ** 2 > 4 * np.minimum(expected, available - expected)).any():
        sent, available, mean = sent[far], available[far], np.clip(expected[far] / available[far].clip(1), 0, 1)
        chance = np.minimum(bdtr(sent, available, mean), bdtrc(sent - 1, available, mean))
        level[far] = RED * (chance <= IMPLAUSIBLE)
    return level


def _field(weeks: Weeks, name: str, parts: slice = slice(None)) -> Counts:
    return weeks[name][..., parts].astype(np.int32, order="C")


def _summed(daily: NDArray[Any]) -> Counts:
    return np.asarray(daily.sum(axis=0, dtype=np.int32))


def _together(weeks: Weeks, name: str) -> Counts:
    """A count over all components, as a single part."""
    return np.asarray(_field(weeks, name).sum(axis=2, keepdims=True, dtype=np.int32))


def _worse(first: Shares, second: Shares) -> Shares:
    pairs: Any = zip(second, first, strict=True)
    return Shares(*(np.where(second.level > first.level, one, other) for one, other in pairs))


def _all_week(weeks: Weeks, bad: Counts, total: Counts, least_days: int) -> Shares:
    """Yellow if every point of a whole week in the study was bad, though they be too few to be beyond chance."""
    is_whole = (weeks["stage"] != NO_STUDY_DAY).all(axis=0)[:, None]
    level = is_whole & (bad == total).all(axis=0) & (_summed(bad > 0) >= least_days)
    return Shares(level.astype(np.int8), _summed(bad), _summed(total), np.full(level.shape, DAYS, np.int32))


def _stopped(weeks: Weeks, measures: slice, asked: Counts, tolerance: Tolerance) -> Shares:
    """A phone need send no values at unavailable points. But if it did this week, their absence there tells too."""
    values, wanted, missing = (_field(weeks, name, measures) for name in ("values", "wanted", "missing"))
    run = tolerance.of_run(asked * (values == 0), np.maximum(asked, values))
    return run._replace(level=run.level.clip(max=YELLOW) * (values > wanted - missing).any(axis=0))


def _slots_never_asked(layout: Layout, weeks: Weeks) -> NDArray[np.uint32]:
    """For each component, a bit for each such slot. One with very many slots has all bits or none."""
    asked = np.bitwise_or.reduce(weeks["slots"], axis=0)
    sizes = np.array([part.slots_per_day for part in layout.components])
    every = ((1 << sizes.clip(max=MAX_NAMED_SLOTS)) - 1).astype(np.uint32)
    unheard = (asked == 0) & ~weeks["asked"].any(axis=0)
    return np.asarray(np.where(sizes <= MAX_NAMED_SLOTS, every & ~asked, every * unheard))


def _points(layout: Layout, weeks: Weeks) -> Shares:
    """Its parts are the components, and then the week as a whole."""
    heard = _together(weeks, "asked") > 0
    days_heard, due = heard.sum(axis=0), (weeks["stage"] != NO_STUDY_DAY)[..., None]
    absent = (due & ~heard).sum(axis=0)
    unasked = (_slots_never_asked(layout, weeks) > 0) & (days_heard >= MIN_CONTACT_DAYS)
    level = np.hstack([unasked, (absent >= MIN_ABSENT_DAYS) & (days_heard > 0)]).astype(np.int8)
    return Shares(level, *(np.broadcast_to(count, level.shape) for count in (absent, due.sum(axis=0), days_heard)))


def _explain_points(layout: Layout, week: Weeks, shares: Shares) -> list[str]:
    causes, [never] = [], _slots_never_asked(layout, week)
    for part, absent, due, days in shares.failing():
        if part == len(layout.components):
            causes.append(f"no decision point on {absent} of {due} days")
            continue
        size = min(layout.components[part].slots_per_day, MAX_NAMED_SLOTS)
        slots = [slot + 1 for slot in range(size) if never[part] >> slot & 1]
        which = "points" if len(slots) == size else f"slot{'s' * (len(slots) > 1)} {listed(slots)}"
        causes.append(f"{layout.prefix(part)}{which} never asked {days}")
    return causes


def _availability(layout: Layout, weeks: Weeks) -> Shares:
    """A cap makes a point unavailable by design. A budget is for rare moments, so a week with none is never red."""
    asked = _field(weeks, "asked")
    away = asked - _field(weeks, "available") - _field(weeks, "capped")
    shares = _worse(Tolerance(0.35, 0, 0, days=6).of_run(away, asked), _all_week(weeks, away, asked, MIN_CONTACT_DAYS))
    worst = [YELLOW if part.policy.allocation.rule == "budget" else RED for part in layout.components]
    return shares._replace(level=np.minimum(shares.level, np.array(worst, np.int8)))


def _explain_availability(layout: Layout, week: Weeks, shares: Shares) -> list[str]:
    return [f"unavailable at all {bad} {layout.prefix(part)}points {days}" for part, bad, _, days in shares.failing()]


def _suggestions(layout: Layout, weeks: Weeks) -> Shares:
    unshown, sent = _field(weeks, "unshown"), _field(weeks, "sent")
    return _worse(Tolerance(0.03, 0.4, 2 / 3, days=2).of_week(unshown, sent), _all_week(weeks, unshown, sent, 1))


def _explain_suggestions(layout: Layout, week: Weeks, shares: Shares) -> list[str]:
    return [
        f"{bad} of {counted(total, layout.prefix(part) + layout.components[part].sends)} never shown {days}"
        for part, bad, total, days in shares.failing()
    ]


def _outcomes(layout: Layout, weeks: Weeks) -> Shares:
    """The week's share leaves out the latest date, whose outcomes a tracker may have yet to sync."""
    missing, wanted = _field(weeks, "missing", layout.outcomes), _field(weeks, "wanted", layout.outcomes)
    tolerance = Tolerance(0.1, 0.4, 2 / 3)
    shares = _worse(tolerance.of_run(missing, wanted), tolerance.of_counts(missing[:-1], wanted[:-1]))
    return _worse(shares, _stopped(weeks, layout.outcomes, _field(weeks, "asked"), tolerance))


def _explain_outcomes(layout: Layout, week: Weeks, shares: Shares) -> list[str]:
    return [
        f"{bad} of {total} {layout.prefix(part)}outcomes missing {days}" for part, bad, total, days in shares.failing()
    ]


def _inputs(layout: Layout, weeks: Weeks) -> Shares:
    """An input that sums up the past week cannot exist in the first.

    So the first week counts only for someone who sends no input at all, or whose input is still missing after it.
    """
    missing, wanted = _field(weeks, "missing", layout.inputs), _field(weeks, "wanted", layout.inputs)
    later, tolerance = (weeks["stage"] == LATER)[..., None], Tolerance(0.1, 0.5, 0.9)
    run = tolerance.of_run(missing, wanted)
    run.level[~((run.level > 0).all(axis=1, keepdims=True) | (later & (wanted > 0)).any(axis=0))] = GREEN
    shares = _worse(run, tolerance.of_counts(missing * later, wanted * later))
    return _worse(shares, _stopped(weeks, layout.inputs, _field(weeks, "asked") @ layout.expects, tolerance))


def _explain_inputs(layout: Layout, week: Weeks, shares: Shares) -> list[str]:
    alike: dict[str, list[str]] = {}
    for part, bad, total, days in shares.failing():
        alike.setdefault(f"{bad} of {total} points {days}", []).append(layout.measures[layout.inputs][part].name)
    if shares.level.all() and shares.level.size > 1 and (shares.bad == shares.total).all():
        return [f"all {shares.level.size} inputs missing at {next(iter(alike))}"]
    return [f"{listed(names)} missing at {points}" for points, names in alike.items()]


def _dosage(layout: Layout, weeks: Weeks) -> Shares:
    sent, available = (_field(weeks, name).sum(axis=0) for name in ("sent", "available"))
    level = sends_level(sent, available, weeks["probabilities"].sum(axis=0, dtype=float))
    return Shares(level, sent, available, np.full(level.shape, DAYS))


def _explain_dosage(layout: Layout, week: Weeks, shares: Shares) -> list[str]:
    return [
        f"{counted(sent, layout.prefix(part) + layout.components[part].sends)} {days}, "
        f"where the probabilities add up to {week['probabilities'][:, 0, part].sum():.1f}"
        for part, sent, _, days in shares.failing()
    ]


def _probabilities(layout: Layout, weeks: Weeks) -> Shares:
    outside, available = (_field(weeks, name).sum(axis=0) for name in ("off_limits", "available"))
    return Shares((RED * (outside > 0)).astype(np.int8), outside, available, np.full(outside.shape, DAYS))


def _explain_probabilities(layout: Layout, week: Weeks, shares: Shares) -> list[str]:
    return [
        f"{bad} of {total} {layout.prefix(part)}probabilities outside the limits {days}"
        for part, bad, total, days in shares.failing()
    ]


def _fallback(layout: Layout, weeks: Weeks) -> Shares:
    return Tolerance(0.1, 0.5, 0.9).of_week(_together(weeks, "fallbacks"), _together(weeks, "asked"))


def _explain_fallback(layout: Layout, week: Weeks, shares: Shares) -> list[str]:
    return [f"{bad} of {total} points by fallback {days}" for _, bad, total, days in shares.failing()]


# `weeks.levels` stores the levels in this order, so a new rule goes at the end.
RULES = {
    "points": Rule(_points, _explain_points),
    "availability": Rule(_availability, _explain_availability),
    "suggestions": Rule(_suggestions, _explain_suggestions),
    "outcomes": Rule(_outcomes, _explain_outcomes),
    "inputs": Rule(_inputs, _explain_inputs),
    "dosage": Rule(_dosage, _explain_dosage),
    "probabilities": Rule(_probabilities, _explain_probabilities),
    "fallback": Rule(_fallback, _explain_fallback),
}
