"""An effect as a reader knows it: an amount, a percentage or a ratio."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from offline.results import Table
from offline.results.numbers import Format, interval, number, p_text, signed, signed_percent
lazy from offline.inference.effect.result import Effect

CONVERTED = ["estimate", "lower", "upper", "low", "high"]


@dataclass(frozen=True)
class Units:
    """`convert` turns a coefficient into these units, in which no effect is `null`."""

    convert: Callable[[Any], Any]
    show: Format
    header: str
    outcome: str
    verb: str = "changed"
    null: float = 0.0
    unit: str = ""

    @classmethod
    def of_ratio(cls, result: Effect) -> Self:
        label, binary = result.outcome_label, result.sample.binary
        measure = f"mean {label}" if not binary else "outcome's rate" if label == "outcome" else f"rate of {label}"
        return cls(np.exp, number, f"Ratio of the {measure}", f"the {measure}", "multiplied", 1.0)

    @classmethod
    def of(cls, result: Effect) -> Self:
        """For a difference."""
        study, label = result.study, result.outcome_label
        if study and study.outcome.transform == "log":
            return cls(np.expm1, signed_percent, f"Change in {label} (%)", f"the {label}")
        header = f"Change in {result.scale_label}"
        if study and study.outcome.transform == "none":
            return cls(np.positive, signed, header, f"the {label}", unit=study.outcome.unit or "")
        return cls(np.positive, signed, header, f"the {result.scale_label}")

    def converted(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A standard error has no meaning in other units, and is dropped."""
        with np.errstate(over="ignore"):
            converted = {name: self.convert(frame[name].astype(float)) for name in CONVERTED if name in frame}
        return frame.assign(**converted).drop(columns="se", errors="ignore")

    def plotted(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = self.converted(frame)
        factor = 100 if self.show is signed_percent else 1
        return frame.assign(**{name: factor * frame[name] for name in CONVERTED if name in frame})

    def table(self, caption: str, frame: pd.DataFrame, headers: Mapping[str, str], **formats: Format) -> Table:
        usual = {
            "estimate": "Ratio" if self.null else self.header,
            "lower": "Lower bound",
            "upper": "Upper bound",
            "p_adjusted": "Adjusted p",
        }
        return Table(
            caption, self.converted(frame), usual | dict(headers), dict.fromkeys(CONVERTED, self.show) | formats
        )

    def text(self, value: float) -> str:
        with np.errstate(over="ignore"):
            return self.show(self.convert(value))

    def amount(self, value: float) -> str:
        return f"{self.text(value)} {self.unit}".strip()

    def with_interval(self, row: pd.Series, p: bool = False) -> str:
        """Such as "+14.0% (95% interval -0.6% to +30.8%, p = 0.060)"."""
        test = f", {p_text(row['p'])}" if p else ""
        return f"{self.amount(row['estimate'])} ({interval(row['low'], row['high'], self.text)}{test})"
