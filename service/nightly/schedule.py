"""Running the update from inside a server, without slowing its decisions."""

import fcntl
import json
import logging
import os
import subprocess
import sys
import time
from datetime import date
from pathlib import Path

from sqlalchemy import func, select

from service.nightly.update import Update, count_due, update
from service.storage.database import DatabaseUnavailable
from service.storage.schema import participants
from service.trial.trial import Trial

POLL_SECONDS = 60
IN_PROCESS = 500  # participants; a larger update would keep the interpreter from the worker's other threads
log = logging.getLogger("stepcue")


def update_aside(trial: Trial, through: date | None = None) -> Update:
    """Run the update and wait for it: here if it is small, or else in a process of its own."""
    if count_due(trial, through) <= IN_PROCESS:
        return update(trial, through)
    command = [
        sys.executable,
        "-P",
        "-m",
        "stepcue",
        "update",
        "--json",
        *([f"--through={through}"] if through else []),
    ]
    url = trial.database.engine.url.render_as_string(hide_password=False)
    run = subprocess.run(command, env=os.environ | {"STEPCUE_DATABASE_URL": url}, capture_output=True, text=True)
    if not run.stdout:
        cause = next(
            (line for line in run.stderr.splitlines() if line.startswith("Error: ")), f"exit status {run.returncode}"
        )
        raise DatabaseUnavailable(f"the update did not finish ({cause})")
    return Update(**json.loads(run.stdout))


def keep_updating(trial: Trial, turn: Path) -> None:
    """Update every minute, for ever. Each worker calls this in a thread; one at a time has the `turn` and does it."""
    with turn.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        while True:
            update_if_idle(trial)
            time.sleep(POLL_SECONDS)


def update_if_idle(trial: Trial) -> None:
    """One round, which never raises. A rehearsal that is being played sets its own dates, and is left alone."""
    try:
        if trial.rehearsal:
            with trial.database.reading() as connection:
                if (connection.scalar(select(func.max(participants.c.contact_at))) or 0) > trial.clock() - POLL_SECONDS:
                    return
        done = update_aside(trial)
    except DatabaseUnavailable as error:
        log.error("update failed", extra={"facts": {"cause": str(error)}})
    except Exception:
        log.exception("update failed")
    else:
        if done.participants or done.failures:
            facts = {"participants": done.participants, "posteriors": done.posteriors, "failures": len(done.failures)}
            log.log(logging.ERROR if done.failures else logging.INFO, "update", extra={"facts": facts})
