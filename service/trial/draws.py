"""The randomization. A draw is keyed by its decision point: a phone cannot foresee it, and an auditor can redo it."""

from datetime import date
from functools import lru_cache
from hmac import HMAC


def uniform_draw(
    secret: bytes, participant: str, when: date | str, slot: int, fallback: bool = False, component: int = 0
) -> float:
    """A number in [0, 1). The action is 1 if it is below the probability.

    It is the top 53 bits of HMAC-SHA256 over `LABEL/participant/YYYY-MM-DD/slot`. The label is `decision`, or
    `fallback` for the schedule that a phone fetches ahead, which thus tells nothing about live draws. Each component
    after the first adds its number: `/1`, `/2` and so on.
    """
    message = f"{'fallback' if fallback else 'decision'}/{participant}/{when}/{slot}"
    return keyed_draw(secret, f"{message}/{component}" if component else message)


def keyed_draw(secret: bytes, message: str) -> float:
    digest = _keyed(secret).copy()
    digest.update(message.encode())
    return (int.from_bytes(digest.digest()[:8]) >> 11) / (1 << 53)


@lru_cache(maxsize=4)
def _keyed(secret: bytes) -> HMAC:
    return HMAC(secret, digestmod="sha256")
