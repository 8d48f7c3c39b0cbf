"""A busy server, the ways to hurt it, and the reckoning afterwards. It signals only processes that it started."""

import os
import random
import signal
import statistics
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress

import pandas as pd
from sqlalchemy import func, select

from service.audit.audit import audit
from service.nightly.update import update
from service.storage.schema import participants
from service.trial.export import export
from service.trial.lifecycle import By, enrol
from service.trial.trial import start_trial
from tests.service.crashes.phones import Phones
from tests.service.driver import on
from tests.service.servers import ADMIN_TOKEN, STEPCUE, Server, wait_until

PARTICIPANTS = 1200  # the update needs several transactions for them, so it can be caught halfway


@contextmanager
def ordeal(url, folder, size=PARTICIPANTS, seed=0):
    """Yields an `Ordeal` under load. Its `result` is complete when the block has ended."""
    with start_trial(url, rehearsal=True) as trial:
        ids = [f"p{number}" for number in range(size)]
        for id in ids:
            enrol(trial, By("admin"), ADMIN_TOKEN, id, "UTC", on(0))
        random.Random(seed).shuffle(ids)
        with Server(url, folder, "--rehearsal", "--no-updates") as server, Phones(server.port, ids, seed) as phones:
            going = Ordeal(trial, server, phones, size, random.Random(seed))
            going.work_a_while()
            going.pass_a_night()
            yield going
            going.work_a_while()
        going.reckon(folder)


class Ordeal:
    def __init__(self, trial, server, phones, size, rng):
        self.trial, self.server, self.phones, self.size, self.rng = trial, server, phones, size, rng
        self.kills, self.outages, self.result = Counter(), [], {}

    def work_a_while(self):
        self.phones.wait_for_decisions(self.rng.randint(40, 120))

    def pass_a_night(self):
        self.phones.day += 1
        assert not update(self.trial, on(self.phones.day - 1)).failures

    def kill_a_worker(self):
        victim = self.rng.choice(self._workers())
        os.kill(victim, signal.SIGKILL)
        wait_until(lambda: victim not in self._workers())
        self.kills["worker"] += 1

    def kill_the_server(self):
        self.server.kill()
        self.server.start()
        self.kills["server"] += 1

    def kill_the_update(self):
        """It counts only if the update had stored some participants' posteriors and not yet the others'."""
        for _ in range(20):
            self.phones.day += 1
            through = on(self.phones.day - 1)
            self._run_update_until(through, learned=self.rng.randint(1, self.size // 2))
            if 0 < self._learned(through) < self.size:
                self.kills["update"] += 1
                return
        raise AssertionError("the update was never caught halfway")

    @contextmanager
    def outage(self, name):
        """The block brings the database down, calls what is yielded to let phones be refused, and brings it back."""
        refusals, first = self.phones.refusals, len(self.phones.refusals)

        def be_refused():
            wanted = len(refusals) + 60
            wait_until(lambda: len(refusals) >= wanted or self.phones.faults)

        master = self.server.process
        yield be_refused
        back = time.perf_counter()
        self.phones.wait_for_decisions(20)
        assert self.server.process is master and master.poll() is None
        seconds = [refusal.seconds for refusal in refusals[first:]]
        self.outages.append(
            {
                "outage": name,
                "refused": len(seconds),
                "without_retry_after": sum(not refusal.retry_after for refusal in refusals[first:]),
                "median_seconds": statistics.median(seconds),
                "slowest_seconds": max(seconds),
                "recovery_seconds": time.perf_counter() - back,
            }
        )

    def restart_postgres(self, postgres, mode):
        with self.outage(f"PostgreSQL stopped, {mode}") as be_refused:
            postgres.stop(mode)
            try:
                be_refused()
            finally:
                postgres.start()

    def fill_the_disk(self, folder):
        """`folder` must be a small file system of its own. A worker is killed meanwhile, and must be replaced."""
        assert os.path.ismount(folder)
        with self.outage("disk full") as be_refused:
            with (folder / "ballast").open("wb", buffering=0) as ballast, suppress(OSError):
                while ballast.write(bytes(1 << 20)):
                    pass
            be_refused()
            self.kill_a_worker()
            workers = self._workers()
            be_refused()
            assert self._workers() == workers, "a worker died of the full disk"
            (folder / "ballast").unlink()

    def reckon(self, folder):
        phones = self.phones
        failures = update(self.trial, on(phones.day)).failures
        export(self.trial, folder / "export.parquet")
        table = pd.read_parquet(folder / "export.parquet").set_index(["participant", "date", "slot"])
        facts = table[["action", "probability", "reason", "steps_sd_7d"]].itertuples(index=False, name=None)
        audited = audit(self.trial)
        self.result = {
            "kills": dict(self.kills),
            "outages": self.outages,
            "decisions": len(phones.decisions),
            "outcomes": len(phones.outcomes),
            "in_batches": phones.batched,
            "raced": phones.raced,
            "cut_off": len(phones.broken),
            "posteriors": audited.posteriors,
            "wrong": {
                "decisions": differing(phones.decisions, dict(zip(table.index, facts, strict=True))),
                "outcomes": differing(phones.outcomes, table.outcome.dropna().to_dict()),
                "replies": phones.faults.total(),
                "updates": len(failures),
                "audit": audited.differing,
            },
        }

    def _workers(self):
        return wait_until(lambda: len(workers := sorted(self.server.workers())) == 2 and workers)

    def _learned(self, through):
        with self.trial.database.reading() as connection:
            return connection.scalar(select(func.count()).where(participants.c.learned_date == through))

    def _run_update_until(self, through, learned):
        command = [*STEPCUE, "update", f"--through={through}"]
        with subprocess.Popen(command, env=self.server.environment, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and self._learned(through) < learned:
                time.sleep(0.004)
            time.sleep(self.rng.uniform(0, 0.01))  # to land inside a transaction as well as between two
            process.kill()
        assert process.returncode in (0, -signal.SIGKILL)


def differing(acknowledged, stored):
    """How many were lost, changed, or stored with no phone knowing."""
    return sum(acknowledged.get(point) != stored.get(point) for point in acknowledged.keys() | stored.keys())
