"""The audit of a whole trial. It reads each participant at one moment, so the service can go on meanwhile."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from sqlalchemy import bindparam, select

from policy.algorithm import Floats
from service.audit.history import read_histories
from service.audit.replay import Difference, Replay
from service.storage.schema import participants, populations
from service.trial.batches import Failure, batches, isolating_damage
from service.trial.participants import not_enrolled
from service.trial.trial import Trial
from stepcue.progress import progress

LISTED = 1000
_POPULATION = select(populations.c.numbers).where(populations.c.version == bindparam("version"))


@dataclass
class Audit:
    """How much was checked, how many things differ, and the first `LISTED` of them."""

    participants: int = 0
    decisions: int = 0
    outcomes: int = 0
    posteriors: int = 0
    differing: int = 0
    differences: list[Difference] = field(default_factory=list)

    def add(self, rows: Counter[str], differences: list[Difference]) -> None:
        """Count in one participant: their rows by table, and what differs."""
        self.participants += 1
        self.decisions += rows["decisions"]
        self.outcomes += rows["outcomes"]
        self.posteriors += rows["posteriors"]
        self.differing += len(differences)
        self.differences += differences[: LISTED - len(self.differences)]


def audit(trial: Trial, ids: list[str] | None = None) -> Audit:
    """Check everyone, or only these participants."""
    with trial.database.reading() as connection:
        query = select(*participants.c["key", "id", "revision"]).order_by(participants.c.key)
        everyone = connection.execute(query.where(participants.c.id.in_(ids)) if ids else query).all()
    names = {key: id for key, id, _ in everyone}
    for id in set(ids or ()) - set(names.values()):
        raise not_enrolled(id)
    result = Audit()

    @cache
    def population(version: int) -> Floats:
        return np.frombuffer(trial.database.fetch(_POPULATION, {"version": version})[0][0])

    def check(keys: list[int]) -> list[tuple[Counter[str], list[Difference]]]:
        with trial.database.reading() as connection:
            histories = read_histories(connection, keys)
        return [
            (Counter(table for table, _ in history.entries), list(Replay(trial, history, population).differences()))
            for history in histories
        ]

    with progress("Auditing", len(names)) as advance, np.errstate(all="ignore"):
        for keys in batches((key, revision) for key, _, revision in everyone):
            for found in isolating_damage(check, keys):
                if isinstance(found, Failure):
                    result.add(Counter(), [Difference(names[found.key], "log", found.cause)])
                else:
                    result.add(*found)
            advance(len(keys))
    return result
