"""`stepcue status`"""

from pathlib import Path
from typing import Any

import click
from sqlalchemy import Connection

from policy import Study
from service.commands.options import stored_study_option
from service.monitoring.checks import CHECKS
from service.monitoring.health import Finding, Health
from service.monitoring.tallies import WEEK, read_period
from service.monitoring.words import time_ago
from service.trial.trial import open_trial
from stepcue.errors import StepcueError
from stepcue.options import NEW_FILE
from stepcue.output import counted, echo_json, json_option
lazy from service.monitoring.exports import export_changes, export_participants
lazy from service.monitoring.report import read_report, write_report
lazy from stepcue.tables import check_format

PRINTED, LISTED = 5, 100  # participants for each check, in the text and in the JSON
NAMES = [check.name for check in CHECKS]
COLOURS = {"green": "green", "yellow": "yellow", "red": "red", "unknown": "bright_black"}


def _check_names(ctx: click.Context, param: click.Parameter, given: str | None) -> list[str]:
    return [click.Choice(NAMES).convert(name, param, ctx) for name in (given or "").replace(",", " ").split()]


def _page_name(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise StepcueError(f"cannot write {path}: expected a name that ends in .html. A browser can print it to PDF.")
    return path


def _table_name(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path:
        check_format(path)
    return path


@click.command()
@click.option("--fail-on", type=click.Choice(["red", "yellow"]), default="red", help="The level that exits with 1.")
@click.option("--ignore", metavar="CHECKS", callback=_check_names, help=f"Leave out some of: {', '.join(NAMES)}.")
@click.option("--quiet", is_flag=True, help="Print nothing unless it fails, so that cron mails only bad news.")
@click.option("--report", type=NEW_FILE, callback=_page_name, help="Write a page for a meeting or a safety board.")
@click.option("--participants", type=NEW_FILE, callback=_table_name, help="Write a table of everybody enrolled.")
@click.option("--changes", type=NEW_FILE, callback=_table_name, help="Write a table of who changed what, and why.")
@stored_study_option
@json_option
def command(fail_on: str, ignore: list[str], quiet: bool, study: Study | None, as_json: bool, **files: Any) -> None:
    """Check the trial's health. Exits with 1 if a check is red, or if the database cannot be read.

    It reads only the database, so it works when the server or the nightly update is what has stopped.
    """
    with open_trial(study=study) as trial, trial.database.reading() as connection:
        health = Health(trial, connection, [check for check in CHECKS if check.name not in ignore])
        written = _write_files(connection, health, **files) if any(files.values()) else []
        failed = [finding.check.name for finding in health.findings if finding.level in ("red", fail_on)]
        if as_json and (failed or not quiet):
            _print_json(connection, health)
        elif failed or not quiet:
            _print_text(health, written)
    if failed:
        raise StepcueError(f"these checks fail: {', '.join(failed)}")


def _write_files(
    connection: Connection, health: Health, report: Path | None, participants: Path | None, changes: Path | None
) -> list[str]:
    # Most runs write nothing, and would spend half their time importing these.
    written = []
    if report:
        write_report(read_report(connection, health, in_full=True), report)
        written.append(f"Wrote the report to {report}.")
    if participants:
        rows = export_participants(connection, health, participants, blinded=False)
        written.append(f"Wrote {counted(rows, 'participant')} to {participants}.")
    if changes:
        written.append(f"Wrote {counted(export_changes(connection, changes), 'change')} to {changes}.")
    return written


def _examples(health: Health, finding: Finding, count: int) -> list[dict[str, Any]]:
    return [
        {"participant": standing.id, "level": problem.level, "detail": problem.detail}
        for standing in health.standings(health.ranked(finding.check.name)[:count])
        for problem in standing.problems
        if problem.check is finding.check
    ]


def _print_json(connection: Connection, health: Health) -> None:
    checks = {
        finding.check.name: {
            "level": finding.level,
            "red": finding.red,
            "yellow": finding.yellow,
            "rule": finding.check.rule,
            "participants": _examples(health, finding, LISTED),
        }
        for finding in health.findings
    }
    week = read_period(connection, health, health.as_of.date - WEEK)
    counts = {name: getattr(week.total, name) for name in ("available", "sent", "outcomes", "fallbacks")}
    counts = {"days": week.days, "points": week.total.asked, **counts}
    echo_json(
        {
            "level": health.level,
            "conclusion": health.conclusion,
            "rehearsal": health.as_of.rehearsal,
            "study_version": health.as_of.version.number,
            "updated_at": health.updated_at,
            "contact_at": health.contact_at,
            "participants": dict(health.states),
            "week": {name: round(count) for name, count in counts.items()},
            "week_sample": week.sample,
            "checks": checks,
        }
    )


def _print_text(health: Health, written: list[str]) -> None:
    as_of = health.as_of
    states = [f"{count:,} {state.replace('_', ' ')}" for state, count in health.states.items() if count]
    rehearsal = f", a rehearsal as of {as_of.date}" if as_of.rehearsal else ""
    click.echo(f"{click.style(health.level.upper(), fg=COLOURS[health.level], bold=True)}: {health.conclusion}")
    click.echo(f"Study {as_of.study.name}, version {as_of.version.number}{rehearsal}: {', '.join(states) or 'empty'}.")
    contact, update = time_ago(health.contact_at, as_of.now), time_ago(health.updated_at, as_of.now)
    click.echo(f"Last heard from a phone: {contact}. Last update: {update}.\n")
    for finding in health.findings:
        check, level = finding.check, click.style(finding.level.ljust(8), fg=COLOURS[finding.level])
        click.echo(f"{level}{check.name:15}{check.title}: {finding.summary}")
        if examples := _examples(health, finding, PRINTED):
            lines = ["{participant}: {detail}".format_map(example) for example in examples]
            more = finding.red + finding.yellow - len(examples)
            for line in [*lines, *([f"and {more:,} more"] if more else []), check.advice]:
                click.echo(f"{'':25}{line}")
    if written:
        click.echo("\n" + "\n".join(written))
