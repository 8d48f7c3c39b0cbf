"""How Stepcue compiles with Numba, and where it keeps the machine code."""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast, overload

import llvmlite.binding
import numba
import platformdirs
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

# Full fastmath would assume that there are no NaNs, and NaN is how a missing value is written.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
# Loops over a model's terms are too short to gain from unrolling, which would cost the replay a tenth of its speed.
llvmlite.binding.set_option("", "-unroll-runtime=false")


class _Cache(FunctionCache):  # type: ignore[misc]
    """Compiles again when a file is empty or cut short, as a full disk or a power cut leaves it."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except EOFError, pickle.UnpicklingError:
            self.flush()
            return None


@cache
def _cache_folder(package: Path) -> str:
    """Numba notices an edit only to a function's own file, so the folder is named for all that it may draw on."""
    files = [path for home in (Path(__file__).parent, package) for path in sorted(home.glob("*.py"))]
    source = b"".join(path.read_bytes() for path in files)
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("stepcue")
    return str(Path(root, hashlib.sha256(source).hexdigest()[:16]))


@overload
def compiled[Function: Callable[..., Any]](function: Function, /) -> Function: ...
@overload
def compiled[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]: ...
def compiled[Function: Callable[..., Any]](function: Function | None = None, /, **options: Any) -> Any:
    """Compile on first call and keep the result on disk. It releases the GIL, so threads can share out the work.

    It may call compiled functions of its own package and of `policy`. Keywords replace those of `OPTIONS`.
    """
    if function is None:
        return lambda function: compiled(function, **options)
    dispatcher = numba.njit(**OPTIONS | options)(function)
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_folder(Path(function.__code__.co_filename).parent)
    with suppress(RuntimeError):  # with nowhere to write, each process compiles for itself
        dispatcher._cache = _Cache(function)
    numba.config.CACHE_DIR = usual
    return dispatcher


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile into each caller. The function must not allocate arrays, which spares it all reference counting.

    Called from Python, it runs as plain Python.
    """
    return cast(Function, register_jitable(**OPTIONS, forceinline=True, _nrt=False)(function))
