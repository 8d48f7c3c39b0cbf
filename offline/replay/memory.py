"""Refusing at once a replay that could only end in running out of memory."""

import numpy as np

from stepcue.errors import StepcueError


def require_memory(size: int, purpose: str) -> None:
    """Ask the system for so many bytes, and give them back untouched, which costs nothing."""
    try:
        np.empty(size, np.uint8)
    except MemoryError:
        raise StepcueError(
            f"{purpose} needs about {size / 1e9:,.1f} GB of memory, which is more than there is; "
            "use fewer users, participants or days"
        ) from None
