"""The weeks that the checks lack for days already learned, as after an upgrade that counts them differently."""

from datetime import timedelta
from functools import partial

from sqlalchemy import exists, select

from service.monitoring.counts import DAYS
from service.nightly.activity import Span, Week, store_weeks
from service.nightly.learning import read_spans
from service.nightly.publish import PER_COMMIT
from service.storage.schema import participants
from service.storage.staff_schema import weeks
from service.storage.statements import among
from service.trial.batches import Failure, batches, in_threads, isolating_damage, rows_in_a_batch
from service.trial.calendar import CALENDAR, Calendar
from service.trial.trial import StudyVersion, Trial

row = participants.c
_UNCOUNTED = (
    select(row.key).where(row.learned_date.is_not(None), ~exists().where(weeks.c.participant == row.key))
).order_by(row.key)


def find_uncounted(trial: Trial) -> list[int]:
    with trial.database.reading() as connection:
        return list(connection.scalars(_UNCOUNTED))


def recount(trial: Trial, version: StudyVersion) -> None:
    """Count them from the log, leaving posteriors alone. Damaged rows are for learning and the audit to name."""
    rows = DAYS * sum(keys.slots_per_day for keys in version.study.components.values())
    parts = batches(((key, rows) for key in find_uncounted(trial)), rows_in_a_batch(version))
    for _, found in in_threads(partial(isolating_damage, partial(_count, trial, version)), parts):
        counted = {week.participant: week for part in found if not isinstance(part, Failure) for week in part}
        for keys in batches(((key, 1) for key in counted), PER_COMMIT):
            with trial.database.writing() as connection:  # some may have been erased meanwhile
                present = connection.scalars(_UNCOUNTED.where(among(row.key, keys)).with_for_update()).all()
                store_weeks(trial.database, connection, [counted[key] for key in present])


def _count(trial: Trial, version: StudyVersion, keys: list[int]) -> list[Week]:
    query = _UNCOUNTED.add_columns(row.learned_date, *CALENDAR).where(among(row.key, keys))
    with trial.database.reading() as connection:
        spans = [
            Span(one.key, Calendar.of(one), one.learned_date - timedelta(days=DAYS), one.learned_date)
            for one in connection.execute(query).all()
        ]
        return read_spans(connection, trial, version, spans)[1] if spans else []
