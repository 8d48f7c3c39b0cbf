from pathlib import Path
from typing import Any

import click

from offline.commands.options import TrialFile, present
from offline.commands.replay_options import replay_options, search_options
from offline.tuning.comparison import compare


@click.command()
@search_options
@replay_options
def command(trial: TrialFile, as_json: bool, report: Path | None, **options: Any) -> None:
    """Tune and test eleven variants of the sampler, and fixed randomization, on every fold of TRIAL.

    An interrupted run resumes when the same command is given again.
    """
    present(compare(trial.read(), trial.study, **options), as_json, report)
