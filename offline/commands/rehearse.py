"""`stepcue rehearse`."""

from datetime import datetime
from pathlib import Path

import click

from offline.commands import options
from offline.rehearsal import START_DATE, TOKEN_FILE, rehearse, served_study
from offline.tables.trial import read_trial, select_participants
from stepcue.output import json_option


@click.command("rehearse")
@options.trial_argument
@click.option("--url", default="http://127.0.0.1:8000", help="A server started with `stepcue serve --rehearsal`.")
@click.option("--token", help=f"The admin token.  [default: STEPCUE_ADMIN_TOKEN, or {TOKEN_FILE}]")
@click.option(
    "--start-date", type=click.DateTime(["%Y-%m-%d"]), default=str(START_DATE), help="The date of everybody's day 0."
)
@options.participants_option
@options.column_option
@json_option
def command(
    trial: Path,
    url: str,
    token: str | None,
    start_date: datetime,
    participants: list[str] | None,
    columns: dict[str, str],
    as_json: bool,
) -> None:
    """Play the contexts and outcomes of TRIAL against a rehearsal server, with an update after each day."""
    table = select_participants(read_trial(trial, served_study(url, token), columns=columns), participants)
    options.present(rehearse(table, url, token=token, start_date=start_date.date()), as_json)
