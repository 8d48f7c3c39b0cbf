"""Many trials at once, without a database: phones, the study's own sampler, and the checks of each morning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from offline import sample_trial
from policy import Component, Observations
from policy.history import ACTION, OUTCOME, PROBABILITY
from service.monitoring.checks import CHECKS, silent_days, silent_levels
from service.monitoring.counts import DAYS, FIRST_WEEK, LATER, NO_STUDY_DAY, Layout, Points, move_on
from service.monitoring.health import COLUMN, find, overall_level
from service.monitoring.rules import explain_week, judge_weeks
from service.monitoring.unchanged import explain_unchanged, find_steady, find_unchanged, unchanged_level
from service.trial.calendar import Calendar
from service.trial.trial import StudyVersion
from tests.service.driver import START, on
from tests.service.monitoring.staged import examine

# What goes wrong for a phone that works: at a point, and for a whole day.
UNASKED, BY_FALLBACK, NO_OUTCOME, NO_INPUT, UNSHOWN = 0.02, 0.03, 0.05, 0.03, 0.01
DAY_OFFLINE, DAY_UNTRACKED = 0.01, 0.02
AVAILABLE, RARELY_AVAILABLE = (12, 3), (3, 17)  # beta distributions over people, with means 0.8 and 0.15
HELPED = 0.25  # the share of sends after which the outcome is the better of two


@dataclass
class Phones:
    """One component's points. Each array has shape (participants, days, slots), and `inputs` a further axis."""

    asked: np.ndarray
    available: np.ndarray
    fallback: np.ndarray
    shown: np.ndarray
    inputs: np.ndarray
    outcome: np.ndarray  # with nothing sent
    helped: np.ndarray  # with something sent
    sent: np.ndarray
    capped: np.ndarray
    probability: np.ndarray

    def seen(self, at):
        return np.where(self.sent[at], self.helped[at], self.outcome[at])


class Fault(NamedTuple):
    check: str
    cause: str  # part of what the check must say
    plant: Callable  # given `Phones`, and the index of the participants and days
    applies: Callable = lambda study: True
    needs_a_week: bool = False
    shows_at: str | None = None  # the field of `Phones` without which a point cannot show the fault


def _set(**values):
    def plant(phones, at):
        for name, value in values.items():
            getattr(phones, name)[at] = value

    return plant


FAULTS = {
    "Silent phone": Fault("phones", "", _set(asked=False)),
    "Always offline": Fault("fallback", "by fallback", _set(fallback=True)),
    "No outcomes": Fault("outcomes", "outcomes missing", _set(outcome=np.nan, helped=np.nan)),
    "No inputs": Fault("inputs", "missing at", _set(inputs=np.nan), lambda study: study.inputs),
    "One input missing": Fault(
        "inputs",
        "missing at",
        lambda phones, at: _set(inputs=np.nan)(phones, (*at, ..., 0)),
        lambda study: study.inputs,
    ),
    "Nothing shown": Fault("suggestions", "never shown", _set(shown=False), needs_a_week=True, shows_at="sent"),
    "Never available": Fault("availability", "unavailable at all", _set(available=False), needs_a_week=True),
    "Zero outcomes": Fault(
        "unchanged", "outcome was 0", _set(outcome=0, helped=0), lambda study: study.outcome.kind != "binary", True
    ),
    "Frozen input": Fault(
        "unchanged", " was ", lambda phones, at: _set(inputs=1)(phones, (*at, ..., 0)), lambda study: study.inputs, True
    ),
    "Slots never asked": Fault(
        "points",
        "never asked",
        lambda phones, at: _set(asked=False)(phones, (*at, slice(1, 4, 2))),
        lambda study: study.slots_per_day > 1,
        True,
    ),
}


def deadline(study, fault):
    """In days. A fault needs a week's data where it shows at only a point or two a day."""
    if fault.check in ("phones", "fallback"):
        return 3 if fault.check == "phones" or study.slots_per_day > 1 else DAYS
    is_sparse = study.slots_per_day < 5 or study.policy.allocation.rule == "budget"
    return DAYS if fault.needs_a_week or is_sparse else 3


