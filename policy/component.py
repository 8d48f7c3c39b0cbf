"""A component: the unit that the service, the night and the audit work with."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from policy.algorithm import ALONE, Floats, Integers
from policy.allocation import dosage_penalty, preset_chance
from policy.compiling import compiled
from policy.history import COMPONENT, DAY, SLOT, Memory, fill_histories, recall
from policy.options import choose
from policy.pooling import estimate_population, pooled_posteriors
from policy.sampler import Observations, Sampler
from policy.study import Study


class Past(NamedTuple):
    """What a decision knows of a participant's other points."""

    history: list[float]  # in the order of `study.history`; NaN is missing
    dosage: int | None  # None if the component has no dosage rule
    spent: float  # the sum of the probabilities of today's other points
    capped: bool


class Contribution(NamedTuple):
    option: str | None
    term: str
    value: float  # of the standardized feature
    coefficient: float  # its posterior mean
    amount: float  # what it adds to the expected effect of sending: value × coefficient × the option's share


class Explanation(NamedTuple):
    """How a probability came about. Effects are on the scale of the transformed outcome."""

    rule: str  # `warm_up`, or the allocation rule
    contributions: list[Contribution]  # empty if the component learns nothing
    later: float  # what `long_run` adds
    mean: float  # the expected effect of sending: the amounts, plus `later`
    sd: float
    penalty: float  # taken off the mean for the dosage
    unlimited: float  # the rule's probability, before the limits
    probability: float
    chances: list[float]  # of each option


