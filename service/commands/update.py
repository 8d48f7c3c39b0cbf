"""`stepcue update`"""

from dataclasses import asdict
from datetime import datetime

import click

from policy import Study
from service.commands.options import stored_study_option
from service.nightly.update import update
from service.trial.trial import open_trial
from stepcue.errors import StepcueError
from stepcue.output import counted, echo_json, json_option

SHOWN = 20


@click.command()
@click.option("--through", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="Learn no date after this one.")
@stored_study_option
@json_option
def command(through: datetime | None, study: Study | None, as_json: bool) -> None:
    """Learn each day that is over, and fold in late, corrected and retracted outcomes. It is safe to run at any time.

    A participant's day is over at 03:00 of the next, in their time zone. A rehearsal can be taken through any date.
    """
    with open_trial(study=study) as trial:
        done = update(trial, through.date() if through else None)
    if as_json:
        echo_json(asdict(done))
    elif done.participants:
        click.echo(
            f"Updated {counted(done.participants, 'participant')}, with {counted(done.posteriors, 'new posterior')}."
        )
    elif not done.failures:
        click.echo("Everyone is up to date.")
    if done.failures:
        causes = [f"participant {id}: {cause}" for id, cause in done.failures.items()][:SHOWN]
        raise StepcueError("\n".join([f"{len(done.failures):,} could not be updated; everyone else was.", *causes]))
