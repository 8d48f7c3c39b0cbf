"""One run of the update. Running it again, or from two hosts at once, changes nothing."""

from dataclasses import dataclass, field
from datetime import date
from functools import partial

from service.nightly.due import Due, find_due
from service.nightly.learning import PendingUpdate, learn_batch
from service.nightly.pooling import tonights_population
from service.nightly.publish import commits, publish, record_failures
from service.nightly.recount import find_uncounted, recount
from service.storage.schema import trials
from service.trial.batches import Failure, batches, in_threads, isolating_damage, rows_in_a_batch
from service.trial.learners import learners
from service.trial.trial import StudyVersion, Trial
from stepcue.progress import progress


@dataclass
class Update:
    """What an update did."""

    participants: int = 0  # who were due, and were brought up to date
    posteriors: int = 0  # that were written
    failures: dict[str, str] = field(default_factory=dict)  # the cause, by participant

    def add(self, other: Update) -> None:
        self.participants += other.participants
        self.posteriors += other.posteriors
        self.failures |= other.failures


def update(trial: Trial, through: date | None = None) -> Update:
    """Learn every day that is due, up to `through`, and fold in late, corrected and retracted outcomes."""
    with trial.database.exclusively():
        version = trial.current()
        recount(trial, version)
        result = learn(trial, version, through)
        with trial.database.writing() as connection:
            connection.execute(trials.update().values(updated_at=trial.clock()))
    return result


def count_due(trial: Trial, through: date | None = None) -> int:
    """How many participants an update would work on."""
    return len({*dict(find_due(trial, trial.current(), through).sizes), *find_uncounted(trial)})


def learn(trial: Trial, version: StudyVersion, through: date | None) -> Update:
    """Bring everyone's posterior up to date under a study version. The caller holds the exclusive lock."""
    due, result = find_due(trial, version, through), Update()
    unpublished: list[PendingUpdate] = []
    with progress("Learning", len(due.sizes)) as advance:
        parts = batches(due.sizes, rows_in_a_batch(version))
        for keys, (done, waiting) in in_threads(partial(_update_batch, trial, version, due), parts):
            result.add(done)
            unpublished += waiting
            advance(len(keys))
    if unpublished or due.population_outdated:
        with progress("Pooling"):
            population = tonights_population(trial, version, due, unpublished)
            for _, written in in_threads(partial(publish, trial, version, population), commits(unpublished)):
                result.posteriors += written
    return result


def _update_batch(trial: Trial, version: StudyVersion, due: Due, keys: list[int]) -> tuple[Update, list[PendingUpdate]]:
    """What was done, and what cannot be published yet since the population needs everyone's first."""
    found = isolating_damage(partial(learn_batch, trial, version, due.through), keys)
    pending = [update for part in found if not isinstance(part, Failure) for update in part]
    failures = record_failures(trial, [part for part in found if isinstance(part, Failure)])
    if learners(version).pools:
        return Update(len(pending), 0, failures), pending
    return Update(len(pending), sum(publish(trial, version, None, part) for part in commits(pending)), failures), []
