"""The `stepcue` command. It imports a subcommand only when that one is called, so that `--help` is instant."""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

import offline.commands
import service.commands
from stepcue.errors import StepcueError

SECTIONS = service.commands.SECTIONS | offline.commands.SECTIONS
MODULES = {
    name: f"{package.__name__}.{name.replace('-', '_')}"
    for package in (service.commands, offline.commands)
    for section in package.SECTIONS.values()
    for name in section
}


class Commands(click.Group):
    """Finds subcommands in `SECTIONS`, and shows a user's mistake as a message rather than a traceback."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # Windows would give a pipe or a file Windows-1252, which has no minus sign and few of participants' letters.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        try:
            return import_module(MODULES[cmd_name]).command if cmd_name in MODULES else None
        except ModuleNotFoundError as error:
            if error.name in ("fcntl", "grp", "pwd"):
                raise click.ClickException(f"{cmd_name} needs Linux or macOS; on Windows use WSL or Docker") from None
            raise

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(list(section.items()))

    def invoke(self, ctx: click.Context) -> Any:
        # Imports and batches of rows make many objects and few cycles. At the default of 700 the collector takes a
        # third of a large update's time.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)  # taking Numba and SQLAlchemy apart at exit would take a third of a small command
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has gone
        except (StepcueError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException(f"there is not enough memory for this. {error}".strip()) from error


@click.group(cls=Commands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.version_option(package_name="stepcue")
def main() -> None:
    """Decide when to send a suggestion in a mobile-health trial, learn every night, and analyse the result."""
