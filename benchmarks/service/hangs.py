"""How soon requests are answered while the database hangs, and how soon a stalled client is dropped."""

import ssl
import statistics
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import httpx

from benchmarks.measuring import expect, show, timed
from benchmarks.service.databases import empty_database
from tests.service.crashes import hangs
from tests.service.proxies import nginx, pgbouncer
from tests.service.servers import Server

SECONDS, POOL = 6, 4
OPTIONS = ("--rehearsal", "--no-updates")


def _endure(name: str, server: Server, hang: AbstractContextManager[None]) -> dict[str, Any]:
    endured = hangs.endure(server, hang, SECONDS)
    met = endured.statuses == hangs.WHILE_HUNG and endured.slowest_seconds < 4
    expect(met, f"every request answered within 4 s, with {name}: {endured}")
    return {
        "Hang": name,
        "503s": endured.refused,
        "Slowest reply, s": f"{endured.slowest_seconds:.1f}",
        "Until all is served again, s": f"{endured.recovery_seconds:.1f}",
    }


def databases() -> None:
    rows = []
    with empty_database("SQLite") as (url, folder, _), Server(url, folder, *OPTIONS) as server:
        rows.append(_endure("SQLite's lock file held", server, hangs.lock_file_held(url)))
        rows.append(_endure("another program writing to SQLite", server, hangs.outside_writer(url)))
    with empty_database("PostgreSQL") as (url, folder, postgres):
        with Server(url, folder, *OPTIONS) as server:
            rows.append(_endure("PostgreSQL frozen by SIGSTOP", server, hangs.frozen(postgres)))
            rows.append(_endure("a synchronous standby absent", server, hangs.standby_absent(postgres)))
            rows.append(_endure("a table locked by another program", server, hangs.table_locked(url)))
        for mode in ("session", "transaction"):
            with pgbouncer(url, mode, POOL) as pooled, Server(pooled, folder, *OPTIONS) as server:
                expect(hangs.endure(server, nullcontext(), 2).refused == 0, f"no 503 through a {mode} pool of {POOL}")
                rows.append(_endure(f"a {mode} pool of {POOL} taken", server, hangs.pool_taken(pooled, POOL)))
    show(f"{hangs.CALLERS} callers, through a hang of {SECONDS} s", rows)


def clients() -> None:
    def reply_ms(client: httpx.Client) -> list[float]:
        return [1000 * timed(lambda: client.get("/readyz").raise_for_status())[1] for _ in range(50)]

    rows = []
    with empty_database("SQLite") as (url, folder, _), Server(url, folder) as server, nginx(server, folder) as port:
        tls = ssl.create_default_context(cafile=folder / "trial.pem")
        for name, at, context, stalls in (
            ("Directly, in the head or a small body", server.port, None, (hangs.STALLS[:3] * 167)[:500]),
            ("Directly, in a large or chunked body", server.port, None, hangs.STALLS[3:] * 250),
            ("Through nginx, in all these ways", port, tls, hangs.STALLS * 100),
        ):
            address = f"{'https' if context else 'http'}://127.0.0.1:{at}"
            with httpx.Client(base_url=address, verify=tls, trust_env=False, timeout=30) as client:
                before = reply_ms(client)
                with hangs.stalled(at, stalls, context) as longest_stay:
                    during, stay = reply_ms(client), longest_stay()
            rows.append(
                {
                    "500 clients stall": name,
                    "Dropped within, s": f"{stay:.1f}",
                    "Others' median before, ms": f"{statistics.median(before):.1f}",
                    "Median meanwhile": f"{statistics.median(during):.1f}",
                    "Slowest meanwhile": f"{max(during):,.0f}",
                }
            )
            expect(stay < 5, f"a stalled client dropped within 5 s ({name})")
        expect(max(during) < 100, "nobody delayed behind nginx")
    show("Stalled clients", rows)
