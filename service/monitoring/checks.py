"""What can go wrong for a participant, and the two checks that go by the clock.

Those two read only the participant's own row, so they stay true when the update is what has stopped. The others are
weekly: the update judges each participant's last seven learned dates, by `rules.py` and `unchanged.py`.
"""

from datetime import date
from typing import NamedTuple, SupportsInt

import numpy as np
from numpy.typing import NDArray

from service.monitoring.as_of import AsOf
from service.monitoring.rules import GREEN, RED, YELLOW
from service.trial.calendar import EARLIEST, ONE_DAY, Calendar

LATE_HOURS, VERY_LATE_HOURS = 2, 24
SILENT_DAYS = 3
CROWD = 3  # a fault that most participants share is the trial's, and red, unless they are fewer than this


class Check(NamedTuple):
    name: str
    title: str
    rule: str
    advice: str
    weekly: bool = True
    spreads: bool = True  # it is the trial's fault, and red, when most participants fail it
    shows_sends: bool = False  # to name someone who fails it would hint at their arm


CHECKS = (
    Check(
        "posteriors",
        "Late update",
        f"Yellow if the nightly update is {LATE_HOURS} hours late; red after {VERY_LATE_HOURS}, or if it failed.",
        "Tell whoever runs the service to run `stepcue update`. It catches up, and says why it fails for anyone.",
        weekly=False,
    ),
    Check(
        "phones",
        "Silent phones",
        f"Yellow after 2 whole days with no decision point, or after 1 if it is most phones; red after {SILENT_DAYS}.",
        "Contact the participant, or pause them. If it is many, check that phones can reach the service.",
        weekly=False,
    ),
    Check(
        "points",
        "Missed points",
        "Yellow if a slot was never asked in a week, or if 4 of its days have no decision point.",
        "Check the times set in the app, and that the phone lets it run in the background.",
    ),
    Check(
        "availability",
        "Never available",
        "Yellow if every point of 6 days was unavailable; red if it is 7 days of several points each.",
        "Check why the app reports being unavailable: it may be snoozed, or lack a permission.",
    ),
    Check(
        "suggestions",
        "Never shown",
        "Yellow if the phone showed nothing sent on 2 days or in a week, or under 60% in a week; red under a third.",
        "Check that the app may show notifications.",
        shows_sends=True,
    ),
    Check(
        "outcomes",
        "Missing outcomes",
        "Yellow if 3 days have no outcome, or 40% of a week's are missing; red over two thirds.",
        "Check that the tracker is worn and syncs. Outcomes that come late are still learned from.",
    ),
    Check(
        "inputs",
        "Missing inputs",
        "Yellow if an input is missing for 3 days, or at over half of a week's points; red over 90%.",
        "Check the app's permissions, and the source of each input named.",
    ),
    Check(
        "unchanged",
        "Frozen values",
        "Yellow if an input has had one value all week, while the others' vary; red if an outcome has.",
        "Check that the tracker is worn, and that the app reads it afresh. Ask for false outcomes to be retracted.",
        spreads=False,
    ),
    Check(
        "dosage",
        "Unlikely sends",
        "Red if a week's sends are far from the sum of their logged probabilities.",
        "Tell whoever runs the service to run `stepcue audit`: the log may have been altered.",
        shows_sends=True,
    ),
    Check(
        "probabilities",
        "Limits broken",
        "Red if a logged probability is outside the limits that were in force at the time.",
        "Tell whoever runs the service to run `stepcue audit`: the log may have been altered.",
        shows_sends=True,
    ),
    Check(
        "fallback",
        "Often offline",
        "Yellow if 3 days, or over half of a week's points, followed the fallback schedule; red over 90%.",
        "Check the phone's connection, and that the app may use it in the background.",
    ),
)


def stale_level(
    as_of: AsOf, calendar: Calendar, zone: str, learned: date | None, decided: date | None, hours_enrolled: int
) -> int:
    """How late a participant's update is. Nothing can be expected of the time before their enrolment."""
    last = calendar.last
    if as_of.rehearsal:  # whose update does not go past a participant's last decision
        last = min(last, decided or EARLIEST)
    first_unlearned = learned + ONE_DAY if learned else calendar.start
    for level, hours in ((RED, VERY_LATE_HOURS), (YELLOW, LATE_HOURS)):
        if hours_enrolled >= hours and first_unlearned <= min(last, as_of.due(zone, hours)):
            return level
    return GREEN


def silent_days(calendar: Calendar, today: date, decided: date | None, hours_enrolled: int) -> int:
    """How many whole study days in a row before today have no decision point, up to `SILENT_DAYS`."""
    days, when = 0, today - ONE_DAY
    while days < min(SILENT_DAYS, hours_enrolled // 24) and when > (decided or EARLIEST) and not calendar.absence(when):
        days, when = days + 1, when - ONE_DAY
    return days


def silent_levels(days: NDArray[np.int8], active: int) -> NDArray[np.int8]:
    """One phone may well be offline for a day, but most of them at once cannot."""
    enough = 1 if is_most(np.count_nonzero(days), active) else SILENT_DAYS - 1
    return np.where(days >= SILENT_DAYS, RED, YELLOW * (days >= enough)).astype(np.int8)


def is_most(count: SupportsInt, active: int) -> bool:
    return int(count) >= CROWD and 2 * int(count) > active
