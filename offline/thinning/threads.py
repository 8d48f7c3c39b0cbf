"""Sharing out blocks of work so that the result is the same on any number of threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, cast

import numba
from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)  # finding them takes milliseconds


def single_threaded_blas() -> AbstractContextManager[Any]:
    """A matrix product shared among threads rounds differently with their number, and is slower on small tiles."""
    return cast(AbstractContextManager[Any], _libraries().limit(limits=1, user_api="blas"))


def in_threads[Item, Value](function: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
    """Like `map`, on as many threads as NUMBA_NUM_THREADS says: by default, one for each core."""
    if len(items) == 1:
        yield function(items[0])
        return
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
        yield from pool.map(function, items)
