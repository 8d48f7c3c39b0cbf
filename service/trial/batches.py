"""Going through all participants in bounded memory, and past any whose rows are damaged."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from service.storage.database import DatabaseUnavailable

BATCH_ROWS, BATCH_PARTICIPANTS = 50_000, 2_000
Result = TypeVar("Result")


class Damaged(Exception):
    """A stored value is one that the service would not have written. The message must not quote it."""


class Failure(NamedTuple):
    key: int
    cause: str  # it holds none of the participant's data


def batches(sizes: Iterable[tuple[int, int]]) -> Iterator[list[int]]:
    """From participants' keys and how many rows each may have, groups of keys whose rows fit in memory together."""
    keys: list[int] = []
    rows = 0
    for key, size in sizes:
        keys.append(key)
        rows += size
        if rows >= BATCH_ROWS or len(keys) == BATCH_PARTICIPANTS:
            yield keys
            keys, rows = [], 0
    if keys:
        yield keys


def isolating_damage(work: Callable[[list[int]], list[Result]], keys: list[int]) -> list[Result | Failure]:
    """Do work that writes nothing. If it fails, halve the batch until those who cause that stand alone."""
    try:
        return list(work(keys))
    except (DatabaseUnavailable, MemoryError):
        raise
    except Exception as error:
        if len(keys) == 1:
            return [
                Failure(
                    keys[0], str(error) if isinstance(error, Damaged) else f"a damaged row ({type(error).__name__})"
                )
            ]
    return isolating_damage(work, keys[: len(keys) // 2]) + isolating_damage(work, keys[len(keys) // 2 :])
