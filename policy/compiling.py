"""How Stepcue compiles with Numba, and where it keeps the machine code."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would assume that there are no NaNs, and NaN is how a missing value is written.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}

# Numba notices an edit only to a function's own file. These are inlined elsewhere, so they name the cache's folder.
_INLINED = ("compiling.py", "lanes.py", "normal.py", "algorithm.py", "features.py", "population.py")
_SOURCE = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.iterdir()) if path.name in _INLINED)
_CACHE = Path(
    os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("stepcue"),
    hashlib.sha256(_SOURCE).hexdigest()[:16],
)


@overload
def compiled(function: Function, /) -> Function: ...
@overload
def compiled(**options: Any) -> Callable[[Function], Function]: ...
def compiled(function: Function | None = None, /, **options: Any) -> Any:
    """Compile on first call and keep the result on disk. It releases the GIL, so threads can share out the work.

    Use it bare, or with options that replace those of `OPTIONS`.
    """
    if function is None:
        return lambda function: compiled(function, **options)
    dispatcher = numba.njit(**OPTIONS | options)(function)
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_CACHE)
    with suppress(RuntimeError):  # with nowhere to write, each process compiles for itself
        dispatcher.enable_caching()
    numba.config.CACHE_DIR = usual
    return dispatcher


def inlined(function: Function) -> Function:
    """Compile into each caller. The function must not allocate arrays, which spares it all reference counting."""
    return cast(Function, numba.njit(**OPTIONS, forceinline=True, _nrt=False, no_cfunc_wrapper=True)(function))
