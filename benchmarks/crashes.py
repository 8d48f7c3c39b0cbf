"""What survives kill -9, a PostgreSQL restart and a full disk, under load. Run: python -m benchmarks.crashes

Six phones decide, report fallbacks, and send outcomes on time, late and corrected. Afterwards the export must equal,
row for row, what they were told, and the audit must pass. kill -9 leaves the kernel's cache alone, so this does not
test a power cut.
"""

import itertools
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from benchmarks.measuring import show
from common.progress import progress
from tests.service.crashes.full_disk import can_mount, run_on_full_disk
from tests.service.crashes.ordeal import ordeal
from tests.service.servers import Postgres

BACKENDS = ("sqlite", "postgresql")


def run_with_kills(backend: str, kills: int, seed: int) -> dict[str, Any]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres()) if backend == "postgresql" else None
        url = postgres.new_database() if postgres else f"sqlite:///{folder}/stepcue.db"
        with ordeal(url, folder, seed=seed) as going, progress(f"Killing on {backend}", kills) as advance:
            ways = itertools.cycle([going.kill_a_worker, going.kill_the_update, going.kill_the_server])
            for count, kill in enumerate(itertools.islice(ways, kills), start=1):
                kill()
                going.work_a_while()
                if count % 10 == 0:
                    going.pass_a_night()
                if postgres and count in (kills // 3, 2 * kills // 3):
                    going.restart_postgres(postgres, "fast" if count == kills // 3 else "immediate")
                advance(1)
    return going.result


@click.command(help=__doc__)
@click.option("--kills", default=50, help="On each database.")
@click.option("--database", "backends", type=click.Choice(BACKENDS), multiple=True, default=BACKENDS)
@click.option("--seed", default=0)
def main(kills: int, backends: tuple[str, ...], seed: int) -> None:
    results = [(backend, "kills", run_with_kills(backend, kills, seed)) for backend in backends]
    if can_mount():
        results += [(backend, "full disk", run_on_full_disk(backend)) for backend in backends]
    else:
        click.echo("The full disk is left out: this user cannot mount a tmpfs in a namespace.")
    show(
        "After the ordeal",
        [
            {
                "Database": backend,
                "Run": run,
                "Kills: worker, server, update": ", ".join(
                    str(result["kills"].get(kind, 0)) for kind in ("worker", "server", "update")
                ),
                "Requests cut off": result["cut_off"],
                "Decisions": f"{result['decisions']:,}",
                "Outcomes": f"{result['outcomes']:,}",
                "Lost or changed": result["wrong"]["decisions"] + result["wrong"]["outcomes"],
                "Audit differences": result["wrong"]["audit"],
            }
            for backend, run, result in results
        ],
    )
    outages = [
        {
            "Database": backend,
            "Outage": outage["outage"],
            "503s": outage["refused"],
            "Without Retry-After": outage["without_retry_after"],
            "Median, ms": f"{1000 * outage['median_seconds']:.0f}",
            "Slowest, ms": f"{1000 * outage['slowest_seconds']:.0f}",
            "Until 20 new decisions, s": f"{outage['recovery_seconds']:.2f}",
        }
        for backend, _, result in results
        for outage in result["outages"]
    ]
    show("During each outage, and after it", outages)
    if harmed := [(backend, run, result["wrong"]) for backend, run, result in results if any(result["wrong"].values())]:
        raise click.ClickException(f"harm was done: {harmed}")


if __name__ == "__main__":
    main()