class Component(Sampler):
    """The component that `study` has in view, as the participants of an arm have it.

    It says how the history moves on (`recall`), what the probabilities are (`chances`), and what is learned (`advance`
    and `posteriors`). Callers need not know which rule it uses or whether it pools. It holds no participant's state.

    Examples
    --------
    >>> from policy.study_file import shipped_study
    >>> component = Component(shipped_study("drink-less"))
    >>> past = component.recall([], day=0, slot=1)
    >>> sources = component.encode(0, 1, {}, past.history)
    >>> [chances] = component.chances([component.prior], [0], [sources], [0], [past.spent])
    >>> chances.tolist(), component.choose(chances, draw=0.45)
    ([0.3, 0.3], 2)
    """

    def __init__(self, study: Study, arm: str | None = None) -> None:
        super().__init__(study.in_arm(arm))
        self.name = study.component
        self.index = study.names.index(self.name)
        self.memory = Memory(study)  # the same in every arm
        self.history_recipes = self.memory.recipes(self.name)
        self.learns = self.settings.learns
        self.pools = self.settings.pooling != ALONE
        # A state is what learning goes on from: a posterior or, under pooling, statistics.
        self.untaught = np.zeros(len(self.prior) + 1) if self.pools else self.prior
        self._policy = self.study.policy

    def recall(self, log: ArrayLike, day: int, slot: int) -> Past:
        """What one participant's log (see `policy.history`) means for a decision point. Its own row is ignored."""
        history, dosage, spent, capped = recall(
            self.settings, self.history_recipes, self.memory.slots, self.index, self.memory.as_log(log), day, slot
        )
        return Past(history.tolist(), dosage if self._policy.dosage else None, spent, capped)

    def histories(self, log: ArrayLike, starts: ArrayLike) -> Floats:
        """Each history at each of this component's rows, in their order in `log`: shape (own rows, histories).

        `log` has one participant after another, each with those rows in order of time. `starts` gives their first rows.
        """
        log = self.memory.as_log(log)
        bounds = np.append(np.asarray(starts, dtype=np.int64), len(log))
        if (np.diff(bounds, prepend=0) < 0).any():
            raise ValueError("starts must rise, within the log")
        return _histories(self.history_recipes, self.memory.slots, self.index, log, bounds)

    def choose(self, chances: Sequence[float] | Floats, draw: float) -> int:
        """The action for a uniform draw: 0 for nothing, k for the k-th option."""
        return int(choose(len(chances), chances, draw))

    def actions(self, chances: ArrayLike, draws: ArrayLike) -> Integers:
        """`choose` for many points."""
        draws = np.array(draws, dtype=float)
        return _actions(np.array(chances, dtype=float, order="C").reshape(len(draws), self.settings.options), draws)

    def fallback_chances(self, day: int) -> list[float]:
        """Each option's probability in the schedule for a phone with no connection."""
        settings = self.settings
        warming = day < settings.warm_up_days
        probability = settings.warm_up_probability if warming else self._policy.clipped_fallback_probability
        return [float(preset_chance(settings, k, probability)) for k in range(settings.options)]

    @property
    def limits(self) -> tuple[float, float]:
        """The least and greatest probability of sending at an available point, warm-up and fallback included."""
        possible = [*self._policy.clip, *([self._policy.warm_up.probability] if self._policy.warm_up else [])]
        return min(possible), max(possible)

    def explain(
        self, posterior: Floats, steps: int, sources: Sequence[float], dosage: int, spent: float = 0.0
    ) -> Explanation:
        """Take `probability` apart."""
        [chances], [details], [drifted] = self._decide(posterior, [steps], [sources], [dosage], [spent])
        probability, unlimited, mean, variance = details.tolist()
        warming = sources[0] < self.settings.warm_up_days
        contributions = []
        if self.learns and not warming:
            features = self.features.compute([sources])[0, self.settings.terms].tolist()
            shares = dict(zip(self.study.options or [None], (chances / probability).tolist(), strict=True))
            for term, value, coefficient in zip(self.terms, features, drifted[self.means].tolist(), strict=True):
                if term.part == "effect":
                    amount = value * coefficient * shares[term.option]
                    contributions.append(Contribution(term.option, term.name, value, coefficient, amount))
        counts_later = contributions and self._policy.long_run
        return Explanation(
            rule="warm_up" if warming else self._policy.allocation.rule,
            contributions=contributions,
            later=mean - sum(part.amount for part in contributions) if counts_later else 0.0,
            mean=mean,
            sd=variance**0.5,
            penalty=dosage_penalty(self.settings, dosage),
            unlimited=unlimited,
            probability=probability,
            chances=chances.tolist(),
        )

    def advance(self, states: ArrayLike, start: ArrayLike, stop: ArrayLike, observations: Observations) -> Floats:
        """Take each participant's state from time `start`, through their observations, to time `stop`."""
        if self.pools:
            return np.asarray(np.add(states, self.statistics(np.size(start), observations)))
        return self.learn(states, start, stop, observations)

    def population(self, states: ArrayLike) -> Floats:
        """What the whole cohort's states say together. It is empty if the component does not pool."""
        return estimate_population(self, states) if self.pools else np.empty(0)

    def posteriors(self, states: ArrayLike, population: Floats | None) -> Floats:
        """The posteriors that states have led to. Until there is a population, those who pool have the prior."""
        states = np.asarray(states, dtype=float).reshape(-1, len(self.untaught))
        if not self.pools:
            return states
        if population is None:
            return np.tile(self.prior, (len(states), 1))
        return pooled_posteriors(self, population, states)


@compiled
def _histories(recipes: Floats, slots: Integers, own: int, log: Floats, bounds: Integers) -> Floats:
    values, filled = np.empty((len(log), len(recipes))), 0
    times = np.empty(len(log), np.int64)
    for participant in range(len(bounds) - 1):
        first = filled
        for row in range(bounds[participant], bounds[participant + 1]):
            if log[row, COMPONENT] == own:
                times[filled] = log[row, DAY] * slots[own] + log[row, SLOT] - 1
                if filled > first and times[filled] < times[filled - 1]:
                    raise ValueError("each participant's rows of the component must be in order of time")
                filled += 1
        if filled > first:
            rows = log[bounds[participant] : bounds[participant + 1]]
            fill_histories(recipes, slots, own, rows, times[first:filled], values[first:filled])
    return values[:filled]


@compiled
def _actions(chances: Floats, draws: Floats) -> Integers:
    actions = np.empty(len(draws), np.int64)
    for point, draw in enumerate(draws):
        actions[point] = choose(chances.shape[1], chances[point], draw)
    return actions
