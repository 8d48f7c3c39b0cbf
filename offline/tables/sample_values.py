"""Made-up inputs and outcomes that look like a study's."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammaincinv

from policy import Study
from policy.features import transform_code, transformed
from policy.study import LOG_OFFSET, Feature, Input, Outcome, Transform

Floats = NDArray[np.float64]


def sample_inputs(study: Study, shape: tuple[int, int, int], rng: np.random.Generator) -> dict[str, Any]:
    """Each input, for participants × days × slots, on the scale of the features that are made from it."""
    table = {}
    for name, source in study.inputs.items():
        features = [feature for feature in study.features.values() if feature.input == name and feature.above is None]
        rows = shape[0] * shape[1] * shape[2]
        table[name] = _levels(source, features, rows, rng) if source.levels else _input(source, features, shape, rng)
    _keep_heartsteps_calendar(table, shape)
    return table


def sample_outcomes(outcome: Outcome, mean: Floats, sd: float, rng: np.random.Generator, *, steady: bool) -> Floats:
    """Outcomes of the study's kind whose transforms have this mean and about this SD.

    If `steady`, each row takes the same random numbers whatever the other rows' means are.
    """
    if outcome.kind == "binary":
        return np.asarray(rng.random(len(mean)) < mean, float)
    values = _draw(mean, sd, outcome.transform, outcome.range, rng, steady)
    if outcome.kind == "count":  # rounding at random keeps the mean
        whole = np.floor(values + rng.random(len(mean)))
        return np.asarray(whole.clip(np.ceil(outcome.range[0]), np.floor(outcome.range[1])))
    return _recorded(values, outcome.range)


def _levels(source: Input, features: list[Feature], rows: int, rng: np.random.Generator) -> Any:
    """A standardized indicator's mean is its level's share. The other levels share what is left."""
    known = {feature.equals: feature.mean for feature in features if 0 < feature.mean < 1}
    levels = source.levels or ()
    rest = max(1 - sum(known.values()), 0.05) / max(len(levels) - len(known), 1)
    shares = np.array([known.get(level, rest) for level in levels])
    return pd.array(levels, dtype="str").take(rng.choice(len(levels), rows, p=shares / shares.sum()))


def _input(source: Input, features: list[Feature], shape: tuple[int, int, int], rng: np.random.Generator) -> Floats:
    limits = source.range or (0, 1)
    scale = next((feature for feature in features if (feature.mean, feature.sd) != (0, 1)), None)
    if scale is None:
        values = rng.uniform(limits[0], limits[1], shape).ravel()
        return np.rint(values) if limits == (0, 1) else _recorded(values, limits)
    centre, spread = scale.mean, scale.sd
    floor = transformed(transform_code(scale.transform), max(limits[0], (scale.clamp or limits)[0]))
    if centre <= floor + 0.01 * spread:  # these are no mean and SD: they scale the input to run from 0 to 1
        centre, spread = centre + spread / 2, spread / 4
    own = rng.normal(0, 0.3 * spread, (shape[0], 1, 1))
    mean = np.broadcast_to(centre + own, shape).ravel()
    return _recorded(_draw(mean, 0.95 * spread, scale.transform, limits, rng), limits)


def _keep_heartsteps_calendar(table: dict[str, Any], shape: tuple[int, int, int]) -> None:
    """Two inputs of HeartSteps have a rhythm that a study file does not record."""
    if isinstance(steps := table.get("steps_yesterday"), np.ndarray):
        table["steps_yesterday"] = np.repeat(steps[:: shape[2]], shape[2])
    if isinstance(spread := table.get("steps_sd_7d"), np.ndarray) and shape[1] > 14:
        spread.reshape(shape)[:, :7] = np.nan


def _draw(
    mean: Floats,
    sd: float,
    transform: Transform,
    limits: tuple[float, float],
    rng: np.random.Generator,
    steady: bool = False,
) -> Floats:
    """Untransformed values whose transforms have this mean and about this SD."""
    if transform == "log":
        if limits[0] == 0:
            return np.asarray(LOG_OFFSET * np.expm1(_bouts(mean - np.log(LOG_OFFSET), sd, rng)))
        return np.asarray(np.exp(rng.normal(mean, sd).clip(max=50)) - LOG_OFFSET)
    if transform == "sqrt":
        return np.asarray(rng.normal(mean, sd).clip(min=0) ** 2)
    above = mean - limits[0]
    if 0 < above.mean() < 2 * sd:  # close to its floor, a measure is skewed
        above = above.clip(min=0.1 * sd)
        shape = (above / sd) ** 2
        gamma = gammaincinv(shape, rng.random(len(shape))) if steady else rng.standard_gamma(shape)
        return np.asarray(limits[0] + gamma * (sd**2 / above))
    return _near(mean, sd, rng)


def _bouts(mean: Floats, sd: float, rng: np.random.Generator) -> Floats:
    """Like steps in half an hour, on the log scale: often none at all, and otherwise a bout of a typical size."""
    typical = max(float(mean.mean()), 0.1 * sd)
    bout = np.maximum(mean, typical + (0.85 * sd**2 + mean.var()) / typical)
    return np.where(rng.random(len(mean)) * bout < mean, _near(bout, 0.4 * sd, rng), 0).clip(0, 50)


def _near(mean: Floats, sd: float, rng: np.random.Generator) -> Floats:
    """Normal draws without the far tails, which no real measure has."""
    return np.asarray(mean + sd * rng.standard_normal(len(mean)).clip(-2.5, 2.5))


def _recorded(values: Floats, limits: tuple[float, float]) -> Floats:
    """To the precision of a device: about a thousandth of the range, and no coarser than whole numbers."""
    decimals = max(0, 3 - int(np.floor(np.log10(limits[1] - limits[0] or 1))))
    return np.asarray(values.round(decimals).clip(*limits) + 0.0)
