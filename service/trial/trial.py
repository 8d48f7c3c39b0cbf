"""A database with the study that it was made for."""

import difflib
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from sqlalchemy import bindparam, func, select

from policy import Study, format_study, load_study, parse_study
from service.settings import read_settings
from service.storage.connect import connect, no_trial
from service.storage.database import Database
from service.storage.schema import participants, strata, studies, trials
from service.trial.refusals import NotFound
from stepcue.errors import StepcueError
lazy from policy import Component
lazy from policy.history import Memory

type _Components = dict[tuple[int, str | None], Component]
_TRIAL = select(trials.c.secret, trials.c.rehearsal)
_CURRENT = select(trials.c.study_version)
_ANYONE = select(participants.c.key).limit(1)
_TEXT = select(studies.c.text).where(studies.c.version == bindparam("version"))


@dataclass(frozen=True, eq=False)
class StudyVersion:
    """The study as it was first served (number 1), or as an amendment left it."""

    number: int
    study: Study
    _components: _Components = field(default_factory=dict, repr=False)

    def component(self, index: int = 0, arm: str | None = None) -> Component:
        """A component, by its place in the study, as an arm's participants have it."""
        if (index, arm) not in self._components:
            self._components[index, arm] = Component(self.study.focus(self.study.names[index]), arm)
        return self._components[index, arm]

    def index(self, name: str | None) -> int:
        """A component's place in the study. Without a name it is the first."""
        if name is not None and name not in self.study.components:
            raise NotFound(f"the study has no such component; expected {', '.join(self.study.names)}", "component")
        return 0 if name is None else self.study.names.index(name)

    @cached_property
    def slots(self) -> list[int]:
        """Each component's slots a day."""
        return [keys.slots_per_day for keys in self.study.components.values()]

    @cached_property
    def options(self) -> list[tuple[str, ...]]:
        """The names of each component's options."""
        return [keys.options for keys in self.study.components.values()]

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.study)

    @cached_property
    def remembers_only_sends(self) -> bool:
        """Whether a point at which nothing was sent has no bearing on any decision."""
        return not len(self.memory.needed([self.memory.point(0, 0, 1, 0, 0.0)], day=0))

    def remembers(self, action: int, probability: float) -> bool:
        """Whether a point can bear on other decisions. A budget has no need of the many that were unavailable."""
        if self.remembers_only_sends:
            return action > 0
        return probability > 0 or self.memory.follows_outcomes or bool(self.memory.inputs)


class Trial:
    """It remembers only what never changes, so any number of processes can each have one."""

    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        if not (rows := database.fetch(_TRIAL, {})):
            raise no_trial(database)
        self.database = database
        self.clock = clock
        self.secret: bytes = rows[0][0]
        self.rehearsal: bool = rows[0][1]
        self._versions: dict[int, StudyVersion] = {}

    def current(self) -> StudyVersion:
        return self.version(self.database.fetch(_CURRENT, {})[0][0])

    def is_new(self) -> bool:
        """Whether nobody is enrolled."""
        return not self.database.fetch(_ANYONE, {})

    def version(self, number: int) -> StudyVersion:
        if number not in self._versions:
            if not (rows := self.database.fetch(_TEXT, {"version": number})):
                raise StepcueError(f"there is no study version {number}")
            self._versions[number] = StudyVersion(number, parse_study(rows[0][0], f"stored study version {number}"))
        return self._versions[number]


@contextmanager
def open_trial(url: str | None = None, study: Study | None = None) -> Iterator[Trial]:
    """The trial in an existing database, by default that of the settings. A `study` must be the one stored there."""
    database = connect(url or read_settings().database_url)
    try:
        yield _checked(Trial(database), study)
    finally:
        database.close()


@contextmanager
def start_trial(url: str, study: Study | None = None, rehearsal: bool = False) -> Iterator[Trial]:
    """Like `open_trial`, but an empty database gets a new trial, by default of the built-in study.

    A trial with nobody enrolled takes whatever `study` is given.
    """
    database = connect(url, create=True)
    try:
        if not database.fetch(_TRIAL, {}):
            _create(database, study or load_study(), rehearsal)
        trial = Trial(database)
        if trial.rehearsal != rehearsal:
            kind, use = ("a rehearsal", "with") if trial.rehearsal else ("a real trial", "without")
            raise StepcueError(
                f"{database} holds {kind}: serve it {use} --rehearsal, or set STEPCUE_DATABASE_URL to another database"
            )
        if study and trial.is_new() and study_difference(trial.current().study, study):
            _replace_study(trial, study)
        yield _checked(trial, study)
    finally:
        database.close()


def study_difference(stored: Study, given: Study) -> str:
    """The lines in which two studies differ, as a unified diff. It is empty if they mean the same."""
    texts = [format_study(study).splitlines() for study in (stored, given)]
    return "\n".join(difflib.unified_diff(texts[0], texts[1], "stored", "given", n=1, lineterm=""))


def _create(database: Database, study: Study, rehearsal: bool) -> None:
    now = time.time()
    with database.exclusively(), database.writing() as connection:
        if connection.scalar(_CURRENT) is None:  # another server may have come first
            first = {"version": 1, "text": format_study(study), "created_at": now, "activated_at": now}
            connection.execute(studies.insert(), first)
            trial = {"key": 1, "secret": secrets.token_bytes(32), "rehearsal": rehearsal, "study_version": 1}
            connection.execute(trials.insert(), trial)


def _replace_study(trial: Trial, study: Study) -> None:
    """It becomes a new version, since another running server may remember the text of the old one."""
    now = trial.clock()
    with trial.database.exclusively(), trial.database.writing() as connection:
        if connection.scalar(_ANYONE) is None:
            number = connection.scalars(select(func.max(studies.c.version))).one() + 1
            row = {"version": number, "text": format_study(study), "created_at": now, "activated_at": now}
            connection.execute(studies.insert(), row)
            connection.execute(trials.update().values(study_version=number))
            connection.execute(strata.delete())  # the arms may be others now


def _checked(trial: Trial, study: Study | None) -> Trial:
    if study and (difference := study_difference(trial.current().study.unlabelled(), study.unlabelled())):
        raise StepcueError(
            f"{trial.database} holds a different study. Leave out --study to use that one, "
            f"or change it with `stepcue amend`.\n{difference}"
        )
    return trial
