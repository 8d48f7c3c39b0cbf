"""What can go wrong for a participant. Each check is SQL about their rows in `participants` and `activity`.

The first three read only what requests write, so they stay true when the update is what has stopped. The weekly ones
read the counts that the update keeps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, and_, case, exists, false, func, or_, select

from policy import Study
from service.monitoring.history import STANDS
from service.monitoring.moment import WEEK, Moment
from service.storage.schema import activity, decisions, deliveries, participants
from service.trial.fallback import MAX_DAYS
from service.trial.log import LATEST_DELIVERY
from stepcue.output import counted

LATE_HOURS, VERY_LATE_HOURS = 2, 24
UNSHOWN = 3
row, week = participants.c, activity.c
Conditions = tuple[ColumnElement[bool], ColumnElement[bool]]  # for yellow, and for red


@dataclass(frozen=True)
class Check:
    name: str
    title: str
    rule: str
    advice: str
    conditions: Callable[[Moment], Conditions]
    explain: Callable[[Any], str]  # says what is wrong, from the participant's `FACTS`
    weekly: bool = True
    active_only: bool = True


def planned_per_day(study: Study) -> float | None:
    """The suggestions a day that the study's dosage rule aims at, if it has one."""
    dosage = study.policy.dosage
    return dosage.target * study.slots_per_day / dosage.window if dosage and dosage.target else None


def _stale(moment: Moment) -> Conditions:
    def late_by(hours: int) -> ColumnElement[bool]:
        due, learned = moment.due(hours), row.learned_date
        limits = [row.end_date, row.withdrawal_date]
        behind = and_(learned < due, *(limit.is_(None) | (learned < limit) for limit in limits))
        late = case((learned.is_(None), row.start_date <= due), else_=behind) & moment.enrolled_for(hours)
        if moment.rehearsal:  # whose update does not go past a participant's last decision
            return late & row.decided_date.is_not(None) & (learned.is_(None) | (learned < row.decided_date))
        return late

    return late_by(LATE_HOURS), row.update_error.is_not(None) | late_by(VERY_LATE_HOURS)


def _explain_stale(facts: Any) -> str:
    if facts.update_error:
        return f"the update failed: {facts.update_error}"
    return f"nothing learned since {facts.learned_date}" if facts.learned_date else "never updated"


def _silent(moment: Moment) -> Conditions:
    def silent_for(days: int) -> ColumnElement[bool]:
        return (row.decided_date.is_(None) | (row.decided_date < moment.today(days))) & moment.in_study_for(days)

    return silent_for(1), silent_for(MAX_DAYS)


def _unshown(moment: Moment) -> Conditions:
    first, anywhere = moment.today(WEEK), moment.date - timedelta(days=WEEK + 1)
    same_point = and_(*(deliveries.c[name] == decisions.c[name] for name in ("participant", "date", "slot")))
    reported = select(deliveries.c.participant).where(deliveries.c.date >= anywhere, ~deliveries.c.delivered)
    lost = reported.join(decisions, same_point).where(STANDS, LATEST_DELIVERY.is_(False))
    shown = exists().where(
        decisions.c.participant == row.key,
        decisions.c.date >= first,
        decisions.c.action == 1,
        STANDS,
        LATEST_DELIVERY.is_not(False),
    )
    # Only those whose week, as the update counted it, leaves a doubt are looked up in the log.
    beyond_doubt = (week.last_date >= moment.today(1)) & (week.sent > 0) & row.key.not_in(reported)
    return (
        row.key.in_(lost.group_by(deliveries.c.participant).having(func.count() >= UNSHOWN)),
        case((beyond_doubt, false()), (moment.in_study_for(WEEK), ~shown), else_=false()),
    )


def _explain_unshown(facts: Any) -> str:
    if facts.level_suggestions == 1:
        return f"{UNSHOWN} or more suggestions were reported as never shown"
    if not facts.points:
        return "no suggestion for a week"
    return f"none shown for a week, with {facts.sent} sent and {facts.available} of {facts.points} points available"


