"""Run the benchmarks and print their tables. It fails if a figure misses its target.

NAMES choose among them by prefix, such as `service` or `thinning.peer`. Each runs in a process of its own.
"""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from benchmarks import measuring

# module -> its functions
BENCHMARKS = {
    "service.decisions": ["beside_floor", "with_history", "in_batches"],
    "service.shortcuts": ["requests", "batch_work"],
    "service.records": ["commands", "commands_on_postgres", "night", "migration", "audit_memory"],
    "service.hangs": ["databases", "clients"],
    "service.crashes": ["ordeals"],
    "interfaces": ["commands", "functions", "service", "studies"],
    "replay": ["peer", "beside_the_release", "whole_command", "oralytics", "commands"],
    "counterfactuals.speed": ["peer", "commands"],
    "tables": ["beside_pandas"],
    "thinning": ["peer", "large", "rates", "estimate"],
    "service.large": ["nights", "ninetieth_night", "long_study", "pooled_night"],
    "inference": ["speed", "coverage", "personalization_rates"],
    "monitoring": ["pages", "false_alarms", "planted_faults", "agreement"],
    "sizing": ["speed", "against_the_formula", "against_a_plain_loop", "false_findings"],
    "effects": ["ratio_speed", "false_claims", "options_coverage", "lags_coverage", "ratio_coverage"],
    "published": ["regressions", "table_b1", "effects"],
    "pooling": ["regret", "options"],
    "long_run.regret": ["six_worlds", "wrong_models"],
    "fit": ["written_priors", "fatigue_coverage", "false_problems"],
    "evaluation": ["false_claims", "delayed", "ratios", "arms"],
    "counterfactuals.accuracy": ["errors", "coverage", "support", "real"],
    "service.properties": ["lives", "caps"],
}
ALL = [f"{module}.{function}" for module, functions in BENCHMARKS.items() for function in functions]


@click.command(help=__doc__, epilog=", ".join(ALL))
@click.argument("names", nargs=-1)
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A folder with any.csv, walking.csv and thesis.csv, as `stepcue import-heartsteps` writes them.",
)
def main(names: tuple[str, ...], data: Path | None) -> None:
    if data:
        os.environ[measuring.DATA_VARIABLE] = str(data)
    if not (chosen := [name for name in ALL if name.startswith(names or "")]):
        raise click.UsageError(f"there is no such benchmark; expected the start of one of: {', '.join(ALL)}")
    missed = []
    for name in chosen:
        click.echo(f"\n## {name}")
        began = time.perf_counter()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            own = process.submit(measuring.run, name).result()
        click.echo("; missed: ".join([f"Took {time.perf_counter() - began:.0f} s", *own]), err=True)
        missed += own
    if missed:
        raise click.ClickException("missed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
