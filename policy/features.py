"""From raw context to the standardized features that the sampler sees."""

import math
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from policy.algorithm import Floats
from policy.compiling import compiled, inlined
from policy.study import LOG_OFFSET, Study, Transform

_TRANSFORMS = get_args(Transform)
_LOG, _SQRT = _TRANSFORMS.index("log"), _TRANSFORMS.index("sqrt")


class Features:
    """Computes a study's features from *sources*: `study.sources` as numbers, a level as its index, missing as NaN.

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
        sources = study.sources
        self.width = len(sources)
        self._codes: dict[str, dict[Any, Any]] = {
            name: {level: float(index) for index, level in enumerate(spec.levels or ())}
            | dict.fromkeys([None, *spec.missing], math.nan)
            for name, spec in study.inputs.items()
        }
        self.recipes = np.array(
            [
                (
                    list(sources).index(feature.input),
                    math.nan if feature.equals is None else self._codes[feature.input][feature.equals],
                    *(feature.clamp or (-math.inf, math.inf)),
                    _TRANSFORMS.index(feature.transform),
                    feature.mean,
                    feature.sd,
                )
                for feature in study.features.values()
            ],
            dtype=float,
        ).reshape(-1, 7)

    def encode(self, day: int, slot: int, context: Mapping[str, Any]) -> list[Any]:
        """One decision point's sources, from a context that has been validated."""
        return [day, slot, *[codes.get(value := context.get(name), value) for name, codes in self._codes.items()]]

    def as_sources(self, sources: ArrayLike) -> Floats:
        """Rows of sources as compiled code needs them."""
        return np.ascontiguousarray(sources, dtype=float).reshape(len(sources), self.width)  # type: ignore[arg-type]

    def compute(self, sources: ArrayLike) -> Floats:
        """Features of shape (rows, names) from sources of shape (rows, sources)."""
        return compute_features(self.recipes, self.as_sources(sources))


def transform_outcome(study: Study, values: ArrayLike) -> Floats:
    """Outcomes on the scale on which they are learned. NaN stays NaN."""
    values = np.array(values, dtype=float, order="C")
    _transform_all(_TRANSFORMS.index(study.outcome.transform), values.reshape(-1))
    return values


@inlined
def _transform(kind: float, value: float) -> float:
    return math.log(value + LOG_OFFSET) if kind == _LOG else math.sqrt(value) if kind == _SQRT else value


@compiled
def _transform_all(kind: int, values: Floats) -> None:
    for index, value in enumerate(values):
        values[index] = _transform(kind, value)


@compiled
def compute_features(recipes: Floats, sources: Floats) -> Floats:
    features = np.zeros((len(sources), len(recipes) + 1))
    for point in range(len(sources)):
        features[point, 0] = 1.0
        for index in range(len(recipes)):
            source, level, low, high, kind, mean, sd = recipes[index]
            value = sources[point, int(source)]
            if not math.isnan(value):
                value = _transform(kind, min(max(value, low), high)) if math.isnan(level) else 1.0 * (value == level)
                features[point, index + 1] = (value - mean) / sd
    return features
