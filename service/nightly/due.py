"""Who has something to learn, and through which date."""

from collections import defaultdict
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Date, case, func, literal, select, type_coerce

from service.storage.schema import participants, trials
from service.trial.calendar import EARLIEST, LATEST, local_time
from service.trial.learners import learners
from service.trial.population import latest_population
from service.trial.refusals import Invalid
from service.trial.trial import StudyVersion, Trial

LEARNING_HOUR = 3
USUAL_DAYS = 14  # at most this much of the log is read again on an ordinary night


class Due(NamedTuple):
    """The work of one update."""

    sizes: list[tuple[int, int]]  # each participant's key, and how many rows of the log to expect
    through: ColumnElement[date]  # for a row of `participants`, the last date to learn
    erasures: int  # the trial's count before any participant was read
    population_outdated: bool  # someone has been erased since it was estimated


def learnable_date(timezone: str, now: float) -> date:
    """The last date that can be learned: a day is, once it is 03:00 of the next on the participant's own clock."""
    local = local_time(timezone, now)
    return local.date() - timedelta(days=1 if local.hour >= LEARNING_HOUR else 2)


def find_due(trial: Trial, version: StudyVersion, limit: date | None) -> Due:
    """Those with a new day, a late outcome or another study version, and those whose last update failed.

    Under pooling everyone is due after an erasure, since every posterior holds something of the one who has gone.
    """
    row = participants.c
    with trial.database.reading() as connection:
        zones = _last_date_by_zone(trial, connection, limit)
        through = _last_date_to_learn(connection, zones, by_decisions=trial.rehearsal and limit is None)
        from_scratch = row.learned_study_version.is_distinct_from(version.number)
        has_news = from_scratch | (row.changed_date <= row.learned_date) | (through > row.learned_date)

        erasures = connection.execute(select(trials.c.erasures)).scalar_one()
        outdated = everyone = False
        if learners(version).pools:
            population = latest_population(connection, version)
            outdated = everyone = population is not None and population.erasures != erasures
            if trial.rehearsal:  # it may have no next night on which the others would hear of one participant's news
                everyone |= bool(
                    connection.scalar(select(row.key).where(has_news, row.update_error.is_(None)).limit(1))
                )

        usual = USUAL_DAYS * sum(keys.slots_per_day for keys in version.study.components.values())
        query = select(row.key, case((from_scratch | (row.revision < usual), row.revision), else_=usual))
        if not everyone:
            query = query.where(has_news | row.update_error.is_not(None) | row.timezone.not_in(zones))
        sizes = [(key, size) for key, size in connection.execute(query.order_by(row.key)).all()]
    return Due(sizes, through, erasures, outdated)


def _last_date_by_zone(trial: Trial, connection: Connection, limit: date | None) -> dict[str, date]:
    """A real trial follows the clock, and `limit` can only hold it back. A rehearsal goes to any `limit`."""
    now, dates = trial.clock(), {}
    for zone in connection.scalars(select(participants.c.timezone).distinct()):
        with suppress(KeyError, ValueError, OSError):  # a damaged row, which will fail alone
            learnable = learnable_date(zone, now)
            dates[zone] = limit if trial.rehearsal and limit else min(learnable, limit or LATEST)
    if limit and not trial.rehearsal and limit >= max(local_time(zone, now).date() for zone in dates or ["UTC"]):
        raise Invalid(f"{limit} is not over for anyone yet; only a rehearsal can learn ahead", "through")
    return dates


def _last_date_to_learn(connection: Connection, zones: dict[str, date], by_decisions: bool) -> ColumnElement[date]:
    """It ends with the participant's part in the study, and never goes back.

    A rehearsal's dates may lie years back, so one that is left to the clock goes no further than its decisions.
    """
    row, sqlite = participants.c, connection.dialect.name == "sqlite"
    least, greatest = (func.min, func.max) if sqlite else (func.least, func.greatest)
    by_date = defaultdict(list)
    for zone, when in zones.items():
        by_date[when].append(zone)
    clock = [(row.timezone.in_(names), when) for when, names in by_date.items()]
    limits = [
        case(*clock, else_=EARLIEST) if clock else literal(EARLIEST),  # whoever moves meanwhile waits for the next run
        func.coalesce(row.end_date, LATEST),
        func.coalesce(row.withdrawal_date, LATEST),
    ]
    if by_decisions:
        limits.append(
            func.coalesce(row.decided_date, func.date(row.start_date, "-1 day") if sqlite else row.start_date - 1)
        )
    return type_coerce(greatest(least(*limits), func.coalesce(row.learned_date, EARLIEST)), Date)
