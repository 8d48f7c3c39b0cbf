"""Reading users' text, and writing files whole or not at all."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer

from stepcue.errors import StepcueError

ADMIN_TOKEN_FILE = "admin-token"
SQLITE_HEADER = b"SQLite format 3\0"


def read_text(path: str | Path) -> str:
    """Decode a file saved as UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark."""
    return str(_decoded(path))


def read_utf8(path: str | Path) -> bytes:
    """The text that `read_text` gives, as UTF-8."""
    match = _decoded(path)
    return bytes(match.raw) if match.encoding == "utf_8" and not match.bom else str(match).encode()


def _decoded(path: str | Path) -> charset_normalizer.CharsetMatch:
    # Judging a single byte for plausibility leaves the choice to whether the whole file decodes, UTF-8 first.
    match = charset_normalizer.from_path(
        path, steps=1, chunk_size=1, threshold=2, cp_isolation=["utf_8", "utf_16", "cp1252"], preemptive_behaviour=False
    ).best()
    if match is None:
        raise StepcueError(f"{path} is not text; expected UTF-8, UTF-16 or Windows-1252")
    return match


@contextmanager
def replacing(path: str | Path, private: bool = True, database: bool = False) -> Iterator[Path]:
    """Yield an empty temporary file that takes the place of `path` only if the block succeeds.

    Only its owner can read it, unless it holds nothing about participants and so need not be `private`.
    """
    check_replaceable(path := Path(path), database)
    partial = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    partial.touch(mode=0o600 if private else 0o666, exist_ok=False)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_replaceable(path: Path, database: bool = False) -> None:
    """Refuse a path that cannot be written, or that is one of a service's files.

    Those are known by what is on disk, so it does not matter which service the settings name. A backup, which is a
    database that nobody serves, may give way only to another `database`.
    """
    target = path.resolve()
    owner = re.fullmatch(r"(.+)-(wal|shm|journal|\w+\.lock)", target.name)
    if not path.parent.is_dir():
        reason = f"there is no folder {path.parent}"
    elif not os.access(path.parent, os.W_OK):
        reason = f"you may not write in the folder {path.parent}"
    elif path.exists() and not path.is_file():
        reason = "it is not an ordinary file"
    elif ADMIN_TOKEN_FILE in (path.name, target.name):
        reason = "the service keeps its admin token under that name"
    elif owner and target.with_name(owner[1]).is_file():
        reason = f"it belongs to the database {owner[1]}"
    # This comes before any look inside, since closing a file drops the locks that SQLite holds on it in this process.
    elif target.exists() and any(Path(f"{target}-{part}").exists() for part in ("wal", "write.lock")):
        reason = "it is a database in use"
    elif not database and _is_database(target):
        reason = "it is a database"
    else:
        return
    raise StepcueError(f"cannot write {path}: {reason}; choose another name")


def same_file(one: Path, other: Path) -> bool:
    """Whether two paths lead to one file, which need not exist yet."""
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def _is_database(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open("rb") as file:
        return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER
