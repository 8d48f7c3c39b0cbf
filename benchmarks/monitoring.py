"""Whether the checks of `status` can be believed, on simulated trials of every shipped study."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measuring import expect, show
from policy.study_file import SHIPPED, shipped_study
from service.trial.trial import start_trial
from tests.service.driver import Driver
from tests.service.monitoring import simulated

TRIALS, PARTICIPANTS, DAYS = 100, 40, 84
AT_ONCE = 25  # trials, to bound the memory


def false_alarms() -> None:
    rows = []
    for name in SHIPPED:
        parts = [
            simulated.false_alarms(shipped_study(name), AT_ONCE, PARTICIPANTS, DAYS, seed)
            for seed in range(TRIALS // AT_ONCE)
        ]
        red, named = (np.mean([part[index] for part in parts], axis=0) for index in (0, 1))
        rows.append(
            {
                "Study": name,
                "Days red": f"{red:.2%}",
                "Named in a week": f"{named.mean():.2%}",
                "In the worst week": f"{named.max():.2%}",
            }
        )
        expect(red < 0.01 and named.max() < 0.02, f"false alarms in {name}")
    show(f"{TRIALS} healthy trials of {PARTICIPANTS} participants and {DAYS} days", rows)


def planted_faults() -> None:
    rows = {fault: {"Fault": fault} for fault in simulated.FAULTS}
    for name in SHIPPED:
        study = shipped_study(name)
        for fault, days in simulated.days_to_name(study, TRIALS, PARTICIPANTS, days=17).items():
            deadline = simulated.deadline(study, simulated.FAULTS[fault])
            rows[fault][name] = f"{(days <= deadline).sum()} in {deadline}"
            expect((days <= deadline).all(), f"{fault.lower()} in {name} within {deadline} days")
    show(f"In how many of {TRIALS} trials a fault is named with its cause, and in how many days", list(rows.values()))


def agreement() -> None:
    rows = []
    logging.disable(logging.INFO)
    for name in SHIPPED:
        with TemporaryDirectory() as folder, start_trial(f"sqlite:///{folder}/trial.db", shipped_study(name)) as trial:
            served, expected = simulated.through_the_service(Driver(trial, Path(folder)), 16, 16, start=8)
        rows.append(
            {
                "Study": name,
                "Verdicts": served.size,
                "Not green": np.count_nonzero(served),
                "Different": (served != expected).sum(),
            }
        )
        expect(np.array_equal(served, expected), f"the simulation of {name} agrees with the service")
    show("Each morning's verdicts through the service, beside the simulation's", rows)
