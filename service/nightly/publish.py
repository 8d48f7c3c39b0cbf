"""Writing lessons, a few participants to a transaction, so that no decision waits long for a lock."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
from sqlalchemy import select

from service.nightly.activity import store_weeks
from service.nightly.lessons import Lesson
from service.storage.schema import participants, posteriors
from service.storage.statements import among
from service.trial.batches import Failure
from service.trial.population import Population
from service.trial.trial import StudyVersion, Trial

PER_COMMIT = 200


def publish(trial: Trial, version: StudyVersion, lessons: Sequence[Lesson], population: Population | None) -> int:
    """Store the lessons, and return how many posteriors that made."""
    parts = (lessons[first : first + PER_COMMIT] for first in range(0, len(lessons), PER_COMMIT))
    return sum(_commit(trial, version, part, population) for part in parts)


def record_failures(trial: Trial, failures: Sequence[Failure]) -> dict[str, str]:
    """Note each cause in the participant's row, where `status` sees it. Returns the causes by id."""
    causes: dict[str, str] = {}
    for key, cause in failures:
        with trial.database.writing() as connection:
            noted = participants.update().where(participants.c.key == key).values(update_error=cause)
            causes |= dict.fromkeys(connection.scalars(noted.returning(participants.c.id)), cause)
    return causes


def _commit(trial: Trial, version: StudyVersion, lessons: Sequence[Lesson], population: Population | None) -> int:
    states = np.concatenate([lesson.states for lesson in lessons])
    numbers = version.posteriors(states, population.numbers if population else None)
    pooling = version.study.policy.pooling
    blobs = iter(
        [(own.tobytes(), state.tobytes() if pooling else None) for own, state in zip(numbers, states, strict=True)]
    )
    row, now = participants.c, trial.clock()
    lock = (
        select(row.key, row.revision, row.changed_revision, row.posterior_version).order_by(row.key).with_for_update()
    )
    new_posteriors: list[tuple[Any, ...]] = []
    weeks = []
    moves: dict[tuple[int, date, bool], list[int]] = defaultdict(list)

    with trial.database.writing() as connection:
        locked = connection.execute(lock.where(among(row.key, [lesson.key for lesson in lessons]))).all()
        present = {key: rest for key, *rest in locked}
        for key, through, covered, seen, base, stops, _, _, week in lessons:
            made = [(stop, next(blobs)) for stop in stops]
            revision, changed_revision, latest = present.get(key, (0, 0, None))
            if latest != seen:  # erased, or updated by a run that took over after we lost our connection
                continue
            for step, (stop, blob) in enumerate(made, start=1):
                identity = (key, latest + step, revision + step, covered)
                new_posteriors.append(
                    (*identity, *stop, version.number, base, population and population.version, now, *blob)
                )
                base = latest + step
            weeks.append(week)
            moves[len(stops), through, changed_revision <= covered].append(key)

        trial.database.insert_many(connection, posteriors, new_posteriors)
        store_weeks(trial.database, connection, weeks)
        for (count, through, caught_up), keys in moves.items():
            connection.execute(
                participants.update()
                .where(among(row.key, keys))
                .values(
                    revision=row.revision + count,
                    posterior_version=row.posterior_version + count,
                    learned_date=through,
                    learned_study_version=version.number,
                    changed_date=None if caught_up else row.changed_date,  # news since the read waits for the next run
                    update_error=None,
                )
            )
    return len(new_posteriors)
