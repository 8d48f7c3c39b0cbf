"""Storing what has been learned, a few participants to a transaction, so that no decision waits long for a lock."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, select

from service.nightly import activity
from service.nightly.learning import PendingUpdate
from service.storage.schema import participants, posteriors
from service.storage.statements import among
from service.trial.batches import Failure
from service.trial.learners import learners
from service.trial.population import Population
from service.trial.trial import StudyVersion, Trial

PER_COMMIT = 200
_LOCK = (
    select(*participants.c["key", "revision", "changed_revision", "posterior_version"])
    .order_by(participants.c.key)
    .with_for_update()
)


class _PosteriorRow(NamedTuple):
    """The columns of `posteriors`, in their order."""

    participant: int
    version: int
    revision: int
    covered_revision: int
    last_date: date
    last_day: int
    study_version: int
    base_version: int
    population_version: int | None
    created_at: float
    numbers: bytes
    statistics: bytes | None


class _Progress(NamedTuple):
    """How a participant's row moves on. Most rows of a batch move alike, and share one statement."""

    new_posteriors: int
    learned_date: date
    caught_up: bool  # false if an outcome came after the log was read, which the next update must then learn


def commits(pending: Sequence[PendingUpdate]) -> Iterator[Sequence[PendingUpdate]]:
    return (pending[first : first + PER_COMMIT] for first in range(0, len(pending), PER_COMMIT))


def publish(
    trial: Trial, version: StudyVersion, population: Population | None, pending: Sequence[PendingUpdate]
) -> int:
    """Store one of the `commits`, and return how many posteriors that made."""
    models, now = learners(version), trial.clock()
    states = np.concatenate([update.states for update in pending])
    numbers = iter(models.posteriors(states, population.numbers if population else None))
    posteriors_of = {update.plan.key: [next(numbers).tobytes() for _ in update.plan.ends] for update in pending}
    rows, weeks = [], []
    moves: dict[_Progress, list[int]] = defaultdict(list)

    with trial.database.writing() as connection:
        locked = {
            row.key: row for row in connection.execute(_LOCK.where(among(participants.c.key, posteriors_of))).all()
        }
        for plan, states, week in pending:
            present = locked.get(plan.key)
            if not present or present.posterior_version != (plan.latest.version if plan.latest else 0):
                continue  # erased, or updated by a run that took over after this one lost its connection
            base_version = plan.base.version if plan.base else 0
            for step, end in enumerate(plan.ends):
                row = _PosteriorRow(
                    participant=plan.key,
                    version=present.posterior_version + step + 1,
                    revision=present.revision + step + 1,
                    covered_revision=plan.revision,
                    last_date=end.last_date,
                    last_day=end.last_day,
                    study_version=version.number,
                    base_version=base_version,
                    population_version=population.version if population else None,
                    created_at=now,
                    numbers=posteriors_of[plan.key][step],
                    statistics=states[step].tobytes() if models.pools else None,
                )
                rows.append(row)
                base_version = row.version
            weeks.append(week)
            moves[_Progress(len(plan.ends), plan.through, present.changed_revision <= plan.revision)].append(plan.key)

        trial.database.insert_many(connection, posteriors, rows)
        activity.store_weeks(trial.database, connection, weeks)
        for progress, keys in moves.items():
            _move_on(connection, version, progress, keys)
    return len(rows)


def record_failures(trial: Trial, failures: Sequence[Failure]) -> dict[str, str]:
    """Note each cause in the participant's row, where `status` sees it. Returns the causes by id."""
    causes: dict[str, str] = {}
    for key, cause in failures:
        with trial.database.writing() as connection:
            noted = participants.update().where(participants.c.key == key).values(update_error=cause)
            causes |= dict.fromkeys(connection.scalars(noted.returning(participants.c.id)), cause)
    return causes


def _move_on(connection: Connection, version: StudyVersion, progress: _Progress, keys: list[int]) -> None:
    row = participants.c
    connection.execute(
        participants.update()
        .where(among(row.key, keys))
        .values(
            revision=row.revision + progress.new_posteriors,
            posterior_version=row.posterior_version + progress.new_posteriors,
            learned_date=progress.learned_date,
            learned_study_version=version.number,
            changed_date=None if progress.caught_up else row.changed_date,
            update_error=None,
        )
    )
