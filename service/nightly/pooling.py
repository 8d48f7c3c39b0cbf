"""Under pooling, the step between lessons and posteriors: the night's estimate of the population."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection, func, select

from policy.algorithm import Floats
from policy.pooling import estimate_population
from service.nightly.lessons import Lesson
from service.storage.schema import participants, populations, posteriors
from service.trial.participants import LATEST_POSTERIOR
from service.trial.population import Population, latest_population
from service.trial.trial import StudyVersion, Trial
from stepcue.errors import StepcueError

REUSE_SECONDS = 3000  # night falls somewhere every hour; late outcomes come every minute


def tonights_population(trial: Trial, version: StudyVersion, lessons: Sequence[Lesson]) -> Population | None:
    """Estimate and store the population, unless the last estimate is recent or no new day has been learned since."""
    with trial.database.reading() as connection:
        last, now = latest_population(connection, version), trial.clock()
        new_day = any(lesson.new_day for lesson in lessons)
        if last and not trial.rehearsal and (now - last.created_at < REUSE_SECONDS or not new_day):
            return last
        statistics = _cohort_statistics(connection, version, lessons)
        if not len(statistics):
            return last
        number = (connection.scalar(select(func.max(populations.c.version))) or 0) + 1
    numbers = estimate_population(version.sampler, statistics)
    if not np.isfinite(numbers).all():
        raise StepcueError("the population cannot be estimated; `stepcue audit` will show whose statistics are damaged")
    with trial.database.writing() as connection:
        row = {"version": number, "study_version": version.number, "participants": len(statistics), "created_at": now}
        connection.execute(populations.insert(), row | {"numbers": numbers.tobytes()})
    return Population(number, numbers, now, 0)


def _cohort_statistics(connection: Connection, version: StudyVersion, lessons: Sequence[Lesson]) -> Floats:
    """Tonight's statistics of those who have a lesson, and the latest of all others. Damaged ones are left out."""
    rows = {lesson.key: lesson.states[-1] for lesson in lessons}
    if len(rows) < (connection.scalar(select(func.count()).select_from(participants)) or 0):
        stored = select(*posteriors.c["participant", "statistics"]).join(participants, LATEST_POSTERIOR)
        for key, blob in connection.execute(stored.where(posteriors.c.study_version == version.number)):
            if key not in rows and isinstance(blob, bytes) and len(blob) == version.untaught.nbytes:
                rows[key] = np.frombuffer(blob)
    statistics = np.array([rows[key] for key in sorted(rows)])
    return statistics.compress(np.isfinite(statistics).all(axis=1) & statistics.any(axis=1), axis=0)
