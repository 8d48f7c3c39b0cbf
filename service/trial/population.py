"""Under pooling, what the cohort has taught so far."""

from datetime import date
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, select

from policy.algorithm import Floats
from service.storage.schema import participants, populations, posteriors
from service.trial.calendar import ONE_DAY
from service.trial.learners import learners
from service.trial.trial import StudyVersion


class Population(NamedTuple):
    version: int
    numbers: Floats
    created_at: float
    erasures: int  # how many participants had been erased when it was estimated


def latest_population(connection: Connection, version: StudyVersion) -> Population | None:
    of_version = select(populations).where(populations.c.study_version == version.number)
    row = connection.execute(of_version.order_by(populations.c.version.desc()).limit(1)).first()
    return None if row is None else Population(row.version, np.frombuffer(row.numbers), row.created_at, row.erasures)


def give_starting_posterior(
    connection: Connection, version: StudyVersion, key: int, start: date, now: float, arm: str | None = None
) -> None:
    """Start someone who has just been enrolled from the population, if their arm has one yet."""
    models = learners(version)
    if not (models.pools and models.learn_in(arm) and (population := latest_population(connection, version))):
        return
    connection.execute(
        posteriors.insert(),
        {
            "participant": key,
            "version": 1,
            "revision": 2,
            "covered_revision": 1,
            "last_date": start - ONE_DAY,
            "last_day": -1,
            "study_version": version.number,
            "base_version": 0,
            "population_version": population.version,
            "created_at": now,
            "numbers": models.posteriors(models.untaught[None], population.numbers).tobytes(),
            "statistics": models.untaught.tobytes(),
        },
    )
    connection.execute(participants.update().where(participants.c.key == key), {"revision": 2, "posterior_version": 1})
