"""Small worlds for any study, and what their users lived through as a trial table."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numba import njit

from offline.replay.kernel.draws import uniform, user_key
from offline.replay.users import SimulatedUsers
from offline.replay.world import World
from policy import Component

INVERSES = {"none": lambda x: x, "log": lambda x: np.exp(x) - 0.5, "sqrt": np.square}
FORWARD = {"none": lambda x: x, "log": lambda x: np.log(x + 0.5), "sqrt": np.sqrt}


@njit
def draw_of(seed, user, time):
    """The number behind a user's action."""
    return uniform(user_key(seed, user), time)


def made_up_world(study, rng, people, days):
    """It has gaps, unavailable points, missing values, and somebody who leaves early. Outcomes stay in range."""
    grid = [range(people), range(days), range(1, study.slots_per_day + 1)]
    rows = pd.MultiIndex.from_product(grid, names=["participant", "day", "slot"]).to_frame(index=False)
    rows = rows[(rng.random(len(rows)) < 0.9) & (rows.day < days - (rows.participant == 1))].reset_index(drop=True)
    size = len(rows)
    rows["available"] = (rng.random(size) < 0.8).astype(int)
    for name, spec in study.inputs.items():
        values = (
            rng.choice(spec.levels, size) if spec.levels else np.rint(rng.uniform(*np.clip(spec.range, 0, 2000), size))
        )
        rows[name] = pd.Series(values).mask(rng.random(size) < 0.1)
    low, high = FORWARD[study.outcome.transform](np.clip(study.outcome.range, -2000, 2000))
    unseen = rng.random(size) < 0.15
    if study.outcome.kind != "continuous":  # a trace does not show what is drawn at an unavailable point
        unseen |= rows.available == 0
    baseline = np.where(unseen, np.nan, low + (high - low) * rng.uniform(0.1, 0.9, size))
    return World(study, rows, baseline, (high - low) * rng.uniform(-0.05, 0.1, (size, study.option_count)))


def made_up_users(study, days, people=3):
    rng = np.random.default_rng(1)
    world, *others = (made_up_world(study.focus(name), rng, people, days) for name in study.names)
    return SimulatedUsers(world, np.arange(people), seed=7, others=others)


def chance_columns(study):
    return [f"probability_{option}" for option in study.options] or ["probability"]


def lived(users):
    """Every component's rows, with the probabilities, actions and outcomes of the replay. User k is participant k."""
    worlds, tables = [users.world, *users.others], []
    for world in worlds:
        study, table = world.study, world.rows.assign(reward=world.baseline, component=world.study.component)
        trace = replace(users, world=world, others=[one for one in worlds if one is not world]).trace(Component(study))
        played = {name: trace.channels[name] for name in ("action", "reward", "capped", "probability")}
        for name, values in (played | dict(zip(chance_columns(study), trace.chances.T, strict=True))).items():
            table[name] = table.get(name, 0.0)
            table.loc[table.available == 1, name] = values
        tables.append(table.assign(outcome=INVERSES[study.outcome.transform](table.reward)))
    return pd.concat(tables, ignore_index=True).astype({"action": int})
