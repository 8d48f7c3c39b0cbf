"""`stepcue export`"""

from pathlib import Path

import click

from policy import Study, write_study
from service.commands.options import stored_study_option
from service.trial.export import export
from service.trial.trial import open_trial
from stepcue.options import NEW_FILE
from stepcue.output import counted, echo_json, json_option


@click.command()
@click.argument("out", type=NEW_FILE)
@click.option(
    "--write-study", "study_out", type=NEW_FILE, metavar="FILE", help="Also write the study in force, for the analyses."
)
@stored_study_option
@json_option
def command(out: Path, study_out: Path | None, study: Study | None, as_json: bool) -> None:
    """Write the trial table to OUT: .csv, .tsv, .parquet or .xlsx. The service can go on meanwhile."""
    with open_trial(study=study) as trial:
        rows = export(trial, out)
        if study_out:
            write_study(trial.current().study, study_out)
    if as_json:
        echo_json({"path": str(out), "rows": rows})
    else:
        click.echo(f"Wrote {counted(rows, 'decision point')} to {out}.")
