"""The components that learn, taken together.

A participant has one row of `posteriors` a night, whatever the number of components. Its `numbers` are the posteriors
of those that learn, end to end in the study's order, and so are its `statistics` and a population's `numbers`.
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from policy import Component, Observations, Study
from policy.algorithm import Floats, Integers
from service.storage.columns import Columns
from service.trial.trial import StudyVersion


class _Learner(NamedTuple):
    """A component, and its part of each stored array."""

    component: Component
    posterior: slice
    state: slice
    population: slice


class Learners:
    """A *state* is what learning goes on from: for each component its posterior or, if it pools, its statistics."""

    def __init__(self, study: Study) -> None:
        self._components = [Component(study.focus(name)) for name in study.names]
        learning = [component for component in self._components if component.learns]
        posteriors = _end_to_end(len(one.prior) for one in learning)
        states = _end_to_end(len(one.untaught) for one in learning)
        populations = _end_to_end((len(one.prior) + len(one.terms)) * one.pools for one in learning)
        self._learners = {
            parts[0].index: _Learner(*parts) for parts in zip(learning, posteriors, states, populations, strict=True)
        }
        self._fixed_arms = {name for name, arm in study.arms.items() if arm.probability is not None}
        self.pools = any(one.pools for one in learning)
        self.prior = np.concatenate([[], *(one.prior for one in learning)])
        self.untaught = np.concatenate([[], *(one.untaught for one in learning)])

    def learn_in(self, arm: str | None) -> bool:
        """Whether an arm's participants have posteriors. If not, they teach the population nothing either."""
        return bool(self._learners) and arm not in self._fixed_arms

    def posterior(self, numbers: bytes | None, component: int) -> Floats:
        """One component's posterior, from the `numbers` of a row of `posteriors`. Without a row it is the prior."""
        if numbers is None or component not in self._learners:
            return self._components[component].prior
        return np.frombuffer(numbers).reshape(self.prior.shape)[self._learners[component].posterior]

    def part(self, component: int) -> slice:
        """Where the posterior of a component that learns stands in `numbers`."""
        return self._learners[component].posterior

    def stored_state(self, posterior: Any) -> Any:
        """The column of `posteriors` that holds the state, from a row of that table or from its columns."""
        return posterior.statistics if self.pools else posterior.numbers

    def advance(self, states: Floats, first_day: Integers, last_day: Integers, points: Columns) -> Floats:
        """Take each state from the start of its first day to the end of its last.

        `points` are the available ones with an outcome, in order of time for each `owner`, a row of `states`. They also
        have `component`, `day`, `slot`, `sources`, `action`, `chances` and `outcome`.
        """
        advanced = np.empty_like(states)
        for component, _, state, _ in self._learners.values():
            own = points[points.component == component.index] if len(self._components) > 1 else points
            slots = component.study.slots_per_day
            observations = Observations(
                owner=own.owner,
                time=own.day * slots + own.slot - 1,
                sources=own.sources,
                action=own.action,
                probability=own.chances[:, : component.study.option_count],
                outcome=own.outcome,
            )
            start, stop = first_day * slots, (last_day + 1) * slots
            advanced[:, state] = component.advance(states[:, state], start, stop, observations)
        return advanced

    def population(self, states: Floats) -> Floats:
        """What the cohort's states say together, for the components that pool."""
        parts = [(one.component, states[:, one.state]) for one in self._learners.values() if one.component.pools]
        return np.concatenate([component.population(own[own.any(axis=1)]) for component, own in parts])

    def observed(self, states: Floats) -> NDArray[np.bool_]:
        """Whether each state has anything to teach the population."""
        pooled = [states[:, one.state].any(axis=1) for one in self._learners.values() if one.component.pools]
        return np.asarray(np.any(pooled, axis=0))

    def posteriors(self, states: Floats, population: Floats | None) -> Floats:
        """The `numbers` that each state has led to."""
        numbers = np.empty((len(states), len(self.prior)))
        for one in self._learners.values():
            shared = None if population is None else population[one.population]
            numbers[:, one.posterior] = one.component.posteriors(states[:, one.state], shared)
        return numbers


@lru_cache(maxsize=16)
def learners(version: StudyVersion) -> Learners:
    return Learners(version.study)


def _end_to_end(sizes: Iterable[int]) -> list[slice]:
    return [slice(*bounds) for bounds in pairwise(accumulate(sizes, initial=0))]
