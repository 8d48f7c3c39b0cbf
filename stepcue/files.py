"""Reading users' text, and writing files whole or not at all."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer

from stepcue.errors import StepcueError


def read_text(path: str | Path) -> str:
    """Decode a file saved as UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark."""
    # Judging a single byte for plausibility leaves the choice to whether the whole file decodes, UTF-8 first.
    match = charset_normalizer.from_path(
        path, steps=1, chunk_size=1, threshold=2, cp_isolation=["utf_8", "utf_16", "cp1252"], preemptive_behaviour=False
    ).best()
    if match is None:
        raise StepcueError(f"{path} is not text; expected UTF-8, UTF-16 or Windows-1252")
    return str(match)


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` only if the block succeeds."""
    path = Path(path)
    if not path.parent.is_dir():
        raise StepcueError(f"cannot write {path}: there is no folder {path.parent}")
    partial = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
