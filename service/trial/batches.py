"""Going through all participants on several cores, in bounded memory, and past any whose rows are damaged."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from sqlalchemy import exc

from service.storage.database import DatabaseUnavailable
from service.trial.trial import StudyVersion
lazy from service.trial.learners import learners

BATCH_BYTES, BATCH_PARTICIPANTS = 48_000_000, 2_000
THREADS = min(os.cpu_count() or 1, 3)  # more would only wait for the interpreter


class Damaged(Exception):
    """A stored value is one that the service would not have written. The message must not quote it."""


class Failure(NamedTuple):
    key: int
    cause: str  # it holds none of the participant's data


def rows_in_a_batch(version: StudyVersion, posteriors: bool = True) -> int:
    """How many rows of the log fit in `BATCH_BYTES`, with their contexts and any share of the posteriors."""
    study = version.study
    rows_a_day = 2 * sum(keys.slots_per_day for keys in study.components.values()) + 1
    state_bytes = learners(version).untaught.nbytes if posteriors else 0
    row_bytes = 400 + 60 * (len(study.inputs) + len(study.history)) + 6 * state_bytes / rows_a_day
    return int(BATCH_BYTES / row_bytes) + 1


def batches(sizes: Iterable[tuple[int, int]], limit: int) -> Iterator[list[int]]:
    """From participants' keys and how many rows each may have, groups of up to `limit` rows. A larger one is alone."""
    keys: list[int] = []
    rows = 0
    for key, size in sizes:
        if keys and (rows + size > limit or len(keys) == BATCH_PARTICIPANTS):
            yield keys
            keys, rows = [], 0
        keys.append(key)
        rows += size
    if keys:
        yield keys


def in_threads[Batch, Result](
    work: Callable[[Batch], Result], parts: Iterable[Batch]
) -> Iterator[tuple[Batch, Result]]:
    """Each part with its result, in order. Only a few are worked on, or wait to be taken, at a time."""
    if len(parts := list(parts)) == 1:  # a small trial needs no further threads or connections
        yield parts[0], work(parts[0])
        return
    running: deque[tuple[Batch, Future[Result]]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for part in parts:
            running.append((part, pool.submit(work, part)))
            if len(running) > THREADS:
                yield running[0][0], running.popleft()[1].result()
        while running:
            yield running[0][0], running.popleft()[1].result()


def isolating_damage[Result](work: Callable[[list[int]], Result], keys: list[int]) -> list[Result | Failure]:
    """Do work that writes nothing. If it fails, halve the batch until those who cause that stand alone."""
    try:
        return [work(keys)]
    except DatabaseUnavailable, MemoryError, exc.ProgrammingError:  # these would befall everyone alike
        raise
    except Exception as error:
        if len(keys) == 1:
            cause = str(error) if isinstance(error, Damaged) else f"a damaged row ({type(error).__name__})"
            return [Failure(keys[0], cause)]
    return isolating_damage(work, keys[: len(keys) // 2]) + isolating_damage(work, keys[len(keys) // 2 :])
