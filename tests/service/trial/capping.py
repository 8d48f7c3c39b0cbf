"""Requests in any order, with retries and spells offline, against a cap."""

import random
from itertools import pairwise

from policy import parse_study
from service.audit.audit import audit
from tests.service.driver import on
from tests.service.network import Network

SLOTS = 6


def capped_study(per_day, gap):
    cap = ", ".join(f"{key} = {value}" for key, value in {"per_day": per_day, "gap": gap}.items() if value)
    return parse_study(f"""
        name = "capped"
        slots_per_day = {SLOTS}
        options = ["tip", "praise"]
        outcome = {{ kind = "binary" }}
        [policy]
        allocation = {{ rule = "fixed", probabilities = [0.5, 0.4] }}
        cap = {{ {cap} }}
        fallback_days = 9
    """)


def breaks(cap, sends):
    """Whether sends, each a day and a slot, break the cap."""
    times = sorted(day * SLOTS + slot for day, slot in sends)
    days = [day for day, _ in sends]
    crowded = any(days.count(day) > (cap.per_day or SLOTS) for day in days)
    return crowded or any(later - earlier <= cap.gap for earlier, later in pairwise(times))


def try_to_break_the_cap(api, seed, days=4):
    """The phone takes each two days' points in a random order, while a backend asks for some ahead of it.

    Returns the export, after checking that what was shown keeps the cap and is what the export says.
    """
    rng, id, network = random.Random(seed), f"p{seed}", Network(api.app)
    phone, shown, line = network.phone(api.enrol(id), id, api.folder), {}, ["arrives"]
    phone.sync(on(0))
    network.fate = lambda: line[0] if rng.random() < 0.9 else "reply lost"
    for first in range(0, days, 2):
        points = [(day, slot) for day in (first, first + 1) for slot in range(1, SLOTS + 1)]
        points = rng.sample(points, len(points)) if seed % 2 else points
        for index, (day, slot) in enumerate(points):
            if rng.random() < 0.3:
                line[0] = rng.choice(["arrives", "arrives", "request lost", "reply lost", "busy"])
            if rng.random() < 0.3:
                api.decide(id, *rng.choice(points[index:]))
            if rng.random() < 0.15:
                phone.sync(on(first))
            shown[day, slot] = phone.decide(on(day), slot, rng.random() < 0.9, {})
            assert phone.decide(on(day), slot, True, {}) == 0
    network.fate = lambda: "arrives"
    phone.sync(on(days))

    assert not breaks(api.trial.current().study.policy.cap, [point for point, action in shown.items() if action])
    table = api.export().query("participant == @id")
    assert {(row.day, row.slot): row.action * (row.delivered == 1) for row in table.itertuples()} == shown
    assert audit(api.trial, [id]).differences == []
    return table