def make_phones(study, people, days, seed):
    """Contexts and outcomes are those of `sample_trial`. Returns each component's, and whose day is reported late."""
    rng, table = np.random.default_rng(seed), sample_trial(study, participants=people, days=days, seed=seed)
    offline, untracked = (rng.random((people, days, 1)) < share for share in (DAY_OFFLINE, DAY_UNTRACKED))
    everybody = []
    for name, keys in study.components.items():
        rows, shape = (
            table[table.component == name] if "component" in table else table,
            (people, days, keys.slots_per_day),
        )
        inputs = np.empty((*shape, len(study.inputs)))
        for index, (input, spec) in enumerate(study.inputs.items()):
            column = rows[input].map({level: n for n, level in enumerate(spec.levels)}) if spec.levels else rows[input]
            inputs[..., index] = np.where(rng.random(shape) < NO_INPUT, np.nan, column.to_numpy(float).reshape(shape))
        outcome = rows.outcome.ffill().bfill().to_numpy().reshape(shape)
        outcome = np.where(untracked | (rng.random(shape) < NO_OUTCOME), np.nan, outcome)
        better = np.maximum(outcome, np.nan_to_num(np.roll(outcome, 1, axis=1)))
        usual = rng.beta(*(RARELY_AVAILABLE if keys.policy.allocation.rule == "budget" else AVAILABLE), (people, 1, 1))
        phones = Phones(
            rng.random(shape) >= UNASKED,
            rng.random(shape) < usual,
            offline | (rng.random(shape) < BY_FALLBACK),
            rng.random(shape) >= UNSHOWN,
            inputs,
            outcome,
            np.where(rng.random(shape) < HELPED, better, outcome),
            *np.zeros((2, *shape), bool),
            np.zeros(shape),
        )
        if remaining := keys.policy.allocation.remaining:
            place, left = list(study.inputs).index(remaining), usual * np.arange(shape[2])[::-1]
            inputs[..., place] = np.where(np.isnan(inputs[..., place]), np.nan, left.round(1))
        everybody.append(phones)
    return everybody, offline[..., 0]


def plant_faults(study, everybody, size, day):
    """From a day on, the n-th participant of each trial of this size has the n-th fault. Returns those planted."""
    faults = {name: fault for name, fault in FAULTS.items() if fault.applies(study)}
    for place, fault in enumerate(faults.values()):
        for phones in everybody:
            fault.plant(phones, (slice(place, None, size), slice(day, None)))
    return faults


