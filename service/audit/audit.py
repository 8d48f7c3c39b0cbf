"""The audit of a whole trial. It reads each participant at one moment, so the service can go on meanwhile."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date
from functools import lru_cache, partial
from typing import Any

import numpy as np
from sqlalchemy import bindparam, select

from policy import Study
from policy.algorithm import Floats
from service.audit.decisions import DecisionChecks
from service.audit.findings import Audit, Difference, Findings
from service.audit.hindsight import Hindsight
from service.audit.log import Log, pair
from service.audit.posteriors import PosteriorChecks
from service.storage.columns import Columns
from service.storage.schema import participants, populations, trials
from service.trial.arms import drawn_arm
from service.trial.batches import Failure, batches, in_threads, isolating_damage, rows_in_a_batch
from service.trial.decoding import decode, outcome_out_of_range, place
from service.trial.learners import learners
from service.trial.participants import not_enrolled
from service.trial.trial import Trial
from stepcue.progress import progress

_POPULATION = select(populations.c.numbers).where(populations.c.version == bindparam("version"))


def audit(trial: Trial, ids: list[str] | None = None) -> Audit:
    """Check everyone, or only these participants."""
    with trial.database.reading() as connection:
        query = select(*participants.c["key", "id", "revision", "arm", "stratum", "arm_place"]).order_by("key")
        everyone = connection.execute(query.where(participants.c.id.in_(ids)) if ids else query).all()
    names = {row.key: row.id for row in everyone}
    for id in set(ids or ()) - set(names.values()):
        raise not_enrolled(id)

    @lru_cache(maxsize=256)
    def population(version: int) -> Floats:
        return np.frombuffer(trial.database.fetch(_POPULATION, {"version": version})[0][0])

    version, result = trial.current(), Audit()
    for difference in _check_arms(trial.secret, version.study, everyone):
        result.add(Audit(differing=1, differences=[difference]))
    check = partial(isolating_damage, partial(_check_batch, trial, population))
    parts = batches(((row.key, row.revision) for row in everyone), rows_in_a_batch(version))
    with progress("Auditing", len(names)) as advance:
        for keys, checked in in_threads(check, parts):
            for found in checked:
                if isinstance(found, Failure):
                    unreadable = Difference(names[found.key], "log", found.cause)
                    found = Audit(participants=1, differing=1, differences=[unreadable])
                result.add(found)
            advance(len(keys))
    return result


def _check_arms(secret: bytes, study: Study, everyone: Sequence[Any]) -> list[Difference]:
    """An arm that the caller gave can only be checked to be one of the study's."""
    places = Counter((row.stratum, row.arm_place) for row in everyone)
    differences = []
    for row in everyone:
        if row.arm not in (study.arms or [None]):
            differences.append(Difference(row.id, "enrolment", "the arm is not one of the study's"))
        elif row.arm_place is not None and row.arm != (drawn := drawn_arm(secret, study, row.stratum, row.arm_place)):
            differences.append(Difference(row.id, "enrolment", f"arm is {row.arm}; the draw gives {drawn}"))
        elif row.arm_place is not None and places[row.stratum, row.arm_place] > 1:
            differences.append(Difference(row.id, "enrolment", "another participant has the same draw of an arm"))
    return differences


def _check_batch(trial: Trial, population: Callable[[int], Floats], keys: list[int]) -> Audit:
    with trial.database.reading() as connection, np.errstate(all="ignore"):
        latest = trial.version(connection.execute(select(trials.c.study_version)).scalar_one())
        log = Log(connection, latest.study, keys)
        findings = Findings([row.id for row in log.participants], partial(_where, latest.study))
        hindsight, windows = Hindsight(log), log.windows(rows_in_a_batch(latest))
        decisions = DecisionChecks(log, hindsight, findings, trial.secret)
        posteriors = PosteriorChecks(log, hindsight, windows, findings, population)
        _check_completeness(log, findings)
        _check_outcomes(log, hindsight, findings)
        decisions.check_links()
        posteriors.check_links()

        window_of = windows.of(log.decisions.day)
        for window in range(windows.number):
            stored, covering = log.with_contexts(log.decisions[window_of == window]), posteriors.within(window)
            arrays = log.arrays_of(np.concatenate([stored.posterior, covering.index, covering.base]))
            # Each study version encodes the contexts in its own way. The latest knows every input, so it goes first.
            used = np.union1d(stored.study_version, covering.study_version).tolist()
            for number in dict.fromkeys([latest.number, *used]):
                version, points = trial.version(number), stored[:]
                decode(version.study, points)
                if number == latest.number:
                    decisions.read(points)
                decisions.check(version, points[(points.study_version == number) & ~points.damaged], arrays)
                posteriors.check(learners(version), window, covering[covering.study_version == number], points, arrays)
    counts = len(log.participants), len(log.decisions), len(log.outcomes), len(log.posteriors)
    return Audit(*counts, findings.count, findings.differences())


def _check_completeness(log: Log, findings: Findings) -> None:
    """Each revision has one row, so none can have been taken out or put in."""
    revisions = log.column("revision")
    people = Columns(owner=np.arange(len(revisions)), revision=np.zeros_like(revisions))
    logged = np.sort(np.concatenate([pair(rows.owner, rows.revision) for rows in log.tables]))
    owner, revision = np.divmod(logged, 1 << 32)
    found = np.bincount(owner, minlength=len(people))
    expected = np.arange(len(owner)) - (np.cumsum(found) - found)[owner] + 1  # each participant's count from 1
    wrong = found != revisions
    wrong[owner[revision != expected]] = True
    findings.note(people, wrong, lambda at: f"it has {found[at]} rows, not one for each of {revisions[at]} revisions")

    in_use, latest = log.column("posterior_version"), np.zeros_like(revisions)
    np.maximum.at(latest, log.posteriors.owner, log.posteriors.version)
    findings.note(people, in_use != latest, lambda row: f"posterior {in_use[row]} is in use, but is not the latest")


def _check_outcomes(log: Log, hindsight: Hindsight, findings: Findings) -> None:
    early = hindsight.outcomes_without_decision
    findings.note(early, np.ones(len(early), bool), "it has no decision")
    out_of_range = outcome_out_of_range(log.study, log.outcomes.component, log.outcomes.value)
    findings.note(log.outcomes, out_of_range, "it is out of range")


def _where(study: Study, rows: Columns, row: int) -> str:
    """A row's table is known by its columns."""
    if hasattr(rows, "last_date"):
        return f"posterior {rows.version[row]}, through {date.fromordinal(rows.last_date[row])}"
    if hasattr(rows, "fallback"):
        return f"{'fallback report' if rows.fallback[row] else 'decision'} of {place(study, rows, row)}"
    return f"outcome of {place(study, rows, row)}" if hasattr(rows, "value") else "log"
