"""Going through one participant's log in order of revision, and checking each row against those before it.

A posterior is recomputed from the one it went on from, which has been checked in its turn, back to the prior. None of
the shortcuts that the service takes to find dosage, posteriors or late outcomes is used here.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import date
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from policy.algorithm import Floats
from service.audit.history import History
from service.trial.calendar import Calendar
from service.trial.draws import uniform_draw
from service.trial.trial import StudyVersion, Trial, as_observations

TOLERANCE = 1e-9


class Difference(NamedTuple):
    participant: str
    where: str
    what: str


class _Fact(NamedTuple):
    """What a posterior was to learn from a decision point, from one revision on."""

    time: int
    revision: int
    decision: Any
    outcome: float | None


class Replay:
    def __init__(self, trial: Trial, history: History, population: Callable[[int], Floats]) -> None:
        self.trial, self.history, self.population = trial, history, population
        self.participant = history.participant
        self.calendar = Calendar.of(history.participant)
        self.latest = trial.current()  # its slots and inputs hold for every version
        self.points: dict[tuple[date, int], _Fact] = {}
        self.facts_by_time: list[_Fact] = []
        self.facts_by_revision: list[_Fact] = []
        self.sent: list[int] = []
        self.posteriors: dict[int, Any] = {}
        self.ranked: dict[int, list[tuple[int, int]]] = defaultdict(list)  # last day and version, by study version
        self.live: dict[int, list[tuple[Any, Any, int, list[float]]]] = defaultdict(list)

    def differences(self) -> Iterator[Difference]:
        id, revisions = self.participant.id, [row.revision for _, row in self.history.entries]
        if revisions != list(range(1, self.participant.revision + 1)):
            yield Difference(
                id, "log", f"it has {len(revisions)} rows, not one for each of {self.participant.revision} revisions"
            )
        checks = {"decisions": self._decision, "outcomes": self._outcome, "posteriors": self._posterior}
        for table, row in self.history.entries:
            try:
                problems = list(checks[table](row)) if table in checks else []
            except (ArithmeticError, LookupError, TypeError, ValueError) as error:
                problems = [
                    f"it cannot be recomputed, since it or a row it rests on is damaged ({type(error).__name__})"
                ]
            for problem in problems:
                yield Difference(id, _where(table, row), problem)
        if self.participant.posterior_version != max(self.posteriors, default=0):
            yield Difference(
                id, "log", f"posterior {self.participant.posterior_version} is in use, but is not the latest"
            )
        for number, waiting in self.live.items():
            rows, numbers, steps, sources = zip(*waiting, strict=True)
            dosages = [row.dosage or 0 for row in rows]
            recomputed = self.trial.version(number).sampler.probabilities(numbers, steps, sources, dosages)
            for row, probability in zip(rows, recomputed.tolist(), strict=True):
                for problem in _compare("probability", row.probability, probability, TOLERANCE):
                    yield Difference(id, _where("decisions", row), problem)

    def _decision(self, row: Any) -> Iterator[str]:
        version = self.trial.version(row.study_version)
        time, rule = version.time(row.day, row.slot), version.study.policy.dosage
        dosage = rule and bisect_left(self.sent, time) - bisect_left(self.sent, time - rule.window)
        replaced = self.points.get((row.date, row.slot))
        if replaced and replaced.decision.action:
            self.sent.remove(replaced.time)
        if row.action:
            insort(self.sent, time)
        self._note(_Fact(time, row.revision, row, replaced.outcome if replaced else None))

        draw = uniform_draw(self.trial.secret, self.participant.id, row.date, row.slot, row.fallback)
        yield from _compare("action", row.action, int(draw < row.probability))
        yield from _compare("day", row.day, self.calendar.day(row.date))
        sources = self._sources(version, row)
        if row.fallback or not row.available:
            probability = version.study.policy.clipped_fallback_probability if row.available else 0.0
            yield from _compare("probability", row.probability, probability)
        if not row.fallback:
            ranked = self.ranked[version.number]
            earlier = bisect_left(ranked, (row.day, 0))
            last_day, newest = ranked[earlier - 1] if earlier else (-1, 0)
            yield from _compare("dosage", row.dosage, dosage)
            yield from _compare("posterior version", row.posterior_version, newest)
            if row.available:
                prior = version.sampler.prior
                numbers = np.frombuffer(self.posteriors[newest].numbers).reshape(prior.shape) if newest else prior
                self.live[version.number].append((row, numbers, time - version.time(last_day + 1, 1), sources))

    def _outcome(self, row: Any) -> Iterator[str]:
        if (point := self.points.get((row.date, row.slot))) is None:
            yield "it has no decision"
            return
        self._note(point._replace(revision=row.revision, outcome=row.value))
        low, high = self.latest.study.outcome.range
        if not low <= row.value <= high:
            yield "it is out of range"

    def _posterior(self, row: Any) -> Iterator[str]:
        self.posteriors[row.version] = row
        insort(self.ranked[row.study_version], (row.last_day, row.version))
        version = self.trial.version(row.study_version)
        base = self.posteriors[row.base_version] if row.base_version else None
        start, stop = version.time(base.last_day + 1 if base else 0, 1), version.time(row.last_day + 1, 1)
        yield from _compare("last day", row.last_day, self.calendar.last_day(row.last_date))
        if base:
            yield from _compare("study version of its base", base.study_version, row.study_version)
            first, last = (
                bisect_right(self.facts_by_revision, p.covered_revision, key=itemgetter(1)) for p in (base, row)
            )
            if any(fact.time < start and fact.outcome is not None for fact in self.facts_by_revision[first:last]):
                yield f"it goes on from posterior {base.version}, which lacks a late or corrected outcome"

        span = self.facts_by_time[bisect_left(self.facts_by_time, (start,)) : bisect_left(self.facts_by_time, (stop,))]
        known = {fact.time: fact for fact in span if fact.revision <= row.covered_revision}
        taught = [
            (0, time, self._sources(version, decision), decision.action, decision.probability, outcome)
            for time, _, decision, outcome in known.values()
            if decision.available and outcome is not None
        ]
        state = np.frombuffer(version.state(base)) if base else version.untaught
        states = version.advance([state], [start], [stop], as_observations(taught))
        if version.study.policy.pooling:
            yield from _compare_arrays("statistics", np.frombuffer(row.statistics), states)
        population = None if row.population_version is None else self.population(row.population_version)
        yield from _compare_arrays("numbers", np.frombuffer(row.numbers), version.posteriors(states, population))

    def _note(self, fact: _Fact) -> None:
        self.points[fact.decision.date, fact.decision.slot] = fact
        self.facts_by_revision.append(fact)
        insort(self.facts_by_time, fact, key=itemgetter(0, 1))

    def _sources(self, version: StudyVersion, decision: Any) -> list[float]:
        return version.sampler.encode(decision.day, decision.slot, self.latest.contexts.validate_json(decision.context))


def _where(table: str, row: Any) -> str:
    if table == "posteriors":
        return f"posterior {row.version}, through {row.last_date}"
    kind = "outcome" if table == "outcomes" else "fallback report" if row.fallback else "decision"
    return f"{kind} of {row.date}, slot {row.slot}"


def _compare(name: str, stored: Any, recomputed: Any, tolerance: float = 0) -> list[str]:
    same = abs(stored - recomputed) <= tolerance if tolerance else stored == recomputed
    return [] if same else [f"{name} is {stored}; the log gives {recomputed}"]


def _compare_arrays(name: str, stored: Floats, recomputed: Floats) -> list[str]:
    gap = (np.abs(stored.reshape(recomputed.shape) - recomputed) / (1 + np.abs(recomputed))).max()
    return [] if gap <= TOLERANCE else [f"its {name} differ by up to {gap:.2g} from what the log gives"]
