"""Replay on one core beside bayesianbandits, and the thesis's whole experiment on every core."""

import tempfile
from contextlib import chdir

import numpy as np
from bayesianbandits import ExponentialForgetting, NormalRegressor
from threadpoolctl import threadpool_limits

from benchmarks.measuring import best_seconds, command_cost, expect, real_trial, show
from offline import read_trial, sample_trial
from offline.replay.scenario import Scenario
from offline.replay.users import SimulatedUsers
from offline.reward.model import small_model
from offline.tables.features import feature_table
from policy import Component, load_study, revise_study

PEER_USERS = 40
USERS = 10_000


def peer_rate(simulated: SimulatedUsers, policy: Component) -> float:
    """Decisions a second with one regressor for each user, and one `sample` and one `partial_fit` a day."""
    world, settings, users = simulated.world, policy.settings, []
    usable = (world.rows["available"] == 1) & ~np.isnan(world.baseline)
    for source in simulated.sources[:PEER_USERS]:
        own = (usable & (world.rows["participant"] == world.participants[source])).to_numpy()
        terms = feature_table(world.rows[own], policy.study).to_numpy()[:, settings.terms]
        nights = np.flatnonzero(np.diff(world.rows["day"][own])) + 1
        days = (np.split(values, nights) for values in (terms, world.baseline[own], world.effects[own, 0]))
        users.append(list(zip(*days, strict=True)))
    of_effect = np.arange(len(settings.terms)) < settings.effects
    forgetting = ExponentialForgetting(settings.gamma) if settings.gamma < 1 else None

    def replay() -> None:
        for seed, days in enumerate(users):
            model = NormalRegressor(10, 1 / settings.noise_variance, forgetting=forgetting, random_state=seed)
            for terms, baseline, effect in days:
                sent = model.sample(terms * of_effect)[0] > 0
                model.partial_fit(terms * (sent[:, None] | ~of_effect), baseline + sent * effect)

    return sum(len(day[0]) for days in users for day in days) / best_seconds(replay)


def peer() -> None:
    study = load_study()
    real, many = read_trial(real_trial("thesis.csv"), study), sample_trial(participants=5000)
    rows = []
    for name, trial, played in [
        ("Full model, 37 participants", real, study),
        ("γ = 0.9", real, revise_study(study, policy={"gamma": 0.9})),
        ("Small model", real, small_model(study)),
        ("5,000 synthetic participants", many, study),
    ]:
        users, policy = Scenario(users=USERS).draw(trial, study), Component(played)
        with threadpool_limits(1):
            ours = users.decisions.sum() / best_seconds(lambda: users.totals(policy, np.arange(USERS)), repeats=9)  # noqa: B023
            theirs = peer_rate(users, policy)
        rates = {"Stepcue": f"{ours / 1e6:.0f} million", "bayesianbandits": f"{theirs:,.0f}"}
        rows.append({"Replay": name, **rates, "Ratio": f"{ours / theirs:,.0f}"})
        expect(ours >= 1500 * theirs, f"replay is 1,500 times as fast as bayesianbandits: {name}")
    show("Decisions a second on one core", rows)


def commands() -> None:
    rows, trial = [], real_trial("thesis.csv")
    command_cost("simulate", trial)  # compiles
    for name, *options in (["simulate"], ["simulate", "--users", "1000000"], ["tune"], ["compare"]):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            cost = command_cost(name, trial, *options)
        expect(cost.seconds < 600 and cost.megabytes < 1000, f"{name} in 10 minutes and 1 GB")
        rows.append({"Command": f"`{' '.join([name, *options])}`", **cost.cells()})
    show("On thesis.csv", rows)
