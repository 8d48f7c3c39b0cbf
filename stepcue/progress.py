"""Progress on stderr, for work that turns out to take a while."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

BAR_AFTER_SECONDS = 0.2  # soon, or a run of short steps would add up to a long silence
LINE_AFTER_SECONDS = 1.0
_bars: ContextVar[Progress | None] = ContextVar("bars", default=None)


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar by a number of steps; without `total` the bar only pulses.

    Nothing is drawn for quick work. Bars nest. Where stderr is not a terminal, slow work leaves one line.
    """
    with _display(description) as bars:
        task = bars.add_task(description, total=total)
        try:
            yield lambda steps: bars.advance(task, steps)
        finally:
            bars.remove_task(task)


@contextmanager
def _display(description: str) -> Iterator[Progress]:
    if (outer := _bars.get()) is not None:
        yield outer
        return
    console = Console(stderr=True)
    columns = (SpinnerColumn(), *Progress.get_default_columns(), TimeElapsedColumn())
    bars = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    if console.is_terminal:
        timer = threading.Timer(BAR_AFTER_SECONDS, bars.start)
    else:
        timer = threading.Timer(LINE_AFTER_SECONDS, console.out, [f"{description}…"])
    token = _bars.set(bars)
    timer.start()
    try:
        yield bars
    finally:
        timer.cancel()
        timer.join()
        _bars.reset(token)
        if bars.live.is_started:
            bars.stop()
