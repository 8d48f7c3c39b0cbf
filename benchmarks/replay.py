"""Replay on one core beside bayesianbandits and the last release, and the thesis's whole experiment on every core."""

import os
import tempfile
from contextlib import chdir

import numpy as np
from bayesianbandits import ExponentialForgetting, NormalRegressor
from threadpoolctl import threadpool_limits

from benchmarks.measuring import best_seconds, command_cost, expect, real_trial, release_python, show
from offline import read_trial, sample_trial
from offline.replay.scenario import Scenario
from offline.replay.users import SimulatedUsers
from offline.reward.model import small_model
from offline.tables.features import feature_table
from policy import Component, load_study, revise_study
from policy.study_file import shipped_study

PEER_USERS = 40
USERS = 10_000
RELEASE_RATE = """
import sys
from benchmarks.measuring import best_seconds
from offline import read_trial
from offline.replay.scenario import Scenario
from policy import Sampler, load_study

study = load_study()
crowd = Scenario(users=int(sys.argv[2])).world(read_trial(sys.argv[1], study), study).crowd
print(crowd.decisions.sum() / best_seconds(lambda: crowd.play(Sampler(study).settings), repeats=25))
"""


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


def own_rate(users: SimulatedUsers, policy: Component, repeats: int = 9) -> float:
    """Decisions a second on this thread, with the setting up of each group."""
    everyone = np.arange(len(users.sources))
    return users.decisions.sum() / best_seconds(lambda: users.totals(policy, everyone), repeats=repeats)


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
            ours, theirs = own_rate(users, policy), peer_rate(users, policy)
        rates = {"Stepcue": f"{ours / 1e6:.0f} million", "bayesianbandits": f"{theirs:,.0f}"}
        rows.append({"Replay": name, **rates, "Ratio": f"{ours / theirs:,.0f}"})
        expect(ours >= 1500 * theirs, f"replay is 1,500 times as fast as bayesianbandits: {name}")
    show("Decisions a second on one core", rows)


def beside_the_release() -> None:
    study, path = load_study(), real_trial("thesis.csv")
    theirs = float(release_python(RELEASE_RATE, path, USERS))
    ours = own_rate(Scenario(users=USERS).draw(read_trial(path, study), study), Component(study), repeats=25)
    expect(ours >= 0.95 * theirs, "the replay's kernel is within 5% of the release's")
    rates = {"Now": f"{ours / 1e6:.1f} million", "The release": f"{theirs / 1e6:.1f} million"}
    show("The kernel's decisions a second on one core", [rates | {"Ratio": f"{ours / theirs:.2f}"}])


def whole_command() -> None:
    """What a user gets: `simulate` with its fixed baseline and its sums, counting only the study's own decisions."""
    study, path, sizes = load_study(), real_trial("thesis.csv"), (2500, 1_000_000)
    few, many = (Scenario(users=size).draw(read_trial(path, study), study) for size in sizes)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        command_cost("simulate", path)  # compiles
        short, long = (min(command_cost("simulate", path, "--users", size).seconds for _ in range(2)) for size in sizes)
        theirs = peer_rate(few, Component(study))
    finally:
        os.sched_setaffinity(0, cores)
    ours = (many.decisions.sum() - few.decisions.sum()) / (long - short)
    expect(ours >= 1500 * theirs, "the whole simulate command is 1,500 times as fast as bayesianbandits")
    rates = {"`stepcue simulate`": f"{ours / 1e6:.0f} million", "bayesianbandits": f"{theirs:,.0f}"}
    show("Decisions a second on one core: a million users less 2,500", [rates | {"Ratio": f"{ours / theirs:,.0f}"}])


def oralytics() -> None:
    """Cohorts of 72 for 70 days, with every point available, as in that trial."""
    study = shipped_study("oralytics")
    trial = sample_trial(study, participants=72, days=70).assign(available=1, probability=0.6)
    users, policy = Scenario(users=USERS).draw(trial, study), Component(study)
    with threadpool_limits(1):
        ours, theirs = own_rate(users, policy), peer_rate(users, policy)
    expect(
        ours >= min(10e6, 500 * theirs), "Oralytics is replayed at 10 million decisions a second, or 500 times the peer"
    )
    rates = {"Stepcue": f"{ours / 1e6:.1f} million", "bayesianbandits": f"{theirs:,.0f}"}
    show("The kernel's decisions a second on one core, for Oralytics", [rates | {"Ratio": f"{ours / theirs:,.0f}"}])


def commands() -> None:
    rows, trial = [], real_trial("thesis.csv")
    command_cost("simulate", trial)  # compiles
    for name, *options in (["simulate"], ["simulate", "--users", "1000000"], ["tune"], ["compare"]):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            cost = command_cost(name, trial, *options)
        expect(cost.seconds < 600 and cost.megabytes < 1000, f"{name} in 10 minutes and 1 GB")
        rows.append({"Command": f"`{' '.join([name, *options])}`", **cost.cells()})
    show("On thesis.csv", rows)
