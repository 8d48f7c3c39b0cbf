"""A participant's life as a seeded run of steps in any order, beside a plain model of what should happen."""

import random

import pandas as pd

from policy import load_study, revise_study
from service.audit.audit import audit
from service.nightly.amend import amend
from tests.service.driver import START, home, on
from tests.service.network import Network

SLOTS, FOR_GOOD = 3, 500
STUDY = revise_study(load_study(), slots_per_day=SLOTS, policy={"clip": [0.5, 0.9], "fallback_probability": 0.6})
STEPS = {
    "reach_a_point": 30,
    "decide_ahead": 5,
    "lose_or_regain_the_network": 6,
    "sync": 6,
    "correct_or_retract": 5,
    "pause": 4,
    "pause_a_silent_phone": 2,
    "resume": 8,
    "cancel_a_booking": 1,
    "change_the_end": 1,
    "move": 1,
    "update": 4,
    "amend": 1,
}


class Life:
    """`api` is a real trial of `STUDY` with nobody enrolled. The model keeps days as numbers, and pauses as a set."""

    def __init__(self, api, seed):
        self.api, self.rng, self.id = api, random.Random(seed), f"life-{seed}"
        self.day, self.slot, self.network = 0, 1, Network(api.app)
        api.set_clock(0)
        self.phone = self.network.phone(api.enrol(self.id, start=-2), self.id, api.folder)
        self.phone.sync(on(0))
        self.paused, self.end, self.withdrawn, self.erased = set(), None, None, False
        self.line, self.has_heard_of_a_stop = "arrives", False
        self.network.fate = lambda: self.line
        self.stopped_points = 0
        self.shown, self.followed, self.ahead, self.outcomes = {}, set(), set(), {}

    def live(self, steps):
        leaving = self.rng.choice([None, "withdraw", "withdraw", "erase"])
        for step in range(steps):
            if leaving and step == steps * 3 // 4:
                getattr(self, leaving)()
            [name] = self.rng.choices(list(STEPS), list(STEPS.values()))
            if not self.erased or name in ("reach_a_point", "lose_or_regain_the_network", "sync", "update"):
                getattr(self, name)()
        self.line = "arrives"
        assert self.phone.sync(on(self.day))
        self.update()
        self.check_the_record()
        return self

    def state(self, day):
        if self.erased or self.withdrawn is not None:
            return "withdrawn"
        return "ended" if self.end is not None and day > self.end else "paused" if day in self.paused else "active"

    def reach_a_point(self):
        point, available = (self.day, self.slot), self.rng.random() < 0.85
        asks, queued = not self.phone.state["stopped"], len(self.phone.state["outbox"])
        shown = self.phone.should_suggest(on(self.day), self.slot, available, {"steps_yesterday": 31337})
        if self.line == "arrives":
            self.has_heard_of_a_stop = self.state(self.day) != "active"
        self.stopped_points += self.has_heard_of_a_stop
        assert not (shown and self.has_heard_of_a_stop)
        outbox = self.phone.state["outbox"]
        if self.line != "arrives" and len(outbox) > queued and outbox[-1][2].get("scheduled", True):
            self.followed.add(point)
        if asks:
            self.shown[point] = shown
            self.set_outcome(point, self.rng.randrange(1000))
        self.day, self.slot = self.day + self.slot // SLOTS, self.slot % SLOTS + 1
        self.api.set_clock(self.day)

    def decide_ahead(self):
        day = self.day + self.rng.randrange(2)
        slot = self.rng.randint(self.slot if day == self.day else 1, SLOTS)
        reply = self.api.decide(self.id, day, slot)
        if self.state(day) == "active":
            assert reply["reason"] == "randomized"
            self.ahead.add((day, slot))
        else:
            assert (reply["action"], reply["reason"]) == (0, self.state(day))

    def lose_or_regain_the_network(self):
        self.line = self.rng.choice(["arrives", "arrives", "request lost", "reply lost"])

    def sync(self):
        if self.phone.sync(on(self.day)) and self.state(self.day) != "withdrawn":
            self.has_heard_of_a_stop = False  # it has a new schedule, which knows of the bookings

    def correct_or_retract(self):
        if self.shown:
            self.set_outcome(self.rng.choice(list(self.shown)), self.rng.choice([None, 5]))

    def set_outcome(self, point, value):
        if self.phone.state["stopped"]:
            return
        if value is None:
            self.phone.retract_outcome(on(point[0]), point[1])
        else:
            self.phone.record_outcome(on(point[0]), point[1], value)
        self.outcomes[point] = value

    def pause(self):
        first = self.day + self.rng.choice([0, 0, 0, 1, 2, 20])
        until = self.rng.choice([None, first + 1, first + 2])
        kept = set(self.paused)
        if FOR_GOOD - 1 in kept and (booked := max(set(range(-1, FOR_GOOD)) - kept) + 1) > self.day:
            kept = {day for day in kept if day < booked}
        wanted = {day for day in kept if day < first} | set(range(first, until or FOR_GOOD))
        self.instruct("pause", wanted, date=first, until=until)

    def pause_a_silent_phone(self):
        self.sync()
        self.line = "request lost"
        self.reach_a_point()
        self.pause()
        self.reach_a_point()

    def resume(self):
        back = self.day + self.rng.choice([0, 0, 0, 1, 2, 365])
        kept = {day for day in self.paused if day < back}
        still_paused = range(max(kept), back) if kept and max(kept) >= self.day else ()
        self.instruct("resume", kept | set(still_paused), date=back)

    def cancel_a_booking(self):
        if starts := [day for day in sorted(self.paused) if day > self.day and day - 1 not in self.paused]:
            first = self.rng.choice(starts)
            back = min(set(range(first, FOR_GOOD + 1)) - self.paused)
            self.instruct("cancel-pause", self.paused - set(range(first, back)), date=first)

    def instruct(self, what, wanted, **days):
        body = {name: str(on(day)) for name, day in days.items() if day is not None}
        self.api.call("POST", f"{home(self.id)}/{what}", body, status=(200, 409))
        if self.api.reply.status_code == 409:  # only where today would come between two days that are numbered already
            assert self.day in self.paused - wanted
            assert any(day > self.day for day, _ in self.ahead)
        elif self.withdrawn is None:
            self.paused = wanted
        details = self.api.call("GET", home(self.id))
        spans = [[FOR_GOOD if when is None else _day(when) for when in pause.values()] for pause in details["pauses"]]
        assert {day for first, back in spans for day in range(first, back)} == self.paused
        assert details["state"] == self.state(self.day)

    def change_the_end(self):
        self.end = self.rng.choice([None, None, self.day, self.day + 3])
        self.api.call("PATCH", home(self.id), {"end_date": None if self.end is None else str(on(self.end))})

    def move(self):
        self.phone.record_move(self.rng.choice(["UTC", "GMT+01:00", "America/Detroit"]))

    def update(self):
        assert self.api.update()["failures"] == {}

    def amend(self):
        changes = {"gamma": self.rng.choice([0.9, 1.0]), "fallback_probability": self.rng.choice([0.5, 0.7])}
        amend(self.api.trial, revise_study(self.api.trial.current().study, policy=changes))

    def withdraw(self):
        self.api.call("POST", f"{home(self.id)}/withdraw")
        self.withdrawn = self.day

    def erase(self):
        self.api.call("DELETE", home(self.id))
        self.erased = True

    def check_the_record(self):
        table = self.api.export().query("participant == @self.id")
        rows = {(_day(str(row.date)), row.slot): row for row in table.itertuples()}
        assert self.phone.state["stopped"] == (self.state(self.day) == "withdrawn")
        assert not (self.phone.state["stopped"] and "31337" in self.phone.storage.read_text())
        assert audit(self.api.trial).differences == []
        if self.erased:
            assert not rows
            return
        assert not table.dropna(subset="day").duplicated(["day", "slot"]).any()
        assert all(rows[point].reason == "fallback" for point in self.followed)
        for point, shown in self.shown.items():
            assert shown == (point in rows and rows[point].delivered == 1), point
        for point, row in rows.items():
            after_leaving = self.withdrawn is not None and point[0] > self.withdrawn
            expected = None if after_leaving else self.outcomes.get(point)
            assert (None if pd.isna(row.outcome) else row.outcome) == expected, point


def _day(text):
    return (pd.Timestamp(text).date() - START).days
