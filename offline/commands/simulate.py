from pathlib import Path
from typing import Any

import click

from offline.commands.options import TrialFile, present
from offline.commands.replay_options import replay_options
from offline.replay.simulation import simulate
from stepcue.options import comma_separated


@click.command()
@click.option("--truth-from", callback=comma_separated, metavar="IDS", help="Fit the true rewards on these instead.")
@click.option("--variant", help='Keep only some of "ac fc pc". Also takes small, none or a fixed probability.')
@click.option("--stress", is_flag=True, help="Run it through six worlds in which people tire, or form a habit.")
@replay_options
def command(trial: TrialFile, as_json: bool, report: Path | None, **options: Any) -> None:
    """Run a study file, as it would be deployed, on simulated users drawn from TRIAL."""
    present(simulate(trial.read(), trial.study, **options), as_json, report)
