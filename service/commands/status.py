"""`stepcue status`"""

from typing import Any

import click

from policy import Study
from service.commands.options import stored_study_option
from service.monitoring.checks import CHECKS
from service.monitoring.health import Finding, Health, time_ago
from service.trial.trial import open_trial
from stepcue.errors import StepcueError
from stepcue.output import echo_json, json_option

PRINTED, LISTED = 5, 100  # participants for each check, in the text and in the JSON
NAMES = [check.name for check in CHECKS]
COLOURS = {"green": "green", "yellow": "yellow", "red": "red", "unknown": "bright_black"}


def _check_names(ctx: click.Context, param: click.Parameter, given: str | None) -> list[str]:
    return [click.Choice(NAMES).convert(name, param, ctx) for name in (given or "").replace(",", " ").split()]


@click.command()
@click.option("--fail-on", type=click.Choice(["red", "yellow"]), default="red", help="The level that exits with 1.")
@click.option("--ignore", metavar="CHECKS", callback=_check_names, help=f"Leave out some of: {', '.join(NAMES)}.")
@click.option("--quiet", is_flag=True, help="Print nothing unless it fails, so that cron mails only bad news.")
@stored_study_option
@json_option
def command(fail_on: str, ignore: list[str], quiet: bool, study: Study | None, as_json: bool) -> None:
    """Check the trial's health. Exits with 1 if a check is red, or if the database cannot be read.

    It reads only the database, so it works when the server or the nightly update is what has stopped.
    """
    with open_trial(study=study) as trial, trial.database.reading() as connection:
        health = Health(trial, connection, [check for check in CHECKS if check.name not in ignore])
        failed = [finding.check.name for finding in health.findings if finding.level in ("red", fail_on)]
        if failed or not quiet:
            (_print_json if as_json else _print_text)(health)
    if failed:
        raise StepcueError(f"these checks fail: {', '.join(failed)}")


def _examples(health: Health, finding: Finding, count: int) -> list[dict[str, Any]]:
    return [
        {"participant": standing.facts.id, "level": problem.level, "detail": problem.detail}
        for standing in health.standings(health.keys(finding.check.name)[:count])
        for problem in standing.problems
        if problem.check is finding.check
    ]


def _print_json(health: Health) -> None:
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
    echo_json(
        {
            "level": health.level,
            "conclusion": health.conclusion,
            "rehearsal": health.moment.rehearsal,
            "study_version": health.study_version,
            "updated_at": health.updated_at,
            "contact_at": health.contact_at,
            "participants": dict(health.states),
            "week": dict(health.week),
            "checks": checks,
        }
    )


def _print_text(health: Health) -> None:
    moment = health.moment
    states = [f"{count:,} {state.replace('_', ' ')}" for state, count in health.states.items() if count]
    rehearsal = f", a rehearsal as of {moment.date}" if moment.rehearsal else ""
    click.echo(f"{click.style(health.level.upper(), fg=COLOURS[health.level], bold=True)}: {health.conclusion}")
    click.echo(f"Study {moment.study.name}, version {health.study_version}{rehearsal}: {', '.join(states) or 'empty'}.")
    contact, update = time_ago(health.contact_at, moment.now), time_ago(health.updated_at, moment.now)
    click.echo(f"Last heard from a phone: {contact}. Last update: {update}.\n")
    for finding in health.findings:
        check, level = finding.check, click.style(finding.level.ljust(8), fg=COLOURS[finding.level])
        click.echo(f"{level}{check.name:15}{check.title}: {finding.summary}")
        if examples := _examples(health, finding, PRINTED):
            lines = ["{participant}: {detail}".format_map(example) for example in examples]
            more = finding.red + finding.yellow - len(examples)
            for line in [*lines, *([f"and {more:,} more"] if more else []), check.advice]:
                click.echo(f"{'':25}{line}")
