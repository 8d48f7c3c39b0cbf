"""Marks on axes of date and value, as SVG paths. A page of these is drawn in milliseconds, and needs no script."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import groupby, pairwise
from typing import ClassVar, NamedTuple

Spot = tuple[float, float]  # a time, as a date's ordinal plus the part of that day; and a value


class Mark(NamedTuple):
    style: str  # classes in the style sheet
    label: str  # for the legend
    path: str


@dataclass
class Canvas:
    """The dates from `first` to `last` across, and the values from `low` to `high` up."""

    LEFT: ClassVar[int] = 46
    TOP: ClassVar[int] = 8
    BOTTOM: ClassVar[int] = 130

    title: str
    unit: str
    first: date
    last: date
    low: float
    high: float
    width: int = 370
    ticks: Sequence[tuple[float, str]] = ()  # values and their labels; by default round numbers
    marks: list[Mark] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.high = self.high if self.high > self.low else self.low + 1
        self.ticks = self.ticks or [(value, f"{value:,g}") for value in round_numbers(self.low, self.high)]
        self.days = (self.last - self.first).days + 1
        self.right = self.width - 8

    def x(self, time: float) -> float:
        return round(self.LEFT + (time - self.first.toordinal()) / self.days * (self.right - self.LEFT), 1)

    def y(self, value: float) -> float:
        return round(self.BOTTOM - (value - self.low) / (self.high - self.low) * (self.BOTTOM - self.TOP), 1)

    def date_ticks(self) -> list[tuple[float, str]]:
        step = next(step for step in (1, 2, 7, 14, 28, 56, 91, 182, self.days) if self.days / step <= self.width / 70)
        dates = (self.first + timedelta(days=offset) for offset in range(0, self.days, step))
        return [(x, f"{when.day} {when:%b}") for when in dates if (x := self.x(noon(when))) < self.width - 20]

    def dots(self, style: str, label: str, spots: Iterable[Spot]) -> None:
        self._add(f"dots {style}", label, "".join(f"M{at}h0" for at in self._places(spots)))

    def line(self, style: str, label: str, spots: Iterable[Spot]) -> None:
        places = self._places(spots)
        self._add(f"line {style}", label, f"M{'L'.join(places)}h0" if places else "")

    def levels(self, label: str, values: Mapping[date, Sequence[float]]) -> None:
        """Dashed lines. Each date's values hold until the next date that has others."""
        starts = [next(dates) for _, dates in groupby(sorted(values), values.get)]
        edges = pairwise([*(self.x(when.toordinal()) for when in starts), self.right])
        spans = zip(starts, edges, strict=True)
        path = "".join(f"M{left} {self.y(value)}H{right}" for when, (left, right) in spans for value in values[when])
        self._add("line level", label, path)

    def band(self, style: str, label: str, lower: Sequence[Spot], upper: Sequence[Spot]) -> None:
        places = self._places([*lower, *reversed(upper)])
        self._add(f"area {style}", label, f"M{'L'.join(places)}Z" if places else "")

    def bars(self, style: str, label: str, heights: Iterable[tuple[date, float]]) -> None:
        """One for each date, in front of those drawn before."""
        edges = ((self.x(noon(when) - 0.4), self.x(noon(when) + 0.4), value) for when, value in heights if value)
        path = "".join(f"M{left} {self.y(0)}V{self.y(value)}H{right}V{self.y(0)}Z" for left, right, value in edges)
        self._add(f"area {style}", label, path)

    def _places(self, spots: Iterable[Spot]) -> list[str]:
        return [f"{self.x(time)} {self.y(value)}" for time, value in spots if math.isfinite(value)]

    def _add(self, style: str, label: str, path: str) -> None:
        if path:
            self.marks.append(Mark(style, label, path))


def noon(when: date) -> float:
    return when.toordinal() + 0.5


def round_numbers(low: float, high: float) -> list[float]:
    """Two to six multiples of 1, 2 or 5 times a power of ten, from `low` to `high`."""
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(factor * power for factor in (1, 2, 5, 10) if (high - low) / (factor * power) <= 5.001)
    return [index * step for index in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]
