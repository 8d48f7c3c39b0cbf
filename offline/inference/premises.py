"""What `evaluate`, `personalization` and `counterfactuals` settle first: whose rows, and whether the design holds."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from offline.inference.design import MissingOutcomes, SendRates, missing_outcomes, require_randomized, send_rates
from offline.results import Section, Table
from offline.results.numbers import percent
from offline.tables.description import describe
from policy import Study
from stepcue.errors import StepcueError


@dataclass(frozen=True)
class Premises:
    """The tests of a trial's design. `distrust` is what the reader must be told of a failed one that was overruled."""

    rates: SendRates
    distrust: str | None
    missing: MissingOutcomes

    @classmethod
    def of(cls, rows: pd.DataFrame, trust: bool) -> Self:
        """Test one component's rows. Without `trust`, sends that do not follow their probabilities are refused."""
        options = describe(rows).options
        rates = send_rates(rows, options)
        distrust = require_randomized(rows, options, trust) if rates.problem else None
        return cls(rates, distrust, missing_outcomes(rows, options))

    def warnings(self, consequence: str) -> list[str]:
        """What a conclusion must open with. `consequence` says what unevenly missing outcomes mean for it."""
        return [*filter(None, [self.distrust]), *([self.missing.sentence, consequence] if self.missing.uneven else [])]

    def to_dict(self) -> dict[str, Any]:
        return {
            "sends_follow_probabilities": self.distrust is None,
            "missing_outcomes": {"uneven": self.missing.uneven, "p": self.missing.p},
        }

    def section(self) -> Section:
        rates = Table(
            "Sends against their logged probabilities, at available decision points",
            self.rates.table if self.distrust else self.rates.table.head(1).drop(columns=["option", "band"]),
            {"option": "Option", "band": "Probability", "points": "Points", "expected": "Expected", "observed": "Sent"},
            {"expected": percent, "observed": percent},
        )
        missing = Table(
            "Missing outcomes, by what was sent",
            self.missing.table.assign(p=[self.missing.p] + [None] * (len(self.missing.table) - 1)),
            {"action": "Action", "points": "Points", "missing": "Missing", "share": "Share", "p": "p of a difference"},
            {"share": percent},
        )
        failed = bool(self.distrust or self.missing.uneven)
        return Section("Checks of the design", self.missing.sentence, [rates, missing], folded=not failed)


def in_arms(rows: pd.DataFrame, arms: list[str]) -> pd.DataFrame:
    """The rows of these arms; or all rows, given none."""
    known = describe(rows).arms
    for arm in set(arms).difference(known):
        raise StepcueError(f"the trial has no arm {arm}; its arms are: {', '.join(known) or 'none'}")
    if arms and not (chosen := rows["arm"].isin(arms)).any():
        raise StepcueError(f"no participant is in the arm {' or '.join(arms)}")
    return rows[chosen].reset_index(drop=True) if arms else rows


def policy_arms(rows: pd.DataFrame, study: Study | None) -> list[str]:
    """The arms that ran the study's own policy; failing that, those whose probabilities vary, or that were sent any."""
    if not describe(rows).arms:
        return []
    chances = rows[rows["available"] == 1].groupby("arm", observed=True)["probability"].agg(["min", "max"])
    own = [name for name, arm in (study.arms if study else {}).items() if arm.probability is None]
    kinds = (chances.index.isin(own), chances["max"] - chances["min"] > 1e-6, chances["max"] > 0)
    return next((list(chances.index[kind]) for kind in kinds if kind.any()), [])


def option_number(rows: pd.DataFrame, option: str) -> int:
    """The action that sends an option."""
    options = describe(rows).options
    if option not in options:
        raise StepcueError(f"there is no option {option}; the options are: {', '.join(options) or 'none'}")
    return options.index(option) + 1
