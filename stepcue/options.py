"""Kinds of argument that both sets of commands take."""

from pathlib import Path
from typing import Any

import click


class NewFile(click.Path):
    """A file to write. Its folder is checked now, not after the work is done."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not Path(value).parent.is_dir():
            self.fail(f"there is no folder {Path(value).parent}", param, ctx)
        return super().convert(value, param, ctx)


EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = NewFile(dir_okay=False, writable=True, path_type=Path)


def comma_separated(
    ctx: click.Context, param: click.Parameter, value: str | tuple[str, ...] | None
) -> list[str] | None:
    """A callback for lists of ids or names: `a,b`, or the option given several times."""
    text = ",".join(value) if isinstance(value, tuple) else value
    return [item.strip() for item in text.split(",") if item.strip()] if text else None
