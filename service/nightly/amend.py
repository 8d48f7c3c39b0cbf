"""Changing the study in mid-trial."""

from typing import NamedTuple

from sqlalchemy import func, select

from policy import Study, format_study
from policy.study import Input
from service.nightly.update import learn
from service.storage.schema import studies, trials
from service.trial.calendar import EARLIEST
from service.trial.trial import Trial, study_difference
from stepcue.errors import StepcueError


class Amendment(NamedTuple):
    study_version: int
    difference: str  # empty if the study was the one in force already
    participants: int


def amend(trial: Trial, study: Study) -> Amendment:
    """Rebuild every posterior from the raw log under a new version of the study, then switch to it in one step.

    Until then, and if this is cut short, decisions go on under the old version.
    """
    with trial.database.exclusively():
        current = trial.current()
        if not (difference := study_difference(current.study, study)):
            return Amendment(current.number, "", 0)
        if problems := _forbidden_changes(current.study, study):
            raise StepcueError("\n".join(problems))
        with trial.database.writing() as connection:
            number = (connection.scalar(select(func.max(studies.c.version))) or 0) + 1
            connection.execute(
                studies.insert().values(version=number, text=format_study(study), created_at=trial.clock())
            )
        version = trial.version(number)
        rebuilt = learn(trial, version, EARLIEST if trial.rehearsal else None)
        for id, cause in rebuilt.failures.items():
            raise StepcueError(f"the study is unchanged, since participant {id} cannot be rebuilt: {cause}")
        with trial.database.writing() as connection:
            connection.execute(studies.update().where(studies.c.version == number).values(activated_at=trial.clock()))
            connection.execute(trials.update().values(study_version=number))
    return Amendment(number, difference, rebuilt.participants)


def _forbidden_changes(old: Study, new: Study) -> list[str]:
    """Those that would change the meaning of what is logged, or of what phones send."""
    problems = []
    if new.slots_per_day != old.slots_per_day:
        problems.append(f"slots_per_day cannot change from {old.slots_per_day}: the log is laid out by it")
    if new.outcome.range != old.outcome.range:
        problems.append(f"outcome.range cannot change from {list(old.outcome.range)}: logged outcomes were held to it")
    for name, spec in old.inputs.items():
        if name not in new.inputs:
            problems.append(f"inputs.{name} cannot be removed, since phones send it; remove its features instead")
        elif _meaning(new.inputs[name]) != _meaning(spec):
            problems.append(
                f"inputs.{name} cannot change, since the log holds its values; add an input with a new name"
            )
    return problems


def _meaning(spec: Input) -> tuple[object, ...]:
    return spec.range, set(spec.levels or ()), set(spec.missing)
