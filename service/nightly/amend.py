"""Changing the study in mid-trial."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import func, select

from policy import Study, format_study
from policy.study import History, Input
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
        if problems := list(_forbidden_changes(current.study, study)):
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


def _forbidden_changes(old: Study, new: Study) -> Iterator[str]:
    """Those that would change the meaning of what is logged, or of what phones send."""
    if new.names[: len(old.names)] != old.names:
        kept = ", ".join(old.names)
        yield f"components must begin with {kept}, since the log goes by their names and order; add new ones after"
    else:
        for name in old.names:
            prefix = f"components.{name}." if len(new.names) > 1 else ""
            yield from (prefix + problem for problem in _component_changes(old.focus(name), new.focus(name)))
    if _shares(new) != _shares(old):
        kept = ", ".join(f"{name} with share {share}" for name, share in _shares(old)) or "none"
        yield f"arms cannot change from {kept}: participants were drawn into them. Only a probability can"
    for section, was, now in (("inputs", old.inputs, new.inputs), ("history", old.history, new.history)):
        for name, spec in was.items():
            if name not in now:
                reason = "phones send it" if section == "inputs" else "the log holds its values"
                yield f"{section}.{name} cannot be removed, since {reason}; remove its features instead"
            elif _meaning(now[name]) != _meaning(spec):
                yield f"{section}.{name} cannot change, since the log holds its values; add one with a new name"


def _component_changes(old: Study, new: Study) -> Iterator[str]:
    if new.slots_per_day != old.slots_per_day:
        yield f"slots_per_day cannot change from {old.slots_per_day}: the log is laid out by it"
    if new.options != old.options:
        yield f"options cannot change from {list(old.options)}: logged actions and probabilities stand for them"
    if new.outcome.range != old.outcome.range:
        yield f"outcome.range cannot change from {list(old.outcome.range)}: logged outcomes were held to it"
    if new.outcome.kind not in (old.outcome.kind, "continuous"):
        yield f"outcome.kind cannot change from {old.outcome.kind}: logged outcomes may not be {new.outcome.kind}"


def _shares(study: Study) -> list[tuple[str, int]]:
    return [(name, arm.share) for name, arm in study.arms.items()]


def _meaning(spec: Input | History) -> dict[str, object]:
    """Its keys, but for wording and the order of its lists."""
    keys = spec.model_dump(exclude={"label", "unit"})
    return {key: set(value) if isinstance(value, tuple) else value for key, value in keys.items()}
