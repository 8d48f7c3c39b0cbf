"""The world in which trials are simulated: the pilot's or a made-up one, with the effect that is to be detected."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from offline.inference.least_squares import Floats
from offline.replay.layout import context_terms
from offline.replay.world import Fatigue, World
from offline.sizing.formula import retention
from offline.tables.features import feature_table
from policy import Study
from stepcue.errors import StepcueError


def seen(world: World) -> np.typing.NDArray[np.bool_]:
    """The available points with an outcome."""
    return np.asarray((world.rows["available"].to_numpy() == 1) & ~np.isnan(world.baseline))


def means(world: World) -> Floats:
    """Each row's mean outcome with nothing sent."""
    baseline = np.asarray(world.baseline, float)
    return baseline if world.kind == "continuous" else baseline.clip(*world.study.outcome.range)


def noise_variance(world: World) -> float:
    """Of an outcome around its row's mean."""
    if world.kind == "continuous":
        return float(world.noise.var()) if len(world.noise) else 0.0
    mean = means(world)[seen(world)]
    excess = -1 if world.kind == "binary" else world.noise.var() if len(world.noise) else 0
    return float(np.mean(mean + excess * mean**2))


def outcome_sd(world: World) -> float:
    """At available points, with nothing sent."""
    return float(np.sqrt(means(world)[seen(world)].var() + noise_variance(world)))


def average_effects(world: World) -> Floats:
    """Each option's, on the scale of the transformed outcome."""
    return np.asarray(np.asarray(world.effects)[seen(world)].mean(axis=0))


def prior_effects(study: Study, rows: pd.DataFrame) -> Floats:
    """What each option adds if the prior means are the truth. A fit to made-up outcomes would only add noise."""
    terms = context_terms(study, study.prior.effect)
    priors = [study.prior.effect | study.prior.options.get(option, {}) for option in study.options or [""]]
    coefficients = np.array([[prior[term].mean for term in terms] for prior in priors])
    return np.asarray(feature_table(rows, study, terms).to_numpy() @ coefficients.T)


def with_effects(world: World, effects: Sequence[float], rate: float | None, ratios: Sequence[float]) -> World:
    """Move the average effects to so many SDs, keeping what they depend on; or make them constant ratios."""
    options = world.study.option_count
    if (count := len(effects or ratios)) not in (0, 1, options):
        raise StepcueError(f"{count} effects are given; expected one{f' or {options}' * (options > 1)}")
    if (rate or ratios) and world.kind == "continuous":
        raise StepcueError("--rate and --ratio need a study whose outcome.kind is binary or count; give --effect")
    if rate:
        world = replace(world, baseline=means(world) * rate / means(world)[seen(world)].mean())
    if ratios:
        if means(world)[seen(world)].mean() * max(ratios) > world.study.outcome.range[1]:
            raise StepcueError(f"a ratio of {max(ratios):g} would take the outcome past its range")
        baseline = np.nan_to_num(means(world), nan=float(np.nanmean(means(world))))
        return replace(world, effects=baseline[:, None] * (np.broadcast_to(ratios, options) - 1))
    if effects:
        shift = np.multiply(effects, outcome_sd(world)) - average_effects(world)
        return replace(world, effects=np.asarray(world.effects) + shift)
    return world


def with_losses(world: World, dropout: float, missing: float, random: np.random.Generator) -> World:
    """Participants leave one after another, so that even a small pilot loses just the share that is asked for."""
    owner, day = pd.factorize(world.rows["participant"])[0], world.rows["day"].to_numpy()
    places = (random.permutation(owner.max() + 1) + 0.5) / (owner.max() + 1)
    lost = (places[owner] > retention(day.max() + 1, dropout)[day]) | (random.random(len(day)) < missing)
    return replace(world, baseline=np.where(lost, np.nan, world.baseline))


def without_effects(world: World) -> World:
    return replace(world, effects=np.zeros_like(world.effects), heterogeneity=0.0, fatigue=Fatigue())
