"""All that a request needs to know of a participant, in one read."""

import hashlib
from datetime import date
from typing import NamedTuple

from sqlalchemy import bindparam, select, true

from service.storage.schema import participants, posteriors, retired_tokens, trials
from service.storage.statements import one_of
from service.trial.calendar import local_time
from service.trial.refusals import Gone, NotFound
from service.trial.trial import Trial


class Participant(NamedTuple):
    """Columns of `participants`, then the trial's study version, then the participant's latest posterior if any."""

    key: int
    id: str
    token_hash: bytes
    timezone: str
    start_date: date
    end_date: date | None
    withdrawal_date: date | None
    pauses: str
    uncounted: str
    arm: str | None
    enrolled_at: float
    revision: int
    start_revision: int
    decided_date: date | None
    decided_slots: bytes | None
    recent: bytes
    recent_since: int
    recent_version: int | None
    posterior_version: int
    study_version: int
    posterior_study_version: int | None
    posterior_last_day: int
    posterior_numbers: bytes

    def today(self, trial: Trial) -> date:
        return local_time(self.timezone, trial.clock()).date()


LATEST_POSTERIOR = (posteriors.c.participant == participants.c.key) & (
    posteriors.c.version == participants.c.posterior_version
)
_SINCE_START = posteriors.c.covered_revision >= participants.c.start_revision
_EVERYONE = (
    select(
        *participants.c[Participant._fields[:-4]],
        trials.c.study_version,
        *posteriors.c["study_version", "last_day", "numbers"],
    )
    .select_from(participants.join(trials, true()).outerjoin(posteriors, LATEST_POSTERIOR & _SINCE_START))
    .where(trials.c.key == 1)
)
_BY_ID = _EVERYONE.where(participants.c.id == bindparam("id"))
_BY_IDS = _EVERYONE.where(one_of(participants.c.id, "ids"))
_BY_TOKEN = select(participants.c.id).where(participants.c.token_hash == bindparam("token_hash"))
_ERASED = select(retired_tokens.c.token_hash).where(
    retired_tokens.c.token_hash == bindparam("token_hash"), retired_tokens.c.owner.is_(None)
)


def find_participant(trial: Trial, id: str) -> Participant | None:
    rows = trial.database.fetch(_BY_ID, {"id": id})
    return Participant._make(rows[0]) if rows else None


def find_participants(trial: Trial, ids: list[str]) -> dict[str, Participant]:
    """Those who are enrolled, by id."""
    return {found.id: found for found in map(Participant._make, trial.database.fetch(_BY_IDS, {"ids": ids}))}


def get_participant(trial: Trial, id: str) -> Participant:
    if (participant := find_participant(trial, id)) is None:
        raise not_enrolled(id)
    return participant


def not_enrolled(id: str) -> NotFound:
    return NotFound(f"participant {id} is not enrolled")


def hash_token(token: str) -> bytes:
    """Only this is stored. Tokens are too random to need a slow hash."""
    return hashlib.sha256(token.encode()).digest()


def token_owner(trial: Trial, token: str) -> str | None:
    """The id of the participant whose token this is. Raises `Gone` if they have been erased."""
    values = {"token_hash": hash_token(token)}
    if rows := trial.database.fetch(_BY_TOKEN, values):
        return str(rows[0][0])
    if trial.database.fetch(_ERASED, values):
        raise Gone("this participant has been erased; stop for good, and delete all that is stored for the trial")
    return None
