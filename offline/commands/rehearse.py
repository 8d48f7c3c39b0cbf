"""`stepcue rehearse`."""

from dataclasses import replace
from datetime import datetime

import click

from offline.commands import options
from offline.rehearsal.playing import START_DATE, rehearse
from offline.rehearsal.server import TOKEN_FILE, served_study
from offline.tables.trial import select_participants
from stepcue.output import json_option


@click.command("rehearse")
@options.trial_options_no_study
@click.option("--url", default="http://127.0.0.1:8000", help="A server started with `stepcue serve --rehearsal`.")
@click.option("--token", help=f"The admin token.  [default: STEPCUE_ADMIN_TOKEN, or {TOKEN_FILE}]")
@click.option(
    "--start-date", type=click.DateTime(["%Y-%m-%d"]), default=str(START_DATE), help="The date of everybody's day 0."
)
@options.participants_option
@json_option
def command(
    trial: options.TrialFile,
    url: str,
    token: str | None,
    start_date: datetime,
    participants: list[str] | None,
    as_json: bool,
) -> None:
    """Play the contexts and outcomes of TRIAL against a rehearsal server, with an update after each day."""
    table = select_participants(replace(trial, study=served_study(url, token)).read(), participants)
    options.present(rehearse(table, url, token=token, start_date=start_date.date()), as_json)
