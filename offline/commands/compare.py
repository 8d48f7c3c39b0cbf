from pathlib import Path
from typing import Any

import click

from offline.commands.options import present
from offline.commands.replay_options import replay_options, search_options
from offline.tables.trial import read_trial
from offline.tuning.comparison import compare
from policy import Study


@click.command()
@search_options
@replay_options
def command(
    trial: Path, study: Study, columns: dict[str, str], as_json: bool, report: Path | None, **options: Any
) -> None:
    """Tune and test eleven variants of the sampler, and fixed randomization, on every fold of TRIAL.

    An interrupted run resumes when the same command is given again.
    """
    present(compare(read_trial(trial, study, columns=columns), study, **options), as_json, report)
