"""A rehearsal of any study, in which every reply is checked against plain NumPy as it comes.

Outcomes come late, are corrected and are retracted; points are asked out of order; and phones spend spells offline.
"""

import numpy as np
import pytest

from tests import plain_design as plain


class PlainTrial:
    """It keeps each participant's log as `tests.plain_design` takes it, and what the last night knew of it."""

    def __init__(self, api, study, arms, seed=0):
        """`arms` gives each participant's arm, or None."""
        self.api, self.study, self.arms, self.rng = api, study, arms, np.random.default_rng(seed)
        self.logs = {id: [] for id in arms}
        self.known = {name: {id: {} for id in arms} for name in study.names}
        self.populations, self.late = {}, []
        for id, arm in arms.items():
            api.enrol(id, arm=arm)

    def run(self, days):
        """Returns every point, with the `chances` that plain NumPy gives it."""
        for day in range(days):
            for id in self.arms:
                self.live(id, day)
            self.rng.shuffle(self.late)
            for _ in range(len(self.late) // 2):
                self.report(*self.late.pop())
            self.learn(day)
        return [{"participant": id} | point for id, log in self.logs.items() for point in log]

    def live(self, id, day):
        places = [(name, slot) for name in self.study.names for slot in self.slots(name)]
        places.sort(key=lambda place: (place[1] - 0.5) / self.study.focus(place[0]).slots_per_day)
        if self.rng.random() < 0.3:
            places[-2:] = places[:-3:-1]
        offline = False
        for name, slot in places:
            offline ^= self.rng.random() < (0.4 if offline else 0.12)
            point = self.reach(id, name, day, slot, offline)
            if self.rng.random() < 0.7:
                self.report(id, point)
            if self.rng.random() < 0.4:
                self.late.append((id, point))

    def slots(self, name):
        count = self.study.focus(name).slots_per_day
        return range(1, count + 1) if count <= 8 else (self.rng.choice(count, 8, replace=False) + 1).tolist()

    def reach(self, id, name, day, slot, offline):
        study, log = self.study.focus(name).in_arm(self.arms[id]), self.logs[id]
        context = {key: self.value(spec) for key, spec in study.inputs.items() if self.rng.random() < 0.9}
        point = {"component": name, "day": day, "slot": slot, **dict.fromkeys(study.inputs, np.nan), **context}
        point |= plain.histories(study, log, day, slot)
        dosage, spent, capped = plain.counts(study, log, day, slot)
        available = bool(self.rng.random() < 0.85)
        if offline:
            reply = self.api.fall_back(id, day, slot, available, context, component=name)
            assert not (capped and reply["action"])
            available &= reply["reason"] != "capped"
            chances = self.offline_chances(study, day) * available
        else:
            reply = self.api.decide(id, day, slot, available, context, component=name)
            assert (reply["reason"] == "capped") == (available and capped)
            available &= not capped
            chances = plain.chances(study, self.belief(study, id, point), point, dosage, spent) * available
        given = list(reply["probabilities"].values()) if study.options else [reply["probability"]]
        assert given == pytest.approx(chances, rel=0, abs=1e-9), (id, point)
        assert reply["probability"] == pytest.approx(chances.sum(), rel=0, abs=1e-9)
        assert reply.get("option") == (None, *(study.options or [None]))[reply["action"]]
        point |= {"available": available, "action": reply["action"], "probability": chances.sum(), "chances": chances}
        log.append(point | {"outcome": np.nan, "reason": reply["reason"]})
        return log[-1]

    def offline_chances(self, study, day):
        policy = study.policy
        shares = np.array(policy.allocation.probabilities or [1] * study.option_count, float)
        warming = policy.warm_up and day < policy.warm_up.days
        total = policy.warm_up.probability if warming else np.clip(policy.fallback_probability, *policy.clip)
        return total * shares / (shares.sum() or 1)

    def belief(self, study, id, point):
        known = self.known[study.component]
        if (population := self.populations.get(study.component)) is not None and study.policy.pooling:
            return plain.within(study, population, list(known[id].values()))
        if study.policy.pooling:
            return plain.conditioned(study, plain.prior(study), [one for own in known.values() for one in own.values()])
        return plain.alone(study, known[id], plain.time_of(study, point))

    def report(self, id, point):
        """Give an outcome, correct it, or take it back."""
        place = {"id": id, "day": point["day"], "slot": point["slot"], "component": point["component"]}
        if not np.isnan(point["outcome"]) and self.rng.random() < 0.5:
            point["outcome"] = np.nan
            self.api.retract(**place)
        else:
            point["outcome"] = self.value(self.study.focus(point["component"]).outcome)
            self.api.outcome(**place, value=point["outcome"])

    def learn(self, day):
        assert self.api.update(day)["failures"] == {}
        for name in self.study.names:
            for id, log in self.logs.items():
                study = self.study.focus(name).in_arm(self.arms[id])
                seen = [p for p in log if p["component"] == name and p["available"] and not np.isnan(p["outcome"])]
                self.known[name][id] = {
                    plain.time_of(study, p): plain.observation(study, p, p["chances"]) for p in seen if study.learns
                }
            cohort = [list(own.values()) for own in self.known[name].values() if own]
            if cohort and self.study.focus(name).policy.pooling is True:
                self.populations[name] = plain.estimated_population(self.study.focus(name), cohort)

    def value(self, spec):
        if spec.range is None:
            return str(self.rng.choice(spec.levels))
        low, high = spec.range
        return float(self.rng.integers(low, min(high, low + 1500), endpoint=True))
