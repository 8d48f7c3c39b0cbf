"""A study's sampler as Python calls it: for one request, or for a night's batch of participants."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from policy.algorithm import Floats, Integers, Settings, accumulate, cost_of, drift, fill_regressors, observe
from policy.allocation import decide, room_to_decide
from policy.compiling import compiled
from policy.features import Features, compute_features, transform_outcome
from policy.settings import model_terms, places, settings_of
from policy.study import Study


class Observations(NamedTuple):
    """Available decision points that have an outcome, in order of time for each owner."""

    owner: ArrayLike  # the index of the participant in the batch
    time: ArrayLike  # day × slots_per_day + slot − 1
    sources: ArrayLike  # shape (points, sources), from `Sampler.encode`
    action: ArrayLike  # 0 for nothing, k for the k-th option
    probability: ArrayLike  # shape (points, options); with one option, (points,) will do
    outcome: ArrayLike  # untransformed


class Sampler:
    """The Thompson sampler of a study. It holds no state: posteriors are plain arrays that go in and come out.

    Examples
    --------
    >>> from policy import load_study
    >>> sampler = Sampler(load_study())
    >>> at_home = sampler.encode(day=30, slot=1, context={"location": "home"})
    >>> round(sampler.probability(sampler.prior, steps=0, sources=at_home, dosage=0), 3)
    0.613
    >>> long_walk = Observations([0], [150], [at_home], action=[1], probability=[0.613], outcome=[3000])
    >>> [posterior] = sampler.learn([sampler.prior], start=[150], stop=[155], observations=long_walk)
    >>> round(sampler.probability(posterior, steps=0, sources=at_home, dosage=0), 3)
    0.669
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.features = Features(study)
        self.terms = model_terms(study)
        self.means, self.variances = places(len(self.terms))  # where each term's stand in a posterior
        self.settings = settings_of(study)
        self.prior = self.settings.prior

    def encode(self, day: int, slot: int, context: Mapping[str, Any], history: Sequence[float] = ()) -> list[float]:
        """A decision point's sources, from a context that has been validated and the values of the histories."""
        return self.features.encode(day, slot, context, history)

    def probability(
        self, posterior: Floats, steps: int, sources: Sequence[float], dosage: int, spent: float = 0.0
    ) -> float:
        """The probability of sending at an available point, `steps` decision points after the posterior's own time.

        `dosage` counts the sends in the study's window, and `spent` adds up the probabilities of today's other points.
        """
        return float(self.chances(posterior, (steps,), (sources,), (dosage,), (spent,)).sum())

    def chances(
        self,
        posteriors: ArrayLike,
        steps: ArrayLike,
        sources: ArrayLike,
        dosage: ArrayLike,
        spent: ArrayLike | None = None,
    ) -> Floats:
        """Each option's probability, of shape (points, options). The arguments are as for `probability`, in rows."""
        return self._decide(posteriors, steps, sources, dosage, spent)[0]

    def learn(self, posteriors: ArrayLike, start: ArrayLike, stop: ArrayLike, observations: Observations) -> Floats:
        """The batch update: take each participant's posterior from time `start` to `stop`, through their outcomes."""
        clocks = np.array(start, dtype=np.int64)
        learned, stop = self._copy(posteriors, len(clocks)), _column(stop, len(clocks), np.int64)
        _learn(self.settings, learned, clocks, stop, *self._prepare(observations, len(clocks)))
        return learned

    def statistics(self, participants: int, observations: Observations) -> Floats:
        """All that pooling needs to know of each participant's observations. Statistics of separate days add up."""
        statistics = np.zeros((participants, len(self.prior) + 1))
        owner, _, *points = self._prepare(observations, participants)
        _summarize(self.settings, statistics, owner, *points)
        return statistics

    def effect(self, posteriors: ArrayLike) -> tuple[Floats, Floats]:
        """The means and standard deviations of the effect coefficients, each of shape (posteriors, effect terms).

        The effect terms are the first of `terms`, option by option.
        """
        posteriors, effects = np.asarray(posteriors), self.settings.effects
        return posteriors[..., self.means[:effects]], np.sqrt(posteriors[..., self.variances[:effects]])

    def _decide(
        self, posteriors: ArrayLike, steps: ArrayLike, sources: ArrayLike, dosage: ArrayLike, spent: ArrayLike | None
    ) -> tuple[Floats, Floats, Floats]:
        """The chances, what `allocation.decide` returns for each point, and the posteriors as they have drifted."""
        rows = self.features.as_sources(sources)
        drifted = self._copy(posteriors, len(rows))
        counts = np.array([steps, dosage, np.zeros(len(rows)) if spent is None else spent], dtype=float)
        return *_decide(self.settings, self.features.recipes, drifted, rows, counts.reshape(3, len(rows))), drifted

    def _copy(self, posteriors: ArrayLike, count: int) -> Floats:
        return np.array(posteriors, dtype=float, order="C").reshape(count, len(self.prior))

    def _prepare(self, observations: Observations, participants: int) -> tuple[Any, ...]:
        features = self.features.compute(observations.sources)
        owner, time = (_column(values, len(features), np.int64) for values in observations[:2])
        action, outcome = (_column(values, len(features), np.float64) for values in observations[3::2])
        chances = np.array(observations.probability, dtype=float, order="C").reshape(
            len(features), self.settings.options
        )
        if ((owner < 0) | (owner >= participants)).any():
            raise ValueError("an observation's owner is not in the batch")
        return owner, time, features, action, chances, transform_outcome(self.study, outcome)


