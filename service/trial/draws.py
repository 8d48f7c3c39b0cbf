"""The randomization. A draw is keyed by its decision point: a phone cannot foresee it, and an auditor can redo it."""

from datetime import date
from functools import lru_cache
from hmac import HMAC


def uniform_draw(secret: bytes, participant: str, when: date, slot: int, fallback: bool = False) -> float:
    """A number in [0, 1). The action is 1 if it is below the probability.

    It is the top 53 bits of HMAC-SHA256 over `LABEL/participant/YYYY-MM-DD/slot`. The label is `decision`, or
    `fallback` for the schedule that a phone fetches ahead, which thus tells nothing about live draws.
    """
    message = f"{'fallback' if fallback else 'decision'}/{participant}/{when}/{slot}"
    digest = _keyed(secret).copy()
    digest.update(message.encode())
    return (int.from_bytes(digest.digest()[:8]) >> 11) / (1 << 53)


@lru_cache(maxsize=4)
def _keyed(secret: bytes) -> HMAC:
    return HMAC(secret, digestmod="sha256")
