"""The result of sizing a trial by formula."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from offline.results import Result, Section, Table
from offline.results.content import Plots
from offline.results.numbers import number, percent, signed
from offline.sizing import shared
from offline.sizing.formula import Design
from stepcue.output import counted
lazy from offline.sizing.plots import power_curve, trade

PROBABILITIES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
FEW = 10  # participants, below which the formula is rough


@dataclass(repr=False)
class FormulaPower(Result):
    """`participants`, `power` and the `design`'s effect or ratio. `sought` says which of them was found."""

    design: Design
    participants: int
    wanted: float
    sought: str

    @property
    def power(self) -> float:
        return self.design.power(self.participants)

    @property
    def effect(self) -> float | None:
        return self.design.effect

    @property
    def ratio(self) -> float | None:
        return self.design.ratio

    @cached_property
    def trade(self) -> pd.DataFrame:
        """For other probabilities of sending: the mean `gain` at an available point, and the `participants` needed."""
        design = self.design
        own = list(design.probability) if len(design.probability) == 1 else []
        gain = design.rate * (design.ratio - 1) if design.rate and design.ratio else design.effects.mean()
        rows = [
            (chance, chance * gain, replace(design, probability=[chance]).participants(self.wanted), chance in own)
            for chance in sorted({*PROBABILITIES, *own})
        ]
        return pd.DataFrame(rows, columns=["probability", "gain", "participants", "chosen"])

    @property
    def title(self) -> str:
        return shared.TITLE

    @property
    def conclusion(self) -> str:
        return shared.finding(self.sought, self.participants, percent(self.power), self._effect_text)

    @property
    def paragraph(self) -> str:
        """For a grant application."""
        design, shape = self.design, ""
        if design.shape != "constant":
            turning = "" if design.peak is None else f" and turning on day {design.peak:g}"
            start = number(design.initial or 0)
            shape = f" The effect is taken to be {design.shape} in the day, starting from {start}{turning}."
        return (
            f"We will enrol {self.participants:,} participants for {counted(design.days, 'day')}, with "
            f"{counted(design.slots, 'decision point')} a day. We expect them to be available at "
            f"{_share(design.availability)} of these, and will then send with a probability of "
            f"{_share(design.probability)}. This gives a power of {percent(self.power)} to detect {self._effect_text}, "
            f"at the {100 * design.level:g}% level, by the formula of {self._source}.{shape}"
            f"{shared.losses(design.dropout, design.missing)}"
        )

    @property
    def methods(self) -> str:
        terms = self.design.terms
        return (
            f"Power is that of the F test, on {terms} and {self.participants - 2 * terms:,} degrees of freedom, that "
            f"the causal excursion effect is 0 throughout, with the noncentrality of {self._source}."
        )

    def notes(self) -> list[str]:
        notes = [
            "The formula assumes fixed probabilities, and an effect that is the same for everybody. For a bandit, or "
            "effects that differ between people, simulate the study file with --study."
        ]
        effects = self.design.effects
        if effects.min() < -1e-9 and effects.max() > 1e-9:
            notes.append(
                f"This shape changes sign: the effect runs from {signed(effects.min())} to {signed(effects.max())} "
                "SDs. The test finds harm as readily as benefit, so check that you mean it."
            )
        if self.participants < FEW:
            notes.append(f"With fewer than {FEW} participants the formula is rough.")
        return notes

    def glosses(self) -> dict[str, str]:
        return shared.GLOSSES

    def to_dict(self) -> dict[str, Any]:
        design = self.design
        effect = {"rate": design.rate, "ratio": design.ratio} if design.rate else {"effect": design.effect}
        return {
            "participants": self.participants,
            "power": self.power,
            **effect,
            **({"initial": design.initial or 0.0} if design.terms > 1 else {}),
            "sought": self.sought,
            "level": design.level,
            "curve": shared.curve(design.power, self.participants).to_dict("records"),
            "trade": self.trade.to_dict("records"),
            "paragraph": self.paragraph,
        }

    def sections(self) -> Iterable[Section]:
        design = self.design
        answer = {key: value for key, value in self.to_dict().items() if isinstance(value, int | float)}
        headers = {"participants": "Participants", "power": "Power", "level": "Level", "effect": "Average effect (SDs)"}
        headers |= {"initial": "On day 0 (SDs)", "rate": "Rate with nothing sent", "ratio": "Ratio"}
        formats = dict.fromkeys(("power", "level", "rate"), percent) | dict.fromkeys(("effect", "ratio"), number)
        tables = [
            Table("The answer", pd.DataFrame([answer]), headers, formats),
            Table("Power for other sizes", shared.curve(design.power, self.participants), headers, formats),
        ]
        yield Section("Power against participants", "", tables, self._curve)
        yield Section("A paragraph for the grant", self.paragraph)
        if design.effects.any():
            headers = {"probability": "Probability of sending", "gain": self._gain_label}
            headers["participants"] = f"Participants for a power of {percent(self.wanted)}"
            table = Table(
                "Other probabilities",
                self.trade.drop(columns="chosen"),
                headers,
                {"probability": "{:g}".format, "gain": signed},
            )
            text = "If sending helps, participants gain from more of it. The trial learns most near a half."
            yield Section("What participants gain, against how many are needed", text, [table], self._trade)

    @property
    def _source(self) -> str:
        return "Cohn, Qian and Murphy (2023)" if self.design.rate else "Liao, Klasnja, Tewari and Murphy (2016)"

    @property
    def _effect_text(self) -> str:
        if self.design.rate and self.design.ratio:
            return f"a ratio of {number(self.design.ratio)} on a rate of {percent(self.design.rate)}"
        return f"an average effect of {number(self.design.effect or 0)} standard deviations"

    @property
    def _gain_label(self) -> str:
        return f"Gain at an available point ({'in the rate' if self.design.rate else 'SDs'})"

    def _curve(self) -> Plots:
        marked = pd.DataFrame({"participants": [self.participants], "power": self.power})
        figure = power_curve(shared.curve(self.design.power, self.participants, fine=True), marked, self.wanted)
        yield f"The point is this trial, and the grey line a power of {percent(self.wanted)}.", figure

    def _trade(self) -> Plots:
        table = self.trade.set_axis(self.trade["probability"].map("{:g}".format))
        yield "Each point is a probability of sending. Up and to the left is better.", trade(table, self._gain_label)


def _share(values: Sequence[float]) -> str:
    return f"{100 * np.mean(values):.3g}%{' on average' * (len(values) > 1)}"