def _column(values: ArrayLike, length: int, dtype: type) -> Any:
    """Compiled code checks no bounds, so every array that it gets must be known to have the right length."""
    return np.array(values, dtype=dtype).reshape(length)


@compiled(nogil=False)  # as for `history.recall`
def _decide(
    settings: Settings, recipes: Floats, posteriors: Floats, sources: Floats, counts: Floats
) -> tuple[Floats, Floats]:
    features, room = compute_features(recipes, sources), np.empty(room_to_decide(settings))
    chances, details = np.zeros((len(sources), settings.options)), np.empty((len(sources), 4))
    for point in range(len(sources)):
        steps, dosage, spent = counts[0, point], counts[1, point], counts[2, point]
        drift(settings, posteriors[point], settings.needed, settings.gamma**steps)
        found = decide(
            settings, posteriors[point], features[point], sources[point], dosage, spent, chances[point], room
        )
        details[point, 0], details[point, 1], details[point, 2], details[point, 3] = found
    return chances, details


@compiled
def _learn(
    settings: Settings,
    posteriors: Floats,
    clocks: Integers,
    stop: Integers,
    owner: Integers,
    time: Integers,
    features: Floats,
    action: Floats,
    chances: Floats,
    outcome: Floats,
) -> None:
    terms = len(settings.terms)
    f, spread = np.zeros(terms), np.zeros(terms)
    for point, who in enumerate(owner):
        if not clocks[who] <= time[point] < stop[who]:
            raise ValueError("observations must be in order of time, from start and before stop")
        drift(settings, posteriors[who], terms, settings.gamma ** float(time[point] - clocks[who]))
        clocks[who] = time[point]
        fill_regressors(settings, features[point], action[point], chances[point], f)
        reward = outcome[point] - cost_of(settings, features[point], action[point])
        observe(settings, posteriors[who], f, reward, spread)
    for who in range(len(posteriors)):
        drift(settings, posteriors[who], terms, settings.gamma ** float(stop[who] - clocks[who]))


@compiled
def _summarize(
    settings: Settings,
    statistics: Floats,
    owner: Integers,
    features: Floats,
    action: Floats,
    chances: Floats,
    outcome: Floats,
) -> None:
    f = np.zeros(len(settings.terms))
    for point, who in enumerate(owner):
        fill_regressors(settings, features[point], action[point], chances[point], f)
        reward = outcome[point] - cost_of(settings, features[point], action[point])
        accumulate(settings, statistics[who], f, reward)
