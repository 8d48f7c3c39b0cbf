"""One run of the update. Running it again, or from two hosts at once, changes nothing."""

from dataclasses import dataclass, field
from datetime import date
from functools import partial

from service.nightly.due import Horizon, find_due
from service.nightly.lessons import Lesson, work_out
from service.nightly.pooling import tonights_population
from service.nightly.publish import publish, record_failures
from service.storage.schema import trials
from service.trial.batches import Failure, batches, isolating_damage
from service.trial.trial import StudyVersion, Trial
from stepcue.progress import progress


@dataclass
class Update:
    """What an update did."""

    participants: int = 0  # who were due, and were brought up to date
    posteriors: int = 0  # that were written
    failures: dict[str, str] = field(default_factory=dict)  # the cause, by participant


def update(trial: Trial, through: date | None = None) -> Update:
    """Learn every day that is due, up to `through`, and fold in late and corrected outcomes."""
    with trial.database.exclusively():
        result = learn(trial, trial.current(), through)
        with trial.database.writing() as connection:
            connection.execute(trials.update().values(updated_at=trial.clock()))
    return result


def count_due(trial: Trial, through: date | None = None) -> int:
    version = trial.current()
    with trial.database.reading() as connection:
        return len(find_due(trial, connection, version, Horizon(trial, connection, through)))


def learn(trial: Trial, version: StudyVersion, through: date | None) -> Update:
    """Bring everyone's posterior up to date under a study version. The caller holds the exclusive lock."""
    with trial.database.reading() as connection:
        horizon = Horizon(trial, connection, through)
        due = find_due(trial, connection, version, horizon)
    result = Update()
    waiting: list[Lesson] = []  # for the population, which needs them all
    with progress("Learning", len(due)) as advance:
        for keys in batches(due):
            found = isolating_damage(partial(work_out, trial, version, horizon), keys)
            lessons = [lesson for lesson in found if isinstance(lesson, Lesson)]
            result.participants += len(lessons)
            result.failures |= record_failures(trial, [failure for failure in found if isinstance(failure, Failure)])
            if version.study.policy.pooling:
                waiting += lessons
            else:
                result.posteriors += publish(trial, version, lessons, None)
            advance(len(keys))
    if waiting:
        with progress("Pooling"):
            result.posteriors += publish(trial, version, waiting, tonights_population(trial, version, waiting))
    return result
