"""The part of a participant's log that their next decisions can use: for history, dosage, a budget and a cap.

Their row carries a copy, so that a decision need not search the log. The copy serves decisions from one day on, under
one study version. For anything else it is read afresh.
"""

from array import array
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic_core import from_json
from sqlalchemy import bindparam, select

from policy.algorithm import Floats
from policy.history import ACTION, OUTCOME
from service.storage.schema import decisions
from service.trial.log import LATEST_OUTCOME, STANDS
from service.trial.participants import Participant
from service.trial.trial import StudyVersion, Trial

SPARE_DAYS = 2  # so that a request for yesterday, after one for tomorrow, needs no search of the log
PRUNING_DAYS = 2
_FROM_DAY = select(
    *decisions.c["component", "day", "slot", "action", "probability"], LATEST_OUTCOME, decisions.c.context
).where(decisions.c.participant == bindparam("participant"), decisions.c.day >= bindparam("day"), STANDS)


class Recent(NamedTuple):
    """All that a decision on day `since` or later can use. `packed` has the rows of a log (see `policy.history`).

    It stays in bytes, since most decisions only read it and add a row, and NumPy is slow at that for small arrays.
    """

    version: StudyVersion
    packed: bytes
    since: int

    @classmethod
    def stored(cls, version: StudyVersion, participant: Participant) -> Self | None:
        """The copy in the participant's row, if it is for this version."""
        if participant.recent_version != version.number:
            return None
        return cls(version, participant.recent, participant.recent_since)

    @classmethod
    def for_day(cls, trial: Trial, version: StudyVersion, participant: Participant, day: int) -> Self:
        if (stored := cls.stored(version, participant)) is not None and stored.since <= day:
            return stored
        memory, since, points = version.memory, day - SPARE_DAYS, []
        if participant.decided_date:
            values = {"participant": participant.key, "day": 0 if memory.days is None else since - memory.days}
            for component, *numbers, context in trial.database.fetch(_FROM_DAY, values):
                if component < len(memory.slots):  # a later version may have added one
                    point: list[Any] = [component, *numbers, from_json(context) if memory.inputs else None]
                    points.append(memory.point(*point))
        return cls._of(version, memory.needed(points, since), since)

    @classmethod
    def _of(cls, version: StudyVersion, log: Floats, since: int) -> Self:
        return cls(version, log.astype(_number_type(version)).tobytes(), since)

    @property
    def log(self) -> Floats:
        """The rows end to end, as `Component.recall` takes them."""
        return np.frombuffer(self.packed, _number_type(self.version)).astype(float)

    def adding(self, point: list[float], day: int) -> Recent:
        """With a new point of that day. Every few days, what has grown too old to matter is dropped."""
        version, since = self.version, day - SPARE_DAYS
        added = Recent(version, self.packed + array(_number_type(version), point).tobytes(), self.since)
        if since < self.since + PRUNING_DAYS:
            return added
        return self._of(version, version.memory.needed(added.log, since), since)

    def replacing(self, point: list[float], day: int) -> Recent:
        """Like `adding`, where the log may have the point already. Its outcome stays."""
        log, same = self._find(*point[:ACTION])
        point[OUTCOME] = log[same, OUTCOME][0] if same.any() else point[OUTCOME]
        return self._of(self.version, log[~same], self.since).adding(point, day)

    def with_outcome(self, component: int, day: int, slot: int, value: float | None) -> Recent:
        log, same = self._find(component, day, slot)
        log[same, OUTCOME] = np.nan if value is None else value
        return self._of(self.version, log, self.since)

    def _find(self, *place: float) -> tuple[Floats, Any]:
        """The log, and whether each row has this component, day and slot."""
        log = self.version.memory.as_log(self.log)
        return log, (log[:, :ACTION] == place).all(axis=1)


def _number_type(version: StudyVersion) -> str:
    """Of a log of sends alone only whole numbers are used, and single precision holds those in half the room."""
    return "f" if version.remembers_only_sends else "d"
