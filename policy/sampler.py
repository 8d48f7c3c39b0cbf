"""A study's sampler as Python calls it: for one request, or for a night's batch of participants."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from policy.algorithm import (
    Floats,
    Integers,
    Settings,
    accumulate,
    drift,
    expected_effect,
    observe,
    regressors,
    send_probability,
)
from policy.compiling import compiled
from policy.features import Features, compute_features, transform_outcome
from policy.study import Dosage, Study

_NO_FEEDBACK = Dosage(window=1, target=0, strength=0)


class Observations(NamedTuple):
    """Available decision points that have an outcome, in order of time for each owner."""

    owner: ArrayLike  # the index of the participant in the batch
    time: ArrayLike  # day × slots_per_day + slot − 1
    sources: ArrayLike  # shape (points, sources), from `Sampler.encode`
    action: ArrayLike
    probability: ArrayLike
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
        terms = [*study.prior.effect.items(), *study.prior.baseline.items()]
        # Where each term's mean and variance stand in a posterior.
        self.means = np.cumsum(np.arange(len(terms)) + 1) - 1
        self.variances = self.means + 1 + np.arange(len(terms))
        self.prior = np.zeros(self.variances[-1] + 1)
        self.prior[self.means] = [coefficient.mean for _, coefficient in terms]
        self.prior[self.variances] = [coefficient.variance for _, coefficient in terms]
        policy, dosage = study.policy, study.policy.dosage or _NO_FEEDBACK
        self.settings = Settings(
            self.prior,
            np.array([self.features.names.index(name) for name, _ in terms], dtype=np.int64),
            len(study.prior.effect),
            policy.noise_variance,
            policy.gamma,
            policy.action_centering,
            *policy.clip,
            dosage.window,
            dosage.target,
            dosage.strength,
        )

    def encode(self, day: int, slot: int, context: Mapping[str, Any]) -> list[float]:
        """A decision point's sources, from a context that has been validated."""
        return self.features.encode(day, slot, context)

    def probability(self, posterior: Floats, steps: int, sources: Sequence[float], dosage: int) -> float:
        """The probability of sending at an available point, `steps` decision points after the posterior's own time.

        `dosage` counts the suggestions sent in the study's window before this point.
        """
        return float(self.probabilities(posterior, (steps,), (sources,), (dosage,))[0])

    def probabilities(self, posteriors: ArrayLike, steps: ArrayLike, sources: ArrayLike, dosage: ArrayLike) -> Floats:
        """`probability` for many points. Each argument has one row for each."""
        rows = self.features.as_sources(sources)
        steps, dosage = (_column(values, len(rows), np.float64) for values in (steps, dosage))
        return _decide(self.settings, self.features.recipes, self._copy(posteriors, len(rows)), steps, rows, dosage)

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
        """The means and standard deviations of the effect coefficients, each of shape (posteriors, effect terms)."""
        posteriors, effects = np.asarray(posteriors), self.settings.effects
        return posteriors[..., self.means[:effects]], np.sqrt(posteriors[..., self.variances[:effects]])

    def _copy(self, posteriors: ArrayLike, count: int) -> Floats:
        return np.array(posteriors, dtype=float, order="C").reshape(count, len(self.prior))

    def _prepare(self, observations: Observations, participants: int) -> tuple[Any, ...]:
        features = self.features.compute(observations.sources)
        owner, time = (_column(values, len(features), np.int64) for values in observations[:2])
        action, probability, outcome = (_column(values, len(features), np.float64) for values in observations[3:])
        if ((owner < 0) | (owner >= participants)).any():
            raise ValueError("an observation's owner is not in the batch")
        return owner, time, features, action, probability, transform_outcome(self.study, outcome)


def _column(values: ArrayLike, length: int, dtype: type) -> Any:
    """Compiled code checks no bounds, so every array that it gets must be known to have the right length."""
    return np.array(values, dtype=dtype).reshape(length)


@compiled
def _decide(
    settings: Settings, recipes: Floats, posteriors: Floats, steps: Floats, sources: Floats, dosage: Floats
) -> Floats:
    features = compute_features(recipes, sources)
    probabilities = np.empty(len(posteriors))
    for point in range(len(posteriors)):
        drift(settings, posteriors[point], settings.effects, settings.gamma ** steps[point])
        mean, variance = expected_effect(settings, posteriors[point], features[point])
        probabilities[point] = send_probability(settings, mean, variance, dosage[point])[0]
    return probabilities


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
    probability: Floats,
    reward: Floats,
) -> None:
    terms = len(settings.terms)
    f, spread = np.zeros(terms), np.zeros(terms)
    for point, who in enumerate(owner):
        if not clocks[who] <= time[point] < stop[who]:
            raise ValueError("observations must be in order of time, from start and before stop")
        drift(settings, posteriors[who], terms, settings.gamma ** float(time[point] - clocks[who]))
        clocks[who] = time[point]
        regressors(settings, features[point], action[point], probability[point], f)
        observe(settings, posteriors[who], f, reward[point], spread)
    for who in range(len(posteriors)):
        drift(settings, posteriors[who], terms, settings.gamma ** float(stop[who] - clocks[who]))


@compiled
def _summarize(
    settings: Settings,
    statistics: Floats,
    owner: Integers,
    features: Floats,
    action: Floats,
    probability: Floats,
    reward: Floats,
) -> None:
    f = np.zeros(len(settings.terms))
    for point, who in enumerate(owner):
        regressors(settings, features[point], action[point], probability[point], f)
        accumulate(settings, statistics[who], f, reward[point])
