"""What survives kill -9, a PostgreSQL restart and a full disk, under load.

Six phones decide, report fallbacks, and send outcomes on time, late and corrected. A backend sends batches, and races
them for the same points. Afterwards the export must equal, row for row, what all were told, and the audit must pass.
kill -9 leaves the kernel's cache alone, so this does not test a power cut.
"""

import itertools
from typing import Any

from benchmarks.measuring import expect, show
from benchmarks.service.databases import BACKENDS, empty_database
from tests.service.crashes.full_disk import can_mount, run_on_full_disk
from tests.service.crashes.ordeal import ordeal

KILLS = 51  # on each database


def run_with_kills(backend: str) -> dict[str, Any]:
    with empty_database(backend) as (url, folder, postgres), ordeal(url, folder) as going:
        ways = itertools.cycle([going.kill_a_worker, going.kill_the_update, going.kill_the_server])
        for count, kill in enumerate(itertools.islice(ways, KILLS), start=1):
            kill()
            going.work_a_while()
            if count % 10 == 0:
                going.pass_a_night()
            if postgres and count in (KILLS // 3, 2 * KILLS // 3):
                going.restart_postgres(postgres, "fast" if count == KILLS // 3 else "immediate")
    return going.result


def ordeals() -> None:
    results = [(backend, "kills", run_with_kills(backend)) for backend in BACKENDS]
    if can_mount():
        results += [(backend, "full disk", run_on_full_disk(backend.lower())) for backend in BACKENDS]
    else:
        print("The full disk is left out: this user cannot mount a tmpfs in a namespace.")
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
                "In batches": f"{result['in_batches']:,}",
                "Asked both ways at once": f"{result['raced']:,}",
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
    for backend, run, result in results:
        expect(not any(result["wrong"].values()), f"no harm from {run} on {backend}: {result['wrong']}")
