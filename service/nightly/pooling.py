"""Under pooling, the step between learning and publishing: the night's estimate of the population."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection, func, select

from policy.algorithm import Floats
from service.nightly.due import Due
from service.nightly.learning import PendingUpdate
from service.storage.schema import participants, populations, posteriors
from service.trial.learners import learners
from service.trial.participants import LATEST_POSTERIOR
from service.trial.population import Population, latest_population
from service.trial.trial import StudyVersion, Trial
from stepcue.errors import StepcueError

REUSE_SECONDS = 3000  # a cohort in many time zones has a night every hour, and one estimate serves each


def tonights_population(
    trial: Trial, version: StudyVersion, due: Due, pending: Sequence[PendingUpdate]
) -> Population | None:
    """Estimate and store the population. A real trial keeps the last one if it is recent, or no day has ended since."""
    with trial.database.reading() as connection:
        last, now = latest_population(connection, version), trial.clock()
        if last and not (trial.rehearsal or due.population_outdated):
            is_recent = now - last.created_at < REUSE_SECONDS
            if is_recent or not any(update.plan.has_new_day for update in pending):
                return last
        states = _cohort_states(connection, version, pending)
        if not (len(states) or last):
            return None
        number = (connection.scalar(select(func.max(populations.c.version))) or 0) + 1
    numbers = learners(version).population(states)
    if not np.isfinite(numbers).all():
        raise StepcueError("the population cannot be estimated; `stepcue audit` will show whose statistics are damaged")
    population = Population(number, numbers, now, due.erasures)
    with trial.database.writing() as connection:
        stored = {"numbers": numbers.tobytes(), "study_version": version.number, "participants": len(states)}
        connection.execute(populations.insert(), population._asdict() | stored)
    return population


def _cohort_states(connection: Connection, version: StudyVersion, pending: Sequence[PendingUpdate]) -> Floats:
    """Tonight's states of those who are due, and the latest of all others. Damaged and empty ones are left out."""
    models = learners(version)
    rows = {update.plan.key: update.states[-1] for update in pending if len(update.states)}
    if len(pending) < (connection.scalar(select(func.count()).select_from(participants)) or 0):
        stored = select(*posteriors.c["participant", "statistics"]).join(participants, LATEST_POSTERIOR)
        for key, blob in connection.execute(stored.where(posteriors.c.study_version == version.number)):
            if key not in rows and isinstance(blob, bytes) and len(blob) == models.untaught.nbytes:
                rows[key] = np.frombuffer(blob)
    states = np.array([rows[key] for key in sorted(rows)]).reshape(len(rows), len(models.untaught))
    return states.compress(np.isfinite(states).all(axis=1) & models.observed(states), axis=0)
