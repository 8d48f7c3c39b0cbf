"""Sizing a trial by simulation: setting up the world, and searching over sizes or effects."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from offline.inference.effect.formulas import listed
from offline.inference.least_squares import independent_columns
from offline.replay.pilot import checked_pilot
from offline.replay.scenario import Scenario
from offline.replay.users import SimulatedUsers
from offline.sizing import truth
from offline.sizing.noncentral import fewest, smallest
from offline.sizing.question import USUAL_EFFECT, numbers
from offline.sizing.simulated_result import SimulatedPower
from offline.sizing.testing import AVERAGE
from offline.sizing.trials import Run, Trials
from offline.tables.sample import sample_trial
from policy import Component, Study
from stepcue.errors import StepcueError

USUAL_DAYS = 42
MADE_UP_PARTICIPANTS, MADE_UP_ROWS = 500, 500_000
MAX_PARTICIPANTS = 2000
FIRST_SIZE, MAX_GROWTH = 32, 8
MAX_RUNS = 8
CLOSE = 0.04  # a search ends when it expects to move by less than this share


def by_simulation(given: dict[str, Any], sought: str, wanted: float) -> SimulatedPower:
    """`given` has the arguments of `power`."""
    study: Study = given["study"].focus(given["component"]) if given["component"] else given["study"]
    if (given["participants"] or 0) > MAX_PARTICIPANTS:
        raise StepcueError(f"at most {MAX_PARTICIPANTS:,} participants are simulated; use the formula for more")
    moderators = listed(given["moderators"])
    controls = [name for name in listed(given["controls"]) if name not in moderators]
    trials = Trials(_users(study, given, sought), study, moderators, controls, given["trials"], given["level"])
    _require_distinct(trials)
    run = trials.run(given["participants"] or max(FIRST_SIZE, 2 * trials.fewest))
    if (test := given["test"] or AVERAGE) not in run.tests:
        raise StepcueError(f"there is no test {test!r}; expected one of: {', '.join(run.tests)}")
    runs = [run]
    if sought == "participants":
        run, runs = _search_sizes(trials, run, test, wanted)
    elif sought == "effect":
        trials, run = _search_effects(trials, run, test, wanted)
        runs = [run]
    nothing = replace(trials.users, world=truth.without_effects(trials.users.world))
    null = replace(trials, users=nothing).run(run.participants)
    return SimulatedPower(trials, run, runs, null, test, wanted, sought, given, with_trade=given["trade"])


def _users(study: Study, given: dict[str, Any], sought: str) -> SimulatedUsers:
    pilot, availability, random = given["pilot"], numbers(given["availability"]), np.random.default_rng(given["seed"])
    if availability and (pilot is not None or len(availability) > 1):
        raise StepcueError("in a simulation --availability is one number, and a pilot has its own")
    if pilot is None:
        days = given["days"] or USUAL_DAYS
        people = min(MADE_UP_PARTICIPANTS, max(MADE_UP_ROWS // (days * study.slots_per_day), 20))
        trial = sample_trial(study, participants=people, days=days, seed=given["seed"])
    else:
        trial, _ = checked_pilot(pilot, study, study.component, None)
        days = given["days"] or int(trial["day"].max()) + 1
    world_options = {name: given[name] for name in ("heterogeneity", "burden", "habituation", "decay", "seed")}
    users = Scenario(users=1, days=days, **world_options).draw(trial, study)
    world = users.world
    if pilot is None:
        # A made-up trial lacks a few outcomes, but only those that are asked for should be lost.
        baseline = np.nan_to_num(world.baseline, nan=np.nanmean(np.asarray(world.baseline)))
        world = replace(world, baseline=baseline, effects=truth.prior_effects(study, world.rows))
    if availability:
        available = (random.random(len(world.rows)) < availability[0]).astype(np.int64)
        world = replace(world, rows=world.rows.assign(available=available))

    effects, ratios = numbers(given["effect"]), numbers(given["ratio"])
    if not effects and not ratios and sought == "effect" and not np.any(world.effects):
        effects = [USUAL_EFFECT]
    if not effects and not ratios and not np.any(world.effects) and not world.fatigue.matters:
        option = "--effect" if world.kind == "continuous" else "--ratio"
        raise StepcueError(f"the study's prior expects no effect; give the {option} to detect, or a --pilot")
    world = truth.with_effects(world, effects, given["rate"], ratios)
    return replace(users, world=truth.with_losses(world, given["dropout"], given["missing"], random))


def _require_distinct(trials: Trials) -> None:
    """Otherwise no trial could be analysed, and the power would come out as 0 with no word of why."""
    terms, world = ["intercept", *trials.moderators, *trials.controls], trials.users.world
    everybody = replace(trials.users, sources=np.arange(len(world.participants)), cohort=None)
    products = everybody.moments(Component(trials.study), terms)[1].sum(axis=(0, 1))[:-1, :-1]
    for index in sorted(set(range(1, len(terms))) - set(independent_columns(products))):
        raise StepcueError(f"{terms[index]} is constant, or is a combination of the other terms; leave it out")


def _search_sizes(trials: Trials, run: Run, test: str, wanted: float) -> tuple[Run, list[Run]]:
    """Each run predicts the size for the next. The answer is the least size that was seen to have the power."""
    runs = [run]
    while True:
        size, enough = run.participants, run.power(test) >= wanted
        predicted = fewest(partial(run.predicted, test), wanted, 100 * MAX_PARTICIPANTS) or 100 * MAX_PARTICIPANTS
        if enough:
            following = max(predicted, trials.fewest, *(r.participants + 1 for r in runs if r.power(test) < wanted))
            if following >= (1 - CLOSE) * size or len(runs) >= MAX_RUNS:
                return run, runs
        else:
            following = max(min(predicted, MAX_GROWTH * size), math.ceil(size * (1 + CLOSE * max(len(runs) - 3, 0.5))))
            ample = [other for other in runs if other.power(test) >= wanted and size < other.participants <= following]
            if ample:
                return min(ample, key=lambda other: other.participants), runs
            if following > MAX_PARTICIPANTS or (len(runs) > 1 and predicted > 2 * MAX_PARTICIPANTS):
                raise StepcueError(
                    f"{size:,} participants have a power of only {run.power(test):.0%} for the test '{test}', and more "
                    f"than {MAX_PARTICIPANTS:,} would be needed; give a larger effect, or --participants"
                )
        runs.append(run := trials.run(following))


def _search_effects(trials: Trials, run: Run, test: str, wanted: float) -> tuple[Trials, Run]:
    """Scale the whole effect, with all that it depends on, until the power is as wanted within its error."""
    for _ in range(MAX_RUNS):
        if abs(run.power(test) - wanted) <= run.se(test):
            break
        factor = smallest(partial(run.predicted, test, run.participants), wanted, MAX_GROWTH) or MAX_GROWTH
        if abs(factor - 1) < CLOSE:  # the prediction has no more to say, so go by the power that was seen
            factor = 1 + (wanted - run.power(test))
        world = trials.users.world
        scaled = replace(trials.users, world=replace(world, effects=np.asarray(world.effects) * factor))
        trials = replace(trials, users=scaled)
        run = trials.run(run.participants)
    if abs(run.power(test) - wanted) > 3 * run.se(test):
        raise StepcueError(f"no multiple of this effect gives the test '{test}' a power of {wanted:g}")
    return trials, run
