"""Who may do what, and how often."""

import hmac
import threading
import time
from dataclasses import dataclass

from flask import current_app

from service.trial.trial import Trial

REMEMBERED = 10_000


class RateLimit:
    """Lets each participant make `per_minute` requests at once, and as many a minute from then on.

    Each worker counts for itself. That is exact enough to stop a runaway phone, and costs the database nothing.
    """

    def __init__(self, per_minute: int) -> None:
        self._cost = 60 / per_minute
        self._paid_off: dict[str, float] = {}  # when each participant's allowance will be whole again
        self._sweep_at = REMEMBERED
        self._lock = threading.Lock()

    def wait(self, participant: str) -> float:
        """Count a request and return 0, or return the seconds until one would be allowed."""
        with self._lock:
            now = time.monotonic()
            paid_off = max(self._paid_off.get(participant, now), now) + self._cost
            if (early := paid_off - now - 60) > 1e-6:
                return early
            self._paid_off[participant] = paid_off
            if len(self._paid_off) > self._sweep_at:
                self._paid_off = {id: when for id, when in self._paid_off.items() if when > now}
                self._sweep_at = 2 * len(self._paid_off) + REMEMBERED
            return 0.0


@dataclass(frozen=True)
class Service:
    """What an app serves, and to whom."""

    trial: Trial
    admin_token: str
    rate_limit: RateLimit

    def is_admin(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(errors="replace"), self.admin_token.encode())


def current_trial() -> Trial:
    return current_service().trial


def is_admin_token(token: str) -> bool:
    return current_service().is_admin(token)


def current_service() -> Service:
    service: Service = current_app.extensions["stepcue"]
    return service
