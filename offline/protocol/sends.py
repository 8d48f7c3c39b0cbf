"""How much a study will send, found by replaying made-up participants."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from offline.replay.pilot import component_rows, counted_components
from offline.replay.users import SimulatedUsers
from offline.replay.world import World
from offline.tables.features import feature_table
from offline.tables.sample import AVAILABLE, sample_trial
from policy import Component, Study

WEEKS = 12
COHORT = 64
POINTS = 120_000  # that are replayed at most, so a study with many slots has fewer users
CLEAR_EFFECT = 1.0  # in SDs of the noise


def made_up_trial(study: Study) -> pd.DataFrame:
    """Contexts and availability for `WEEKS` weeks. Caps are left for the replay to apply."""
    components = {
        name: keys.model_copy(update={"policy": keys.policy.model_copy(update={"cap": None})})
        for name, keys in study.components.items()
    }
    uncapped = study.model_copy(update={"components": components, "arms": {}})
    return sample_trial(uncapped, participants=_users(study), days=7 * WEEKS)


def sends_a_day(trial: pd.DataFrame, study: Study, effect: float | None = None) -> tuple[float, float]:
    """A participant's expected sends a day in the first week and the last.

    Outcomes are as the prior expects, unless `effect` gives that of every send, in SDs of the noise.
    """
    world = _world(trial, study)
    if effect is not None:
        world = replace(world, effects=np.full_like(world.effects, effect * study.policy.noise_variance**0.5))
    others = [_world(trial, study.focus(name)) for name in counted_components(study)]
    trace = SimulatedUsers(world, np.arange(len(world.participants)), others=others).trace(Component(study))
    weeks = trace.time // (7 * study.slots_per_day)
    first, last = (float(trace.channels["probability"][weeks == week].mean()) for week in (0, WEEKS - 1))
    return first * AVAILABLE * study.slots_per_day, last * AVAILABLE * study.slots_per_day


def _users(study: Study) -> int:
    points = 7 * WEEKS * sum(keys.slots_per_day for keys in study.components.values())
    return min(max(POINTS // points, 2), COHORT)


def _world(trial: pd.DataFrame, study: Study) -> World:
    rows, prior = component_rows(trial, study), study.prior
    means = [[term.mean for term in prior.of_option(option).values()] for option in study.options or [None]]
    world = World(
        study,
        rows,
        baseline=feature_table(rows, study, prior.baseline).to_numpy()
        @ [term.mean for term in prior.baseline.values()],
        effects=feature_table(rows, study, prior.effect).to_numpy() @ np.transpose(means),
    )
    if world.kind != "continuous":
        return world
    return replace(world, noise=ndtri(np.linspace(0.001, 0.999, 999)) * study.policy.noise_variance**0.5)
