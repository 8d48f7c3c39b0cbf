"""The part of a participant's log that their next decisions can use: for history, dosage, a budget and a cap.

Their row carries a copy, so that a decision need not search the log. The copy serves decisions from one day on, under
one study version. For anything else it is read afresh.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from pydantic_core import from_json
from sqlalchemy import bindparam, select

from policy.algorithm import Floats
from policy.history import ACTION, OUTCOME, PROBABILITY
from service.storage.schema import decisions
from service.trial.log import LATEST_OUTCOME, STANDS
from service.trial.participants import Participant
from service.trial.trial import StudyVersion, Trial

SPARE_DAYS = 2  # so that a request for yesterday, after one for tomorrow, needs no search of the log
_FROM_DAY = select(
    *decisions.c["component", "day", "slot", "action", "probability"], LATEST_OUTCOME, decisions.c.context
).where(decisions.c.participant == bindparam("participant"), decisions.c.day >= bindparam("day"), STANDS)


class Recent(NamedTuple):
    """`log` is laid out as in `policy.history`, and has all that a decision on day `since` or later can use."""

    version: StudyVersion
    log: Floats
    since: int

    @classmethod
    def stored(cls, version: StudyVersion, participant: Participant) -> Self | None:
        """The copy in the participant's row, if it is for this version."""
        if participant.recent_version != version.number:
            return None
        if not version.remembers_only_sends:
            return cls(
                version, version.memory.as_log(np.frombuffer(participant.recent).copy()), participant.recent_since
            )
        sends = np.frombuffer(participant.recent, np.float32).reshape(-1, PROBABILITY)
        log = np.zeros((len(sends), version.memory.width))
        log[:, :PROBABILITY] = sends
        return cls(version, log, participant.recent_since)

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
        return cls(version, memory.needed(points, since), since)

    def adding(self, point: list[float], day: int) -> "Recent":
        """With a new point of that day. Once a day, what has grown too old to matter is dropped."""
        idle = self.version.remembers_only_sends and not point[ACTION]
        log = self.log if idle else np.concatenate((self.log, (point,)))
        if (since := day - SPARE_DAYS) <= self.since:
            return Recent(self.version, log, self.since)
        return Recent(self.version, self.version.memory.needed(log, since), since)

    def replacing(self, point: list[float], day: int) -> "Recent":
        """Like `adding`, where the log may have the point already. Its outcome stays."""
        same = self._is_at(*point[:3])
        point[OUTCOME] = self.log[same, OUTCOME][0] if same.any() else point[OUTCOME]
        return self._replace(log=self.log[~same]).adding(point, day)

    def set_outcome(self, component: int, day: int, slot: int, value: float | None) -> None:
        self.log[self._is_at(component, day, slot), OUTCOME] = np.nan if value is None else value

    def packed(self) -> bytes:
        """The row is written again at every decision, so a log of sends alone is kept to the columns that name them."""
        if self.version.remembers_only_sends:
            return self.log[:, :PROBABILITY].astype(np.float32).tobytes()
        return self.log.tobytes()

    def _is_at(self, *place: float) -> Any:
        return (self.log[:, :3] == place).all(axis=1)