def _share_over(part: Any, whole: Any, yellow: float, red: float) -> Callable[[Moment], Conditions]:
    def conditions(moment: Moment) -> Conditions:
        enough = whole >= _enough_points(moment.study)
        return enough & (part > yellow * whole), enough & (part > red * whole)

    return conditions


def _enough_points(study: Study) -> int:
    """A share of fewer decision points than this says little."""
    return min(10, 5 * study.slots_per_day)


def _off_plan(moment: Moment) -> Conditions:
    if (per_day := planned_per_day(moment.study)) is None:
        return false(), false()
    plan, enough = per_day * week.days, (week.days >= 5) & (week.points >= _enough_points(moment.study))
    return enough & ((3 * week.sent < plan) | (2 * week.sent > 3 * plan)), enough & (week.sent > 2 * plan)


def _stuck(moment: Moment) -> Conditions:
    lower, upper = moment.study.policy.clip
    if lower == upper:  # a fixed probability is the design
        return false(), false()
    enough, live = _enough_points(moment.study), week.available - week.fallbacks
    counts = week.at_lower_limit, week.at_upper_limit
    return (week.days >= 5) & or_(*((count >= enough) & (count >= 0.9 * live) for count in counts)), false()


def _explain_stuck(facts: Any) -> str:
    count, limit = max((facts.at_lower_limit, "lower"), (facts.at_upper_limit, "upper"))
    return f"{count} of {facts.available} probabilities at the {limit} limit"


CHECKS = (
    Check(
        "posteriors",
        "Stale posteriors",
        f"Yellow if the nightly update is {LATE_HOURS} hours late; red after {VERY_LATE_HOURS}, or if it failed.",
        "Run `stepcue update`. It catches up, and says why it fails for anyone.",
        _stale,
        _explain_stale,
        weekly=False,
        active_only=False,
    ),
    Check(
        "phones",
        "Silent phones",
        f"Yellow if a whole day has no decision point; red after {MAX_DAYS}, when the fallback schedule has run out.",
        "Contact the participant, or pause them. If it is many, check that phones can reach the service.",
        _silent,
        lambda facts: f"no decision point since {facts.decided_date}" if facts.decided_date else "never connected",
        weekly=False,
    ),
    Check(
        "suggestions",
        "No suggestions",
        f"Yellow if {UNSHOWN} suggestions in a week were never shown; red if none was shown for a week.",
        "Check that the app may show notifications, and that it does not always report being unavailable.",
        _unshown,
        _explain_unshown,
        weekly=False,
    ),
    Check(
        "outcomes",
        "Missing outcomes",
        "Yellow if over a quarter of the week's available points have no outcome; red over half.",
        "Check that the tracker is worn and syncs. Outcomes that come late are still learned from.",
        _share_over(week.available - week.outcomes, week.available, 0.25, 0.5),
        lambda facts: f"{facts.available - facts.outcomes} of {facts.available} outcomes missing",
    ),
    Check(
        "inputs",
        "Missing inputs",
        "Yellow if an input is missing at over half of the week's available points; red over 90%.",
        "Check the app's permissions, and the source of that input.",
        _share_over(week.missing, week.available, 0.5, 0.9),
        lambda facts: f"{facts.missing_input} missing at {facts.missing} of {facts.available} points",
    ),
    Check(
        "dosage",
        "Dosage off plan",
        "Yellow if the week's dosage is under a third of the target, or over 1.5 times it; red over twice.",
        "Look at the participant's availability and probabilities. If it is many, review the dosage rule.",
        _off_plan,
        lambda facts: f"{counted(facts.sent, 'suggestion')} in {facts.days} days",
    ),
    Check(
        "probabilities",
        "Stuck probabilities",
        "Yellow if 90% of the week's probabilities are at one clip limit.",
        "For a few participants this is a clear effect. If it is many, review the prior and the features' scales.",
        _stuck,
        _explain_stuck,
    ),
    Check(
        "fallback",
        "Heavy fallback use",
        "Yellow if over a quarter of the week's points followed the fallback schedule; red over half.",
        "Check the phone's connection, and that the app may use it in the background.",
        _share_over(week.fallbacks, week.points, 0.25, 0.5),
        lambda facts: f"{facts.fallbacks} of {facts.points} points by fallback",
    ),
)
