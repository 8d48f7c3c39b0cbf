"""A synthetic trial, with which every analysis can be tried."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.tables.features import feature_table
from offline.tables.trial import COLUMNS, MAX_DAY
from policy import Study, load_study
from policy.study import LOG_OFFSET, Feature, Input, Transform
from stepcue.errors import StepcueError
from stepcue.progress import progress

Floats = NDArray[np.float64]

MAX_ROWS = 50_000_000
AVAILABLE = 0.8
PROBABILITY = 0.6
MISSING_OUTCOMES = 0.02
# The SD of a participant's own baseline and own effect, as shares of the noise's SD.
OWN_BASELINE, OWN_EFFECT = 0.15, 0.04


def sample_trial(study: Study | None = None, *, participants: int = 37, days: int = 42, seed: int = 0) -> pd.DataFrame:
    """Generate a micro-randomized trial of made-up participants, named ``sim1``, ``sim2`` and so on.

    Inputs follow the scales of the study's features, and the true coefficients are its prior means: for the built-in
    study, those of HeartSteps V1. Each participant has a baseline and an effect of their own around these. Four points
    in five are available, and are randomized with probability 0.6, or as near as the study's limits allow.

    Examples
    --------
    >>> trial = sample_trial(participants=3, days=10)
    >>> len(trial), trial["participant"].iloc[-1]
    (150, 'sim3')
    """
    study = study or load_study()
    shape = (participants, days, study.slots_per_day)
    rows = participants * days * study.slots_per_day
    if participants < 1 or not 1 <= days <= MAX_DAY or rows > MAX_ROWS:
        raise StepcueError(
            f"{participants:,} participants over {days:,} days; expected at least one of each, "
            f"at most {MAX_DAY:,} days and at most {MAX_ROWS:,} rows"
        )
    rng = np.random.default_rng(seed)
    with progress("Generating the trial"):
        person, day, slot = np.indices(shape).reshape(3, -1)
        ids = pd.array([f"sim{number + 1}" for number in range(participants)], dtype="str")
        table: dict[str, Any] = {"participant": ids.take(person), "day": day, "slot": slot + 1}
        table["available"] = (rng.random(rows) < AVAILABLE).astype(np.int64)
        table["probability"] = table["available"] * np.clip(PROBABILITY, *study.policy.clip)
        table["action"] = (rng.random(rows) < table["probability"]).astype(np.int64)
        for name, source in study.inputs.items():
            features = [feature for feature in study.features.values() if feature.input == name]
            table[name] = (
                _levels(source, features, rows, rng) if source.levels else _input(source, features, shape, rng)
            )
        _keep_heartsteps_calendar(table, shape)
        table["outcome"] = _outcomes(pd.DataFrame(table, copy=False), study, person, rng)
    return pd.DataFrame({name: table[name] for name in (*COLUMNS, *study.inputs)}, copy=False)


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
    own = rng.normal(0, 0.3 * scale.sd, (shape[0], 1, 1))
    mean = np.broadcast_to(scale.mean + own, shape).ravel()
    return _recorded(_draw(mean, 0.95 * scale.sd, scale.transform, limits, rng), limits)


def _keep_heartsteps_calendar(table: dict[str, Any], shape: tuple[int, int, int]) -> None:
    """Two inputs of HeartSteps have a rhythm that a study file does not record."""
    if isinstance(steps := table.get("steps_yesterday"), np.ndarray):
        table["steps_yesterday"] = np.repeat(steps[:: shape[2]], shape[2])
    if isinstance(spread := table.get("steps_sd_7d"), np.ndarray) and shape[1] > 14:
        spread[table["day"] < 7] = np.nan


def _outcomes(trial: pd.DataFrame, study: Study, person: NDArray[np.intp], rng: np.random.Generator) -> Floats:
    noise = study.policy.noise_variance**0.5
    baseline, effect = (
        feature_table(trial, study, terms).to_numpy() @ [prior.mean for prior in terms.values()]
        + rng.normal(0, own * noise, person[-1] + 1)[person]
        for terms, own in ((study.prior.baseline, OWN_BASELINE), (study.prior.effect, OWN_EFFECT))
    )
    mean = baseline + trial["action"].to_numpy() * effect
    outcomes = _recorded(_draw(mean, noise, study.outcome.transform, study.outcome.range, rng), study.outcome.range)
    return np.where(rng.random(len(trial)) < MISSING_OUTCOMES, np.nan, outcomes)


def _draw(
    mean: Floats, sd: float, transform: Transform, limits: tuple[float, float], rng: np.random.Generator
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
        return np.asarray(limits[0] + rng.gamma((above / sd) ** 2, sd**2 / above))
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
