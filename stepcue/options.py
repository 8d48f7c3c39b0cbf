"""Kinds of argument that both sets of commands take.

Every file that a command names is an `EXISTING_FILE` or a `NEW_FILE`. Then, before any work starts, an output is
refused if it would replace one of the command's inputs, another of its outputs, or a service's files.
"""

from pathlib import Path
from typing import Any, ClassVar

import click

from stepcue.errors import StepcueError
from stepcue.files import check_replaceable, same_file


class NamedFile(click.Path):
    """A file that is compared with those that the command has named so far."""

    is_output: ClassVar[bool] = False

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(value)
        named = ctx.meta.setdefault(__name__, []) if ctx else []
        for other, other_param, other_is_output in named:
            if other_param is not param and (self.is_output or other_is_output) and same_file(path, other):
                uses = "is named for two outputs" if self.is_output and other_is_output else "is also an input"
                raise StepcueError(f"cannot write {path if self.is_output else other}: it {uses}; choose another name")
        named.append((path, param, self.is_output))
        return super().convert(value, param, ctx)


class NewFile(NamedFile):
    """A file to write."""

    is_output = True
    is_database: ClassVar[bool] = False

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        check_replaceable(Path(value), self.is_database)
        return super().convert(value, param, ctx)


EXISTING_FILE = NamedFile(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = NewFile(dir_okay=False, writable=True, path_type=Path)


def comma_separated(
    ctx: click.Context, param: click.Parameter, value: str | tuple[str, ...] | None
) -> list[str] | None:
    """A callback for lists of ids or names: `a,b`, or the option given several times."""
    text = ",".join(value) if isinstance(value, tuple) else value
    return [item.strip() for item in text.split(",") if item.strip()] if text else None
