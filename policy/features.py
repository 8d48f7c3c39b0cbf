"""From raw context and history to the standardized features that the sampler sees."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from policy.algorithm import Floats
from policy.compiling import compiled, inlined
from policy.lanes import Column, Value, where
from policy.study import LOG_OFFSET, Study, Transform
from policy.study.context import MAX_FACTORS

_TRANSFORMS = get_args(Transform)
_LOG, _SQRT = _TRANSFORMS.index("log"), _TRANSFORMS.index("sqrt")
# The columns of a recipe. What does not apply is NaN, and the factors of a product come last.
_FEATURE, _SOURCE, _LEVEL, _ABOVE, _LOW, _HIGH, _TRANSFORM, _MEAN, _SD, _FACTORS = range(10)
_TIE = 1e-9  # a weighted mean of values that all equal a threshold can round to just above it


class Features:
    """Computes a study's features from *sources*: `study.sources` as numbers, a level as its index, missing as NaN.

    `recipes` has a row for each feature, with every product after its factors.

    Examples
    --------
    >>> from policy import load_study
    >>> features = Features(load_study())
    >>> sources = features.encode(day=0, slot=1, context={"location": "work", "temperature": -1024})
    >>> dict(zip(features.names, features.compute([sources])[0].round(2).tolist()))  # doctest: +ELLIPSIS
    {'intercept': 1.0, 'study_day': -1.73, 'other_location': -1.4, ..., 'temperature': 0.0}
    """

    def __init__(self, study: Study) -> None:
        self.names = ["intercept", *study.features]
        self._study = study
        self._sources = list(study.sources)
        self.width = len(self._sources)
        self._no_history = [math.nan] * len(study.history)
        self._codes: dict[str, dict[Any, Any]] = {
            name: {level: float(index) for index, level in enumerate(spec.levels or ())}
            | dict.fromkeys([None, *spec.missing], math.nan)
            for name, spec in study.inputs.items()
        }
        self._order = study.feature_order()
        self.recipes = np.array([*map(self._recipe, self._order)], dtype=float).reshape(-1, _FACTORS + MAX_FACTORS)

    def encode(self, day: int, slot: int, context: Mapping[str, Any], history: Sequence[float] = ()) -> list[Any]:
        """One decision point's sources, from a context that has been validated. History not given is missing."""
        inputs = [codes.get(value := context.get(name), value) for name, codes in self._codes.items()]
        return [day, slot, *inputs, *(history if len(history) else self._no_history)]

    def needs(self, terms: Iterable[str]) -> dict[str, str]:
        """The sources behind some terms, each with one of the terms that needs it."""
        needed: dict[str, str] = {}
        for term in terms:
            if feature := self._study.features.get(term):
                needed |= dict.fromkeys([feature.input] if feature.input else self.needs(feature.product or ()), term)
        return needed

    def recipes_from(self, sources: Iterable[str]) -> Floats:
        """The recipes of those features that change when these sources do."""
        changed = set(sources)
        return self.recipes.compress([not changed.isdisjoint(self.needs([name])) for name in self._order], axis=0)

    def as_sources(self, sources: ArrayLike) -> Floats:
        """Rows of sources as compiled code needs them."""
        return np.ascontiguousarray(sources, dtype=float).reshape(len(sources), self.width)  # type: ignore[arg-type]

    def compute(self, sources: ArrayLike) -> Floats:
        """Features of shape (rows, names) from sources of shape (rows, sources)."""
        return compute_features(self.recipes, self.as_sources(sources))

    def _recipe(self, name: str) -> Floats:
        feature, recipe = self._study.features[name], np.full(_FACTORS + MAX_FACTORS, math.nan)
        recipe[[_FEATURE, _MEAN, _SD]] = self.names.index(name), feature.mean, feature.sd
        recipe[[_LOW, _HIGH, _TRANSFORM]] = *(feature.clamp or (-math.inf, math.inf)), transform_code(feature.transform)
        for index, factor in enumerate(feature.product or ()):
            recipe[_FACTORS + index] = self.names.index(factor)
        if feature.input:
            recipe[_SOURCE] = self._sources.index(feature.input)
            if feature.equals is not None:
                recipe[_LEVEL] = self._codes[feature.input][feature.equals]
            if feature.above is not None:
                recipe[_ABOVE] = feature.above + _TIE * abs(feature.above) * (feature.input in self._study.history)
        return recipe


def transform_code(transform: Transform) -> int:
    """A transform as `transformed` and `untransformed` take it."""
    return _TRANSFORMS.index(transform)


def transform_outcome(study: Study, values: ArrayLike) -> Floats:
    """Outcomes on the scale on which they are learned. NaN stays NaN."""
    values = np.array(values, dtype=float, order="C")
    _transform_all(transform_code(study.outcome.transform), values.reshape(-1))
    return values


@inlined
def transformed(code: float, value: Value) -> Value:
    return math.log(value + LOG_OFFSET) if code == _LOG else math.sqrt(value) if code == _SQRT else value


@inlined
def untransformed(code: float, value: Value) -> Value:
    """The inverse of `transformed`. Under a square root, a negative value gives 0."""
    if code == _SQRT:
        return max(0.0, value) * max(0.0, value)
    return math.exp(value) - LOG_OFFSET if code == _LOG else value


@compiled
def _transform_all(code: int, values: Floats) -> None:
    for index, value in enumerate(values):
        values[index] = transformed(code, value)


@inlined
def follow_recipes(recipes: Floats, sources: Column, features: Column) -> None:
    """Fill in the features that these recipes make. It runs in lanes too."""
    for index in range(len(recipes)):
        if math.isnan(recipes[index, _SOURCE]):
            raw = value = features[int(recipes[index, _FACTORS])]
            for factor in range(_FACTORS + 1, _FACTORS + MAX_FACTORS):
                if not math.isnan(recipes[index, factor]):
                    value *= features[int(recipes[index, factor])]
        else:
            raw = sources[int(recipes[index, _SOURCE])]
            if not math.isnan(recipes[index, _LEVEL]):
                value = 1.0 * (raw == recipes[index, _LEVEL])
            elif not math.isnan(recipes[index, _ABOVE]):
                value = 1.0 * (raw > recipes[index, _ABOVE])
            else:
                clamped = min(max(raw, recipes[index, _LOW]), recipes[index, _HIGH])
                value = transformed(recipes[index, _TRANSFORM], clamped)
        standardized = (value - recipes[index, _MEAN]) / recipes[index, _SD]
        features[int(recipes[index, _FEATURE])] = where(raw == raw, standardized, 0.0)


@compiled
def compute_features(recipes: Floats, sources: Floats) -> Floats:
    features = np.zeros((len(sources), len(recipes) + 1))
    for point in range(len(sources)):
        features[point, 0] = 1.0
        follow_recipes(recipes, sources[point], features[point])
    return features
