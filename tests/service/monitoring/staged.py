"""Synthetic participants who behave well, or badly in one way each."""

import numpy as np

from service.monitoring.health import Health

PASSWORD, SHARED = "one's own long password", "a password for the staff"
ARMS = ("adaptive", "uniform", "control")
WELL = {"outcomes": 1, "offline": 0}


def live_a_day(api, id, day, rng, available=0.85, outcomes=0.95, offline=0.03, shown=True, slots=range(1, 6), **fixed):
    """After `rng` come the chances of each, and then inputs, or the `outcome`, that always have one value or None."""
    for slot in slots:
        given = {
            "location": str(rng.choice(["home", "work", "other"])),
            "steps_prev_30min": int(rng.integers(200)),
            "steps_yesterday": int(rng.integers(3000, 10000)),
            "steps_sd_7d": int(rng.integers(200, 900)),
            "temperature": int(rng.integers(25)),
            "outcome": min(int(np.exp(rng.normal(3.6, 1.8))), 20000),
        } | fixed
        outcome = given.pop("outcome")
        ask = api.fall_back if rng.random() < offline else api.decide
        action = ask(id, day, slot, bool(rng.random() < available), given)["action"]
        if action and not shown:
            api.put(id, day, slot, "/delivery", {"delivered": False})
        if rng.random() < outcomes:
            api.outcome(id, day, slot, outcome)


def live(api, habits, days, updates=True, seed=0):
    """`habits` has the options of `live_a_day` for each participant. It ends at noon of the day after."""
    rng = np.random.default_rng(seed)
    for day in days:
        for id, habit in habits.items():
            live_a_day(api, id, day, rng, **habit)
        api.set_clock(day + 1)
        if updates:
            api.update()


def enrol_and_live(api, habits, days, **options):
    for id in habits:
        api.enrol(id)
    live(api, habits, range(days), **options)


def examine(api):
    """The trial's health, and each participant's failed checks with their levels and causes."""
    with api.trial.database.reading() as connection:
        health = Health(api.trial, connection)
        standings = health.standings(health.ranked())
    return health, {one.id: {p.check.name: (p.level, p.detail) for p in one.problems} for one in standings}


def live_with_arms(api, days):
    """In `two_nudges`, one participant in each arm, `p1` to `p3`, whose phones all do the same."""
    for number, arm in enumerate(ARMS, 1):
        api.set_clock(days[0])
        api.enrol(f"p{number}", start=days[0], arm=arm)
    for day in days:
        for id in ("p1", "p2", "p3"):
            rng = np.random.default_rng(abs(day))
            for component, slots, most in (("walk", 5, 900), ("diary", 2, 1)):
                for slot in range(1, slots + 1):
                    context = {"stress": int(rng.integers(11))}
                    api.decide(id, day, slot, bool(rng.random() < 0.9), context, component=component)
                    api.outcome(id, day, slot, int(rng.integers(most + 1)), component=component)
        api.set_clock(day + 1)
        api.update()