def randomize(study, everybody, size, seed):
    """Fill in the probabilities and sends as the service would, learning each night within each trial of this size."""
    rng, (people, days, _) = np.random.default_rng(seed), everybody[0].asked.shape
    components = [Component(study.focus(name)) for name in study.names]
    states = [np.tile(component.untaught, (people, 1)) for component in components]
    posteriors = [np.tile(component.prior, (people, 1)) for component in components]
    order = sorted(
        ((slot + 0.5) / one.study.slots_per_day, one.index, slot)
        for one in components
        for slot in range(one.study.slots_per_day)
    )
    memory = components[0].memory
    log = np.full((people, days * len(order), memory.width), np.nan)
    followed = [list(study.inputs).index(name) for name in memory.inputs]
    for day in range(days):
        taught = [[] for _ in components]
        oldest = 0 if memory.days is None else max(day - memory.days, 0) * len(order)
        for row, (_, index, slot) in enumerate(order, day * len(order)):
            component, phones, policy = components[index], everybody[index], components[index].study.policy
            who = np.flatnonzero(phones.asked[:, day, slot] & phones.available[:, day, slot])
            past = np.zeros((len(who), len(study.history) + 3))
            if (
                policy.cap
                or policy.allocation.rule == "budget"
                or (component.learns and (study.history or policy.dosage))
            ):
                recalled = (component.recall(log[one, oldest:row], day, slot + 1) for one in who)
                past[:] = np.reshape([(*p.history, p.dosage or 0, p.spent, p.capped) for p in recalled], past.shape)
            phones.capped[who, day, slot] = past[:, -1]
            who, past = who[past[:, -1] == 0], past[past[:, -1] == 0]
            at = (who, day, slot)
            sources = np.column_stack([np.tile([day, slot + 1], (len(who), 1)), phones.inputs[at], past[:, :-3]])
            chances = component.chances(posteriors[index][who], [slot] * len(who), sources, past[:, -3], past[:, -2])
            chances[phones.fallback[at]] = component.fallback_chances(day)
            action = component.actions(chances, rng.random(len(who)))
            phones.sent[at], phones.probability[at] = action > 0, chances.sum(axis=1)

            outcome = np.where(phones.asked[:, day, slot], phones.seen((slice(None), day, slot)), np.nan)
            log[:, row, :ACTION] = index, day, slot + 1
            log[:, row, ACTION], log[:, row, PROBABILITY] = phones.sent[:, day, slot], phones.probability[:, day, slot]
            log[:, row, OUTCOME], log[:, row, OUTCOME + 1 :] = outcome, phones.inputs[:, day, slot, followed]
            time = np.full(len(who), day * phones.asked.shape[2] + slot)
            taught[index].append(
                [part[~np.isnan(outcome[who])] for part in (who, time, sources, action, chances, outcome[who])]
            )
        for index, component in enumerate(components):
            if component.learns:
                slots, seen = (
                    component.study.slots_per_day,
                    Observations(*map(np.concatenate, zip(*taught[index], strict=True))),
                )
                states[index] = component.advance(
                    states[index], [day * slots] * people, [(day + 1) * slots] * people, seen
                )
                trials = np.split(states[index], people // size)
                posteriors[index] = np.concatenate(
                    [component.posteriors(own, component.population(own)) for own in trials]
                )


class Morning(NamedTuple):
    levels: np.ndarray  # of shape (participants, checks)
    red: list[bool]  # for each trial
    explain: Callable  # given a participant and a check


def mornings(study, everybody, late, size):
    """What `status` finds after each day. The reports of a `late` day come only after that morning's update."""
    layout, (people, days) = Layout(study), late.shape
    weeks, calendar = layout.unpack([None] * people), Calendar(START, None, None, [], [])
    decided, version = np.full(people, -1), StudyVersion(1, study)
    for day in range(days):
        dates = np.arange(day + 1 - DAYS, day + 1)[:, None]
        points, unshown = _points(everybody, late, day)
        fresh = layout.count(points, np.full(people, day), [version])
        fresh["stage"] = np.where(dates < 0, NO_STUDY_DAY, np.where(dates < DAYS, FIRST_WEEK, LATER))
        np.add.at(fresh["unshown"], (points.date - day - 1, points.owner, points.component), unshown)
        weeks = move_on(weeks, fresh, np.ones(people, int), dates < day - 1)
        np.maximum.at(decided, points.owner, points.date)

        levels = np.zeros((people, len(CHECKS)), np.int8)
        for name, level in judge_weeks(layout, weeks).items():
            levels[:, COLUMN[name]] = level
        silences = [
            silent_days(calendar, on(day + 1), on(last) if last >= 0 else None, 24 * (day + 1))
            for last in range(-1, day + 1)
        ]
        silent, unchanged, red = np.array(silences)[decided + 1], find_unchanged(layout, weeks), []
        for trial in (slice(first, first + size) for first in range(0, people, size)):
            levels[trial, COLUMN["phones"]] = silent_levels(silent[trial], size)
            if unchanged[trial].any():
                unchanged[trial, list(find_steady(layout, weeks[:, trial]))] = False
        for one in np.flatnonzero(unchanged.any(axis=1)):
            levels[one, COLUMN["unchanged"]] = unchanged_level(layout, np.flatnonzero(unchanged[one]).tolist())
        levels[levels[:, COLUMN["phones"]] > 0, COLUMN["points"]] = 0
        for own in np.split(levels, people // size):
            red.append(
                bool(own.any())
                and overall_level([find(check, own[:, n], size) for n, check in enumerate(CHECKS)]) == "red"
            )

        def explain(one, check, weeks=weeks, unchanged=unchanged):
            if check == "unchanged":
                return explain_unchanged(layout, weeks[:, [one]], np.flatnonzero(unchanged[one]))
            return "" if check == "phones" else explain_week(check, layout, weeks[:, [one]])

        yield Morning(levels, red, explain)


def _points(everybody, late, day):
    """Those of a day and the one before that the service knows of, and which of them were sent but not shown."""
    parts, first = [], max(day - 1, 0)
    for index, phones in enumerate(everybody):
        known = phones.asked[:, first : day + 1].copy()
        known[late[:, day], -1] = False
        who, when, slot = np.nonzero(known)
        at, ones = (who, when + first, slot), np.ones(len(who), int)
        capped, sent = phones.capped[at], phones.sent[at]
        states = phones.available[at] & ~capped, capped, phones.fallback[at], sent, phones.probability[at]
        parts.append(
            (
                *at[:2],
                index * ones,
                slot + 1,
                ones,
                *states,
                phones.seen(at),
                phones.inputs[at],
                sent & ~phones.shown[at],
            )
        )
    *columns, unshown = map(np.concatenate, zip(*parts, strict=True))
    return Points(*columns), unshown


def false_alarms(study, trials, size, days, seed=0):
    """Of healthy trials: the share of days that are red, and by check, of participants named at all in a week."""
    everybody, late = make_phones(study, trials * size, days, seed)
    randomize(study, everybody, size, seed)
    levels, red = zip(*(morning[:2] for morning in mornings(study, everybody, late, size)), strict=True)
    named = np.array(levels).reshape(-1, DAYS, trials * size, len(CHECKS)).any(axis=1)
    return np.mean(red), named.any(axis=2).mean(axis=1), dict(zip(COLUMN, named.mean(axis=(0, 1)), strict=True))


class Named(NamedTuple):
    """Each field has a value for each trial."""

    days: np.ndarray  # until the participant is named with the cause; infinite if never
    traceless: np.ndarray  # by its deadline, the fault had changed nothing in the log


def days_to_name(study, trials, size, start=10, days=24, seed=0):
    """How soon each fault is `Named`."""
    everybody, late = make_phones(study, trials * size, days, seed)
    faults = plant_faults(study, everybody, size, start)
    randomize(study, everybody, size, seed)
    found = {name: np.full(trials, np.inf) for name in faults}
    for day, morning in enumerate(mornings(study, everybody, late, size), 1):
        for place, (name, fault) in enumerate(faults.items() if day > start else ()):
            for trial in np.flatnonzero(np.isinf(found[name]) & (morning.levels[place::size, COLUMN[fault.check]] > 0)):
                if fault.cause in morning.explain(trial * size + place, fault.check):
                    found[name][trial] = day - start
    for place, (name, fault) in enumerate(faults.items()):
        at, traceless = (slice(place, None, size), slice(start, start + deadline(study, fault))), np.zeros(trials, bool)
        if fault.shows_at:
            traceless = ~np.any([getattr(one, fault.shows_at)[at].any(axis=(1, 2)) for one in everybody], axis=0)
        found[name] = Named(found[name], traceless)
    return found


def through_the_service(api, size, days, start, seed=0):
    """One trial with faults, played through a `Driver`. Gives each morning's levels there, and in the simulation."""
    study = api.trial.current().study
    everybody, late = make_phones(study, size, days, seed)
    plant_faults(study, everybody, size, start)
    for one in range(size):
        api.enrol(f"p{one}")
    served = []
    for day in range(days):
        reports = [(one, day - 1) for one in np.flatnonzero(late[:, day - 1]) if day]
        for one, when in [*reports, *((one, day) for one in np.flatnonzero(~late[:, day]))]:
            for name, phones in zip(study.names, everybody, strict=True):
                for slot in np.flatnonzero(phones.asked[one, when]):
                    _play(api, study, name, phones, (one, when, slot))
        api.set_clock(day + 1)
        api.update()
        served.append(examine(api)[0].levels)
    return np.array(served), np.array([morning.levels for morning in mornings(study, everybody, late, size)])


def _play(api, study, component, phones, at):
    context = {
        name: spec.levels[int(value)] if spec.levels else value
        for (name, spec), value in zip(study.inputs.items(), phones.inputs[at].tolist(), strict=True)
        if not np.isnan(value)
    }
    point, ask = (f"p{at[0]}", at[1], int(at[2]) + 1), api.fall_back if phones.fallback[at] else api.decide
    reply = ask(*point, bool(phones.available[at]), context, component=component)
    phones.sent[at], phones.probability[at] = reply["action"] > 0, reply["probability"]
    if phones.sent[at] and not phones.shown[at]:
        api.put(*point, "/delivery", {"delivered": False}, component)
    if not np.isnan(outcome := phones.seen(at)):
        api.outcome(*point, float(outcome), component=component)
