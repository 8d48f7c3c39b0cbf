"""`stepcue audit`"""

from dataclasses import asdict

import click

from policy import Study
from service.audit.audit import audit
from service.commands.options import stored_study_option
from service.trial.trial import open_trial
from stepcue.errors import StepcueError
from stepcue.options import comma_separated
from stepcue.output import counted, echo_json, json_option


@click.command()
@click.option("--participants", callback=comma_separated, metavar="IDS", help="Check only these, comma-separated.")
@stored_study_option
@json_option
def command(participants: list[str] | None, study: Study | None, as_json: bool) -> None:
    """Recompute every arm, posterior, probability and action from the log as it stood at the time.

    Prints what differs, and exits with 1 if anything does. The service can go on meanwhile.
    """
    with open_trial(study=study) as trial:
        found = audit(trial, participants)
    if as_json:
        echo_json(asdict(found) | {"differences": [difference._asdict() for difference in found.differences]})
    else:
        for difference in found.differences:
            click.echo("participant {}, {}: {}".format(*difference))
        click.echo(
            f"Checked {counted(found.decisions, 'decision')}, {counted(found.outcomes, 'outcome')} and "
            f"{counted(found.posteriors, 'posterior')} of {counted(found.participants, 'participant')}."
            + ("" if found.differing else " Nothing differs.")
        )
    if found.differing:
        raise StepcueError(f"the audit found {counted(found.differing, 'difference')}")
