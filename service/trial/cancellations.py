"""Taking back a send that was decided and has not been shown, and giving it back when the reason for that has gone.

Its action stays as it was randomized. A row of `deliveries` says that it was cancelled, or is no longer.
"""

from datetime import date
from typing import Any

from sqlalchemy import Connection, Row, select

from service.storage.schema import decisions, deliveries
from service.storage.statements import Entry
from service.trial.calendar import Calendar, local_time
from service.trial.log import AT_POINT, CANCELLED, LATEST_DELIVERY, LATEST_OUTCOME, STANDS
from service.trial.participants import Participant
from service.trial.trial import Trial

_CANCELLATION = Entry(deliveries, {}, guarded=True)
# An outcome, or the phone's own word on the delivery, shows that a send's time has passed.
_PENDING_SENDS = select(*decisions.c["participant", "date", "component", "slot"], CANCELLED).where(
    decisions.c.action > 0,
    ~decisions.c.fallback,
    STANDS,
    CANCELLED | (LATEST_DELIVERY.is_(None) & LATEST_OUTCOME.is_(None)),
)
_PENDING_SEND = _PENDING_SENDS.where(*AT_POINT)


def follow_calendar(trial: Trial, connection: Connection, participant: Row[Any]) -> int:
    """Bring the sends of dates after today into line with a locked row's calendar. Returns the revisions used.

    The service does not know the hours of the slots, so it cannot tell here which of today's sends are still to come.
    """
    calendar, today = Calendar.of(participant), local_time(participant.timezone, trial.clock()).date()
    ahead = _PENDING_SENDS.where(decisions.c.participant == participant.key, decisions.c.date > today)
    changed = [send for send in connection.execute(ahead).all() if bool(calendar.refusal(send.date)) != send[-1]]
    for revision, (*point, cancelled) in enumerate(changed, start=participant.revision + 1):
        connection.execute(deliveries.insert(), _row(trial, point, not cancelled) | {"revision": revision})
    return len(changed)


def follow_reply(trial: Trial, participant: Participant, when: date, component: int, slot: int, withheld: bool) -> bool:
    """Log that a stored send, asked for again, is being withheld or given after all. False if the read was stale."""
    # A repeat after its time changes nothing, except that a phone a day behind may still show what it is given.
    if not trial.rehearsal and (participant.today(trial) - when).days > (0 if withheld else 1):
        return True
    point = {"participant": participant.key, "date": when, "component": component, "slot": slot}
    found = trial.database.fetch(_PENDING_SEND, point)
    if not found or found[0][-1] == withheld:
        return True
    row = _row(trial, found[0][:-1], withheld) | {"seen_revision": participant.revision}
    return trial.database.append(_CANCELLATION, [row])[0]


def _row(trial: Trial, point: Any, cancelled: bool) -> dict[str, Any]:
    return {
        **dict(zip(("participant", "date", "component", "slot"), point, strict=True)),
        "delivered": False if cancelled else None,
        "cancelled": cancelled,
        "created_at": trial.clock(),
    }
