"""Dosage, from the short list of recent suggestions that a participant's row carries."""

from array import array
from typing import Any, NamedTuple, Self

from sqlalchemy import bindparam, select

from service.storage.schema import decisions
from service.trial.participants import Participant
from service.trial.trial import StudyVersion, Trial

SPARE_DAYS = 3  # kept beyond the window, so that a request for yesterday needs no search of the log
_FROM_DAY = (
    select(*decisions.c["day", "slot", "action"])
    .where(decisions.c.participant == bindparam("participant"), decisions.c.day >= bindparam("day"))
    .order_by(decisions.c.fallback)
)


class Sends(NamedTuple):
    """The grid times of every suggestion sent from `since` on, as far as they bear on the decision point at `time`."""

    times: list[int]
    since: int
    time: int
    window: int | None

    @classmethod
    def around(cls, trial: Trial, version: StudyVersion, participant: Participant, time: int) -> Self:
        study = version.study
        window = study.policy.dosage.window if study.policy.dosage else None
        first = max(time - (window or 0), 0)
        if participant.recent_version == version.number and first >= participant.recent_since:
            since = max(participant.recent_since, first - SPARE_DAYS * study.slots_per_day)
            return cls([sent for sent in array("q", participant.recent) if sent >= since], since, time, window)
        rows = trial.database.fetch(_FROM_DAY, {"participant": participant.key, "day": first // study.slots_per_day})
        actions = {version.time(day, slot): action for day, slot, action in rows}  # a fallback report comes last
        return cls([sent for sent, action in actions.items() if action and sent >= first], first, time, window)

    @property
    def dosage(self) -> int | None:
        """The suggestions in the window before this point, or None if the study has no dosage rule."""
        if self.window is None:
            return None
        first, time = self.time - self.window, self.time
        return len([sent for sent in self.times if first <= sent < time])

    def after(self, action: int) -> dict[str, Any]:
        """The participant's columns once this point has had its action."""
        times = [sent for sent in self.times if sent != self.time] + [self.time] * action
        return {"new_recent": array("q", times).tobytes(), "new_recent_since": self.since}
