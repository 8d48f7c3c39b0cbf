"""The sample size of a trial with fixed probabilities (Liao et al. 2016; Cohn, Qian and Murphy 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from offline.inference.least_squares import Floats
from offline.sizing.noncentral import f_power, fewest, smallest
from stepcue.errors import StepcueError

SHAPES = ("constant", "linear", "quadratic")
MAX_PARTICIPANTS = 10**9
MAX_FACTOR = 1e4  # by which an effect is scaled in the search for the smallest


def retention(days: int, dropout: float) -> Floats:
    """The share of participants still there on each day, if `dropout` of them leave at a steady rate."""
    return 1 - dropout * (np.arange(days) + 0.5) / days


@dataclass(frozen=True)
class Design:
    """A continuous outcome has an `effect`, in its SDs; a binary one has a `rate` and a `ratio`. See `power`."""

    days: int
    slots: int
    probability: Sequence[float]
    availability: Sequence[float]
    effect: float | None
    shape: str
    initial: float | None
    peak: float | None
    rate: float | None
    ratio: float | None
    dropout: float
    missing: float
    level: float

    def __post_init__(self) -> None:
        for name in ("probability", "availability"):
            if (count := len(getattr(self, name))) not in (1, self.days):
                raise StepcueError(f"{name} has {count} values; expected one, or one for each of the {self.days} days")
        if self.shape not in SHAPES:
            raise StepcueError(f"the shape is {self.shape!r}; expected {', '.join(SHAPES)}")
        if self.rate and self.shape != "constant":
            raise StepcueError("a binary outcome's ratio is constant; leave out --shape")
        if self.initial is not None and self.shape == "constant":
            raise StepcueError("--initial needs --shape linear or --shape quadratic")
        if (self.peak is None) == (self.shape == "quadratic"):
            raise StepcueError("--shape quadratic and --peak, the day on which the effect turns, go together")
        if self.days < self.terms:
            raise StepcueError(f"a {self.shape} effect needs at least {self.terms} days")
        if self.rate and self.ratio and self.rate * self.ratio > 1:
            raise StepcueError(f"a rate of {self.rate:g} times a ratio of {self.ratio:g} is more than 1")
        _ = self.effects

    @property
    def terms(self) -> int:
        return 1 + SHAPES.index(self.shape)

    @cached_property
    def effects(self) -> Floats:
        """On each day: in SDs, or the log of the ratio."""
        mean, day = np.log(self.ratio) if self.ratio else self.effect or 0.0, np.arange(self.days, dtype=float)
        if self.shape == "constant":
            return np.full(self.days, mean)
        rise, initial = day if self.peak is None else day * (2 * self.peak - day), self.initial or 0.0
        if abs(rise.mean()) < 1e-9:
            raise StepcueError(
                f"a quadratic that turns on day {self.peak:g} has its first value as its mean; move --peak"
            )
        return np.asarray(initial + (mean - initial) * rise / rise.mean())

    @cached_property
    def noncentrality(self) -> float:
        """What each participant adds."""
        probability = np.asarray(self.probability)
        seen = np.asarray(self.availability) * retention(self.days, self.dropout) * (1 - self.missing)
        information = seen * probability * (1 - probability) * self.effects**2
        if self.rate:
            information *= self.rate / ((1 - probability) * np.exp(-self.effects) + probability - self.rate)
        return float(self.slots * information.sum())

    def power(self, participants: int) -> float:
        return f_power(self.terms, participants - 2 * self.terms, participants * self.noncentrality, self.level)

    def participants(self, wanted: float) -> int | None:
        return fewest(self.power, wanted, MAX_PARTICIPANTS)

    def scaled(self, factor: float) -> Self:
        """With the effect on every day, or the log of the ratio, multiplied by this."""
        if self.ratio:
            return replace(self, ratio=self.ratio**factor)
        return replace(self, effect=(self.effect or 0) * factor, initial=self.initial and self.initial * factor)

    def with_smallest_effect(self, participants: int, wanted: float) -> Self:
        """The effect's shape and direction are kept. A ratio below 1 is sought down to a tenth."""
        most = MAX_FACTOR
        if self.ratio and self.rate:
            most = np.log(0.1 if self.ratio < 1 else (1 - 1e-9) / self.rate) / np.log(self.ratio)
        factor = smallest(lambda factor: self.scaled(factor).power(participants), wanted, most)
        if factor is None:
            raise StepcueError(f"{participants:,} participants are too few for a power of {wanted:g} at any effect")
        return self.scaled(factor)
