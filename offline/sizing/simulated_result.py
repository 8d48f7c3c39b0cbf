"""The result of sizing a trial by simulation."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from offline.results import Result, Section, Table
from offline.results.content import Plots
from offline.results.labels import a_send, scale_label
from offline.results.numbers import joined, number, percent, signed
from offline.sizing import shared, truth
from offline.sizing.noncentral import fewest, smallest
from offline.sizing.testing import AVERAGE
from offline.sizing.trials import Run, Trials
from policy import Study, revise_study
from stepcue.output import counted
lazy from offline.sizing.plots import power_curve, trade

CLIPS = ((0.5, 0.5), (0.4, 0.6), (0.3, 0.7), (0.2, 0.8), (0.1, 0.9), (0.05, 0.95))
TRADE_SHARE = 4  # other limits get one trial in so many
_HEADERS = {"participants": "Participants", "power": "Power", "se": "Its Monte Carlo error", "test": "Test"}
_PERCENTS = dict.fromkeys(("power", "se", "false_findings", "false_findings_se", "rate"), percent)


@dataclass(repr=False)
class SimulatedPower(Result):
    """`participants` and `power` are for the chosen `test`, and `tests` has them all. `null` has no effect."""

    trials: Trials
    run: Run
    runs: list[Run]
    null: Run
    test: str
    wanted: float
    sought: str
    given: dict[str, Any]
    with_trade: bool

    @property
    def participants(self) -> int:
        return self.run.participants

    @property
    def power(self) -> float:
        return self.run.power(self.test)

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Each test's `power` and rate of `false_findings`, with their Monte Carlo errors."""
        rows = {n: (self.run.power(n), self.run.se(n), self.null.power(n), self.null.se(n)) for n in self.run.tests}
        return pd.DataFrame.from_dict(rows, "index", columns=["power", "se", "false_findings", "false_findings_se"])

    @cached_property
    def effects(self) -> pd.DataFrame:
        """Each option's true average effect: its `amount` on the transformed scale, in SDs, and perhaps as a ratio."""
        world = self.trials.users.world
        amounts = truth.average_effects(world)
        table = pd.DataFrame({"amount": amounts, "effect": amounts / truth.outcome_sd(world)})
        if world.kind != "continuous":
            table["ratio"] = 1 + amounts / truth.means(world)[truth.seen(world)].mean()
        return table.set_axis(list(world.study.options) or [a_send(world.study)])

    @cached_property
    def trade(self) -> pd.DataFrame:
        """For other clip limits: the mean `gain` at an available point, and about how many `participants` it takes."""
        study, rows = self.trials.study, []
        own = study.policy.clip
        for clip in () if study.policy.allocation.rule == "fixed" else sorted({*CLIPS, own}, key=lambda c: c[1] - c[0]):
            other = replace(self.trials, study=revise_study(study, policy={"clip": clip}))
            other.count = max(other.count // TRADE_SHARE, 50)
            run = self.run if clip == own else other.run(self.participants)
            needed = fewest(partial(run.predicted, self.test, factor=self._anchor), self.wanted, 10**6)
            needed = self.participants if clip == own and self.sought != "power" else needed
            rows.append((*clip, run.gain, needed, clip == own))
        return pd.DataFrame(rows, columns=["least", "most", "gain", "participants", "chosen"])

    def report(self, path: str | Path) -> None:
        self.with_trade = True
        super().report(path)

    def save(self, folder: str | Path) -> None:
        self.with_trade = True
        super().save(folder)

    @property
    def title(self) -> str:
        return shared.TITLE

    @property
    def conclusion(self) -> str:
        row = self.tests.loc[self.test]
        power = f"{percent(row['power'])} (± {percent(row['se'])})"
        finding = shared.finding(self.sought, self.participants, power, self._effect_text)
        return f"{finding} With no effect, {percent(row['false_findings'])} of simulated trials found one."

    @property
    def paragraph(self) -> str:
        """For a grant application."""
        study, row = self.trials.study, self.tests.loc[self.test]
        days, slots = int(self.trials.users.world.rows["day"].max()) + 1, study.slots_per_day
        return (
            f"We will enrol {self.participants:,} participants for {counted(days, 'day')}, with "
            f"{counted(slots, 'decision point')} a day. {' '.join(_design(study))} In "
            f"{self.trials.count:,} trials simulated with the study's own algorithm, on {self._source}, the power to "
            f"detect {self._effect_text} was {percent(row['power'])} (Monte Carlo error {percent(row['se'])}) at the "
            f"{100 * self.run.level:g}% level. With no effect, {percent(row['false_findings'])} of trials found one."
            f"{shared.losses(self.given['dropout'], self.given['missing'])}"
        )

    @property
    def methods(self) -> str:
        trials, world = self.trials, self.trials.users.world
        estimator = (
            "the ratio estimator of Qian et al. (2021)" if trials.as_ratio else "weighted and centred least squares"
        )
        terms = {"controls": trials.controls, "moderators": trials.moderators}
        adjusted = "".join(f" The {kind} were {joined(names)}." for kind, names in terms.items() if names)
        arms = " Arms were compared by Welch's test on participants' mean outcomes." if trials.study.arms else ""
        burden, habituation, decay, _ = world.fatigue
        tiring = f" Sends had a burden of {burden:g} and a habituation of {habituation:g}, decaying by {decay:g}."
        return (
            f"For each size, {trials.count:,} trials of the study {trials.study.name!r} were simulated. Participants "
            f"were drawn with replacement from {len(world.participants):,} in {self._source}, with fresh noise at "
            f"every point.{tiring * world.fatigue.matters} Each trial was analysed by {estimator}, with errors "
            f"clustered by participant and corrected as by Mancl and DeRouen (2001).{adjusted}{arms} Each test stood "
            "alone, with no adjustment for their number."
        )

    def notes(self) -> list[str]:
        notes, world = [], self.trials.users.world
        if self.given["pilot"] is None and len(world.study.names) > 1:
            notes.append(f"This is the component {world.study.component}. For another, give --component.")
        if self.given["effect"] is None and self.given["ratio"] is None and self.sought != "effect":
            source = "the study's prior means" if self.given["pilot"] is None else "the pilot's, which is an estimate"
            notes.append(f"The effect is {source}. Give the least that would matter with --effect or --ratio.")
        if world.fatigue.habituation:
            notes.append("The effect shown is that of a first send. Habituation then changes it in the trials.")
        if not world.deviations:
            notes.append("Everybody has the same effect here. If people differ (--heterogeneity), more are needed.")
        if world.kind != "continuous" and not self.trials.as_ratio:
            notes.append(
                "With controls or moderators the tests are of differences, as under `effect --scale difference`."
            )
        return notes

    def glosses(self) -> dict[str, str]:
        return shared.GLOSSES | {
            "Monte Carlo error": "How much a simulated share would vary with other random numbers: the figure after ±.",
            "Clip limits": "The least and the greatest probability of sending that the sampler may use.",
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            "participants": self.participants,
            **self.tests.loc[self.test].to_dict(),
            **self.effects.mean().to_dict(),
            "test": self.test,
            "tests": self.tests.to_dict("index"),
            **({"options": self.effects.to_dict("index")} if len(self.effects) > 1 else {}),
            "sought": self.sought,
            "level": self.run.level,
            "trials": self.trials.count,
            "simulated": self._simulated.to_dict("records"),
            "curve": self._curve().to_dict("records"),
            **({"trade": self.trade.to_dict("records")} if self.with_trade else {}),
            "paragraph": self.paragraph,
        }

    def sections(self) -> Iterable[Section]:
        headers = _HEADERS | {"false_findings": "Found with no effect", "false_findings_se": "Its Monte Carlo error"}
        scale = scale_label(self.trials.study)
        effect_headers = {"sent": "Sent", "amount": f"Change in {scale}", "effect": "In SDs", "ratio": "Ratio"}
        tests = self.tests.reset_index(names="test")
        tests.insert(1, "participants", self.participants)
        tables = [
            Table(f"Each test, over {self.trials.count:,} simulated trials", tests, headers, _PERCENTS),
            Table(
                "The true average effect",
                self.effects.reset_index(names="sent"),
                effect_headers,
                dict.fromkeys(self.effects, number),
            ),
            Table("Power for other sizes, scaled from this one's trials", self._curve(), _HEADERS, _PERCENTS),
        ]
        yield Section("Power against participants", "", tables, self._curve_plot)
        yield Section("A paragraph for the grant", self.paragraph)
        if self.with_trade and len(self.trade):
            headers = {"least": "Least probability", "most": "Greatest probability", "gain": self._gain_label}
            headers |= {"participants": f"Participants for a power of {percent(self.wanted)}", "chosen": "This study"}
            formats = {"least": "{:g}".format, "most": "{:g}".format, "gain": signed}
            text = (
                "Wider clip limits let the sampler act on what it learns, but leave less to compare. The gain is at an "
                "available point, against never sending. Sizes for other limits are scaled from fewer trials: confirm "
                "one before you choose it."
            )
            table = Table("Other clip limits", self.trade, headers, formats)
            yield Section("What participants gain, against how many are needed", text, [table], self._trade_plot)
        if len(self.runs) > 1:
            table = Table("The sizes that were simulated", self._simulated, _HEADERS, _PERCENTS)
            yield Section("The search", tables=[table], folded=True)

    @cached_property
    def _anchor(self) -> float:
        """What makes scaled powers pass through the simulated one, unless that is too extreme to tell much."""
        factor = smallest(partial(self.run.predicted, self.test, self.participants), self.power, 2)
        return factor if factor and 0.3 < self.power < 0.95 else 1.0

    @property
    def _source(self) -> str:
        return "made-up data that follows the study file" if self.given["pilot"] is None else "a pilot's data"

    @property
    def _effect_text(self) -> str:
        is_ratio = "ratio" in self.effects
        each = self.effects["ratio" if is_ratio else "effect"].map(number)
        kind, unit = ("a ratio of", "") if is_ratio else ("an average effect of", " standard deviations")
        if each.nunique() == 1:
            sizes = f"{kind} {each.iloc[0]}{unit}{' for each option' * (len(each) > 1)}"
        else:
            sizes = f"{kind} {joined(f'{size}{unit} for {option}' for option, size in each.items())}"
        return sizes if self.test == AVERAGE else f"the effect of {self.test}, given {sizes}"

    @property
    def _gain_label(self) -> str:
        return f"Gain in {scale_label(self.trials.study)}"

    @property
    def _simulated(self) -> pd.DataFrame:
        rows = sorted((run.participants, run.power(self.test), run.se(self.test)) for run in self.runs)
        return pd.DataFrame(rows, columns=["participants", "power", "se"])

    def _curve(self, fine: bool = False) -> pd.DataFrame:
        return shared.curve(partial(self.run.predicted, self.test, factor=self._anchor), self.participants, fine)

    def _curve_plot(self) -> Plots:
        caption = (
            "The points were simulated, and have 95% intervals. The curve is scaled from the chosen size's trials."
        )
        yield caption, power_curve(self._curve(fine=True), self._simulated, self.wanted)

    def _trade_plot(self) -> Plots:
        table = self.trade.set_axis([f"{row.least:g} to {row.most:g}" for row in self.trade.itertuples()])
        caption = "Each point is a pair of clip limits, and this study's is orange. Up and to the left is better."
        yield caption, trade(table, self._gain_label)


def _design(study: Study) -> Iterator[str]:
    """The sentences of a grant that say how sends are randomized."""
    policy, who = study.policy, "those who are available"
    if study.arms:
        arms = (
            name if arm.probability is None else f"{name} (a fixed probability of {arm.probability:g})"
            for name, arm in study.arms.items()
        )
        yield f"They will be randomized among the arms {joined(arms)}."
    own = [name for name, arm in study.arms.items() if arm.probability is None]
    if own or not study.arms:
        fixed = policy.allocation.probabilities
        low, high = (sum(fixed), sum(fixed)) if fixed else policy.clip
        chance = f"of {low:g}" if low == high else f"that adapts between {low:g} and {high:g}"
        if policy.warm_up:
            chance += f", after {counted(policy.warm_up.days, 'day')} at {policy.warm_up.probability:g}"
        who = f"In {joined(own)}, {who}" if own else who.capitalize()
        yield f"{who} will be sent {a_send(study)} with a probability {chance}."
    if policy.cap and policy.cap.per_day:
        yield f"A cap allows at most {counted(policy.cap.per_day, 'send')} a day."
    if len(study.names) > 1:
        yield f"The trial is sized for its component {study.component}."
