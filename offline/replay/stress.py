"""`simulate --stress`: a study in six worlds where what is sent now bears on what happens later."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from offline.replay import wording
from offline.replay.best import best_rule
from offline.replay.differences import Difference, difference
from offline.replay.pilot import component_rows
from offline.replay.runs import Run, summarize
from offline.replay.scenario import Scenario
from offline.replay.truth import Truth
from offline.replay.variants import fixed_baseline
from offline.results import Result, Section, Table
from offline.results.content import Plots
from offline.results.labels import scale_label
from offline.results.numbers import joined, number, signed
from policy import Component, Study
from stepcue.errors import StepcueError
lazy from offline.replay.regret_plots import paired_bars

HEARTSTEPS_NOISE_VARIANCE = 7.35


class Conditions(NamedTuple):
    """In log steps, as HeartSteps measured them."""

    effect: float  # on somebody who has been sent nothing lately
    burden: float
    habituation: float
    story: str


WORLDS = {
    "None": Conditions(0.19, 0, 0, "A send helps a little, and leaves no trace"),
    "Habituation": Conditions(0.5, 0, -0.04, "A send helps a lot at first, and less the more there are"),
    "Burden": Conditions(0.19, -0.02, 0, "A send helps now, and costs about twice that later"),
    "Both": Conditions(0.5, -0.02, -0.04, "A send's help wears off, and it costs later too"),
    "Heavy burden": Conditions(0.19, -0.04, 0, "A send helps now, and costs about four times that later"),
    "A habit forms": Conditions(0, 0.02, 0, "A send does nothing now, and helps later"),
}


class Outcome(NamedTuple):
    """How the policy did in one world."""

    scenario: Scenario
    own: dict[str, Any]
    fixed: dict[str, Any]
    against_fixed: Difference
    best_sends: float  # a day, under the best rule

    @property
    def regret(self) -> float:
        return float(self.own["muer"]["mean"])


@dataclass(repr=False)
class Stress(Result):
    title = "Where would this study do badly?"
    study: Study
    subject: str
    worlds: dict[str, Outcome]
    remarks: list[str]

    @property
    def worse_than_fixed(self) -> list[str]:
        return [name for name, outcome in self.worlds.items() if outcome.against_fixed.is_loss]

    @property
    def weakest(self) -> str:
        """The world with the most regret, among those where fixed randomization does better if there are any."""
        return max(self.worse_than_fixed or self.worlds, key=lambda name: self.worlds[name].regret)

    @property
    def conclusion(self) -> str:
        weakest, policy = self.worlds[self.weakest], self.study.policy
        if failed := [f"“{name}”" for name in self.worse_than_fixed]:
            opening = f"does worse than fixed randomization in the world{'s' * (len(failed) > 1)} {joined(failed)}"
        else:
            opening = "does no worse than fixed randomization in any of these worlds"
        advice = " If that could happen in your trial, try policy.long_run with pooling."
        helps = weakest.scenario.burden and not (policy.long_run and policy.pooling)
        return (
            f"In this replay {self.subject} {opening}. It is weakest in “{self.weakest}”, with a regret of "
            f"{number(weakest.regret)} a decision point against {number(weakest.fixed['muer']['mean'])} for fixed "
            f"randomization: it sends {weakest.own['suggestions_per_day']:.2f} times a day there, and the best policy "
            f"{weakest.best_sends:.2f} times. {wording.unit_sentence(self.study)}{advice if helps else ''}"
        )

    def to_dict(self) -> dict[str, Any]:
        worlds = {
            name: _conditions(outcome.scenario)
            | outcome.own
            | {"fixed": outcome.fixed, "difference": outcome.against_fixed._asdict()}
            | {"best_suggestions_per_day": outcome.best_sends}
            for name, outcome in self.worlds.items()
        }
        mean = sum(outcome.regret for outcome in self.worlds.values()) / len(self.worlds)
        return {
            "worlds": worlds,
            "mean_regret": mean,
            "weakest": self.weakest,
            "worse_than_fixed": self.worse_than_fixed,
        }

    def sections(self) -> Iterator[Section]:
        results = pd.DataFrame(
            {"world": name, "regret": outcome.regret, "fixed": outcome.fixed["muer"]["mean"]}
            | outcome.against_fixed._asdict()
            | {"sent": outcome.own["suggestions_per_day"], "best_sent": outcome.best_sends}
            for name, outcome in self.worlds.items()
        )
        headers = {"world": "World", "regret": "Regret", "fixed": "Regret if fixed", "estimate": "Difference"}
        headers |= {"sent": "Sent a day", "best_sent": "By the best policy"}
        formats = dict.fromkeys(Difference._fields, signed) | dict.fromkeys(("sent", "best_sent"), "{:.2f}".format)
        caption = f"The {wording.regret_label(self.study)}, beside that of {fixed_baseline(self.study).in_words}"
        yield Section("Regret in each world", tables=[Table(caption, results, headers, formats)], plots=self._plots)
        worlds = pd.DataFrame(
            {"world": name, "what happens": WORLDS[name].story} | _conditions(outcome.scenario)
            for name, outcome in self.worlds.items()
        )
        yield Section(
            "The six worlds",
            "To look at one closely, give its numbers to `simulate` as --effect, --burden and --habituation.",
            [Table(f"In {scale_label(self.study)}", worlds, {name: name.capitalize() for name in worlds})],
        )

    def _plots(self) -> Plots:
        outcomes = self.worlds.values()
        regrets = {
            self.subject: [outcome.regret for outcome in outcomes],
            fixed_baseline(self.study).in_words: [outcome.fixed["muer"]["mean"] for outcome in outcomes],
        }
        yield (
            "Regret in each world. Shorter is better.",
            paired_bars(self.worlds, regrets, wording.regret_label(self.study)),
        )
        sent = {
            self.subject: [outcome.own["suggestions_per_day"] for outcome in outcomes],
            "the best policy": [outcome.best_sends for outcome in outcomes],
        }
        yield "How much is sent, and how much should be.", paired_bars(self.worlds, sent, "sent a day")

    def notes(self) -> list[str]:
        return self.remarks

    @property
    def methods(self) -> str:
        plain = self.worlds["None"]
        return (
            f"The study {self.study.name!r} was replayed on {plain.own['users']:,} simulated users in each of six "
            f"worlds. {wording.world_in_words(replace(plain.scenario, effects=None), self.study)} With x the sum of "
            f"earlier sends, decaying by {plain.scenario.decay:g} at each decision point, each world set the average "
            "effect, and added x times the burden to the reward and x times the habituation to the effect, all in "
            "proportion to the outcome's residual SD. Regret was counted against the best threshold rule."
        )

    def glosses(self) -> dict[str, str]:
        return {term: wording.GLOSSES[term] for term in ("Simulated user", "Best policy")} | wording.FATIGUE_GLOSSES


def stress_test(
    scenario: Scenario, trial: pd.DataFrame, fitted_on: pd.DataFrame, study: Study, policy: Component, subject: str
) -> Stress:
    """Play a policy, and fixed randomization, in each of `WORLDS`, scaled by the outcome's residual SD."""
    if scenario.fatigue.matters or scenario.effects:
        raise StepcueError("--stress sets the effect, burden and habituation of its own six worlds; leave those out")
    noise = Truth.fitted(component_rows(fitted_on, study), study, "linear").linear.noise_variance
    scale, worlds = math.sqrt(noise / HEARTSTEPS_NOISE_VARIANCE), {}
    for name, (effect, burden, habituation, _) in WORLDS.items():
        scaled = replace(scenario, effects=[scale * effect], burden=scale * burden, habituation=scale * habituation)
        users = scaled.draw(trial, study, fitted_on)
        own, fixed, best = Run.of(users, policy), Run.of(users, fixed_baseline(study).policy(study)), best_rule(users)
        sends = (
            users.totals(best.policy, threshold=best.threshold)["sent"].sum() / users.world.days[users.sources].sum()
        )
        worlds[name] = Outcome(scaled, summarize([own]), summarize([fixed]), difference([own], [fixed]), float(sends))
    return Stress(study, subject, worlds, list(wording.world_notes(users)))


def _conditions(scenario: Scenario) -> dict[str, Any]:
    return {"effect": (scenario.effects or [0.0])[0], "burden": scenario.burden, "habituation": scenario.habituation}
