"""The result of `effect`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from offline.inference.design import MissingOutcomes
from offline.inference.effect import page, wording
from offline.inference.effect.findings import Findings
from offline.inference.effect.sample import Summary
from offline.inference.scale import scale_name
from offline.results import Result, Section
from offline.results.labels import a_send, outcome_label, scale_label
from policy import Study


@dataclass(repr=False)
class Effect(Result):
    """`effect` has `estimate`, `se`, `low`, `high` and `p` for `intercept` and each term of the moderators.

    With moderators, `intercept` is the effect where all of them are 0, or at a category's first level. With options,
    it is the effect of sending any of them, in their shares. `differences` has each option, level, lag and contrast,
    and `ratios` the same as logs of ratios. `bounds` are there where outcomes are missing unevenly: their first row is
    for any send, and the others for each option.
    """

    study: Study | None
    differences: Findings
    ratios: Findings | None
    rates: pd.Series | None
    sample: Summary
    missing: MissingOutcomes
    bounds: pd.DataFrame | None
    unevenly_later: list[tuple[str, int]]  # the lags and sums whose outcomes are missing unevenly
    warning: str | None

    @property
    def effect(self) -> pd.DataFrame:
        return self.differences.coefficients()

    @property
    def ratio(self) -> pd.DataFrame | None:
        """As `effect`, on the log scale of a ratio."""
        return self.ratios.coefficients() if self.ratios else None

    @property
    def covariance(self) -> pd.DataFrame:
        return self.differences.covariance

    @property
    def average(self) -> pd.Series:
        """The effect averaged over the analysed decision points."""
        return self.differences.averages.overall

    def at(self, values: pd.DataFrame, option: str | None = None) -> pd.DataFrame:
        """The effect and its interval at each row of moderator values. A moderator left out is averaged over."""
        return self.differences.at(values, option)

    @property
    def percent_change(self) -> pd.DataFrame | None:
        """For a log outcome: `estimate`, `low` and `high` as percentages of the geometric mean."""
        if not self.study or self.study.outcome.transform != "log":
            return None
        with np.errstate(over="ignore"):
            return 100 * np.expm1(self.effect[["estimate", "low", "high"]])

    @property
    def controls(self) -> list[str]:
        return self.sample.controls

    @property
    def rows(self) -> int:
        return self.differences.estimate.rows

    @property
    def participants(self) -> int:
        return self.differences.estimate.participants

    @property
    def degrees_of_freedom(self) -> int:
        return self.differences.estimate.degrees_of_freedom

    @property
    def reference_probability(self) -> float:
        return self.sample.reference

    @property
    def left_out(self) -> dict[str, int]:
        return self.sample.left_out

    @property
    def outcome_label(self) -> str:
        """The study's word for the outcome or, without a study, the file's own."""
        return outcome_label(self.study) if self.study else self.sample.labels.get("outcome", "outcome")

    @property
    def scale_label(self) -> str:
        return scale_label(self.study) if self.study else self.outcome_label

    @property
    def title(self) -> str:
        return f"Did sending {a_send(self.study)} work?"

    @property
    def conclusion(self) -> str:
        return wording.conclusion(self)

    @property
    def methods(self) -> str:
        return wording.methods(self)

    def notes(self) -> list[str]:
        return list(wording.notes(self))

    def glosses(self) -> dict[str, str]:
        return wording.glosses(self)

    def sections(self) -> Iterable[Section]:
        return page.sections(self)

    def to_dict(self) -> dict[str, Any]:
        percent = self.percent_change
        found = {
            "effect": self.effect.to_dict("index"),
            **self.differences.to_dict(),
            "percent_change": None if percent is None else percent.to_dict("index"),
            "scale": scale_name(self.study),
            "controls": self.controls,
            "rows": self.rows,
            "participants": self.participants,
            "degrees_of_freedom": self.degrees_of_freedom,
            "reference_probability": self.reference_probability,
            "left_out": self.left_out,
            "missing_outcomes": {
                "uneven": self.missing.uneven,
                "p": self.missing.p,
                "actions": self.missing.table.to_dict("records"),
            },
        }
        if self.ratios and self.rates is not None:
            found["ratio"] = self.ratios.coefficients().to_dict("index")
            found |= {"ratio_details": self.ratios.to_dict(), "rates": self.rates.to_dict()}
        if self.bounds is not None:
            found["bounds"], *each = self.bounds.to_dict("records")
            for entry, bounds in zip(found.get("options", {}).values(), each, strict=True):
                entry["bounds"] = bounds
        for kind, key in self.unevenly_later:
            found[kind][str(key)]["missing_unevenly"] = True
        return found
