"""How a command hands over its result: printed, as JSON, as a page, and as files for a paper."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from offline.results import Result
from offline.results.provenance import Call
from stepcue.options import NEW_FILE, NamedFile
from stepcue.output import echo_json

_FOLDER = "stepcue.save"


def report_option[Command: Callable[..., Any]](command: Command) -> Command:
    """Add `--report`, which the command passes on to `present`, and `--save`, which `present` finds by itself."""
    save = click.option(
        "--save",
        type=NamedFile(file_okay=False, writable=True, path_type=Path),
        metavar="FOLDER",
        expose_value=False,
        callback=_remember_folder,
        help="Write every table as CSV, every plot as SVG and PDF, and a paragraph of methods.",
    )
    report = click.option("--report", type=NEW_FILE, metavar="OUT.html", help="Write a self-contained page.")
    return report(save(command))


def _remember_folder(ctx: click.Context, param: click.Parameter, folder: Path | None) -> None:
    if folder and not folder.parent.is_dir():
        raise click.BadParameter(f"there is no folder {folder.parent}")
    ctx.meta[_FOLDER] = folder


def present(result: Result, as_json: bool, report: Path | None = None) -> None:
    context = click.get_current_context()
    arguments, inner = _arguments(context), result.call or Call("", {})
    arguments["study"] = arguments.get("study") or inner.arguments.get("study")
    vars(result)["call"] = Call(f"stepcue {context.info_name}", arguments, inner.notes)  # a result may be frozen
    if report:
        result.report(report)
    if folder := context.meta.get(_FOLDER):
        result.save(folder)
    if as_json:
        echo_json(result.document())
    else:
        click.echo(str(result))


def _arguments(context: click.Context) -> dict[str, Any]:
    """The command's arguments under the names that are typed, less those that only say how to show the result."""
    arguments = {}
    for parameter in context.command.params:
        if parameter.name in context.params and parameter.name not in ("as_json", "report"):
            # A secret, such as a server's token, has no place in a report.
            value: Any = "(withheld)" if "token" in parameter.name else context.params[parameter.name]
            written = isinstance(parameter.type, click.Path) and not parameter.type.exists
            arguments[parameter.opts[0].lstrip("-")] = value.name if written and value else value
    return arguments
