"""Spreads a sweep over this machine's cores or a Dask cluster, and remembers finished sweeps until the run ends."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version

import joblib
import numpy as np
import platformdirs

from offline.tuning.parameters import Parameters
from offline.tuning.training import Training
from policy.algorithm import Floats
from stepcue.errors import StepcueError

Scorer = Callable[[Training, Sequence[Parameters]], Floats]
TASKS_PER_CORE = 4
CONNECT_SECONDS = 10


@contextmanager
def workers(job: str, scheduler: str | None) -> Iterator[Scorer]:
    """Yield a scorer for the run that `job` names. If the run is cut short, the same job resumes it."""
    folder = platformdirs.user_cache_path("stepcue") / "unfinished" / f"{version('stepcue')}-{job}"
    with ExitStack() as stack:
        stack.enter_context(_cluster(scheduler) if scheduler else joblib.parallel_config("threading"))
        parallel = stack.enter_context(joblib.Parallel(n_jobs=-1, batch_size=1, max_nbytes=None))
        score = _score
        with suppress(OSError):  # with nowhere to write, a run simply cannot resume
            score = joblib.Memory(folder, verbose=0).cache(_score, ignore=["parallel", "training"])
        yield lambda training, candidates: score(parallel, training, training.digest, candidates)
    shutil.rmtree(folder, ignore_errors=True)


def _score(parallel: joblib.Parallel, training: Training, digest: str, candidates: Sequence[Parameters]) -> Floats:
    size = -(-len(candidates) // (TASKS_PER_CORE * joblib.effective_n_jobs(-1)))
    batches = [candidates[first : first + size] for first in range(0, len(candidates), size)]
    scores: Floats = np.concatenate(parallel(joblib.delayed(Training.score)(training, batch) for batch in batches))
    return scores.round(12)  # processors differ in the last digits, which must not break a tie


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    try:
        from distributed import Client
    except ImportError:
        raise StepcueError("a scheduler needs Dask: install Stepcue with its `cluster` extra") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise StepcueError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        client.wait_for_workers(1)  # on a cluster they may still be in the queue
        with joblib.parallel_config("dask"):
            yield
