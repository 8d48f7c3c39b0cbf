"""Synthetic participants who behave well, or badly in one way each."""

import numpy as np


def live_a_day(api, id, day, rng, available=0.85, outcomes=0.95, offline=0.03, without=(), shown=True, effect=0.5):
    """The arguments after `rng` are the chances of each, the inputs never sent, and the true effect on log steps."""
    for slot in range(1, 6):
        context = {
            "location": str(rng.choice(["home", "work", "other"])),
            "steps_prev_30min": int(rng.integers(200)),
            "steps_yesterday": int(rng.integers(3000, 10000)),
            "steps_sd_7d": int(rng.integers(200, 900)),
            "temperature": int(rng.integers(25)),
        }
        context = {name: value for name, value in context.items() if name not in without}
        ask = api.fall_back if rng.random() < offline else api.decide
        action = ask(id, day, slot, bool(rng.random() < available), context)["action"]
        if action and not shown:
            api.put(id, day, slot, "/delivery", {"delivered": False})
        if rng.random() < outcomes:
            steps = np.exp(rng.normal(3.4 + effect * action, 1.8))
            api.outcome(id, day, slot, min(int(steps), 20000))


def live(api, habits, days, updates=True, seed=0):
    """`habits` has the options of `live_a_day` for each participant. It ends at noon of the day after."""
    rng = np.random.default_rng(seed)
    for day in days:
        for id, habit in habits.items():
            live_a_day(api, id, day, rng, **habit)
        api.set_clock(day + 1)
        if updates:
            api.update()
