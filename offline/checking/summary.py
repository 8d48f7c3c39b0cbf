"""The counts that open a trial's paper, and every test of its design."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from offline.checking.counts import HEADERS, SHARES, by_person_and_day, counts, over_time
from offline.inference.design import (
    DelayedEffects,
    MissingOutcomes,
    SendRates,
    delayed_effects,
    missing_outcomes,
    send_rates,
)
from offline.inference.intervals import holm
from offline.inference.scale import rewards
from offline.results import Result, Section, Table, recorded
from offline.results.labels import a_send, input_label, scale_label
from offline.results.numbers import Format, cell, joined, number, percent
from offline.tables.analysis import analysis_rows
from offline.tables.covariates import balance, covariates
from offline.tables.description import Description, describe
from policy import Study
from stepcue.output import counted
from stepcue.progress import progress
lazy from offline.checking import plots  # Matplotlib takes half a second to import

UNBALANCED = 0.01  # after Holm's adjustment; stricter than usual, since a finding casts doubt on the whole trial

_FORMATS: dict[str, Format] = {**dict.fromkeys(SHARES, percent), "sends_per_day": number}


@recorded
def check(
    trial: pd.DataFrame,
    study: Study | None = None,
    *,
    participants: Iterable[object] | None = None,
    component: str | None = None,
) -> Check:
    """Describe a trial, and test what the analyses assume about it. No failed test is an error here.

    Parameters
    ----------
    trial
        A trial table.
    study
        Its inputs are the ones tested for balance. Without it, every further number and category in the table is.
    participants
        Use only these.
    component
        Which of several.

    Examples
    --------
    >>> from offline import sample_trial
    >>> check(sample_trial()).problems
    []
    """
    rows, study = analysis_rows(trial, study, component=component, participants=participants)
    about = describe(rows)
    with progress("Checking the trial"):
        inputs = balance(rows, covariates(rows, study))
        return Check(
            study=study,
            about=about,
            days=by_person_and_day(rows, bool(about.arms)),
            rates=send_rates(rows, about.options),
            balance=inputs.assign(p_adjusted=holm(inputs["p"])),
            missing=missing_outcomes(rows, about.options),
            delayed=delayed_effects(rows, rewards(rows, study), about.options),
        )


@dataclass(repr=False)
class Check(Result):
    """`days` has a row of counts for each participant's day, and `balance` one for each input or level of one."""

    title = "Did the trial run as designed?"
    study: Study | None
    about: Description
    days: pd.DataFrame
    rates: SendRates
    balance: pd.DataFrame
    missing: MissingOutcomes
    delayed: DelayedEffects

    @property
    def totals(self) -> dict[str, Any]:
        return dict(counts(self.days, pd.Series(0, self.days.index)).to_dict("records")[0])

    @property
    def problems(self) -> list[str]:
        """What failed, in sentences. Delayed effects are a finding about the intervention, and no fault."""
        problems = ["Sends did not occur at the logged probabilities."] * bool(self.rates.problem)
        if not self.missing.table["points"].any():
            problems.append("No decision point was randomized.")
        elif self.missing.table["missing"].equals(self.missing.table["points"]):
            problems.append("No randomized decision point has an outcome.")
        if unbalanced := self._unbalanced:
            problems.append(f"Points with and without a send differ in {joined(map(self._label, unbalanced))}.")
        return problems + [self.missing.sentence] * self.missing.uneven

    @property
    def conclusion(self) -> str:
        totals = self.totals
        inputs = ", the inputs are balanced," * bool(len(self.balance))
        sound = f"Sends occurred at the logged probabilities{inputs} and outcomes are not unevenly missing."
        sent = f", and something was sent at {percent(totals['send_rate'])} of those" * bool(totals["available"])
        size = (
            f"{counted(totals['participants'], 'participant')} had {counted(totals['points'], 'decision point')} over "
            f"{counted(totals['days'], 'day')}; {percent(totals['available'])} were available{sent}."
        )
        return " ".join([*(self.problems or [sound]), *[self.delayed.sentence] * self.delayed.found, size])

    def to_dict(self) -> dict[str, Any]:
        arms = {"arms": counts(self.days, self.days["arm"]).to_dict("index")} if self.about.arms else {}
        totals = self.totals
        return {
            "sound": not self.problems,
            "problems": self.problems,
            "rows": totals.pop("points"),
            **totals,
            **arms,
            "over_time": over_time(self.days).to_dict("records"),
            "send_rates": {"problem": self.rates.problem, "table": self.rates.table.to_dict("records")},
            "balance": self.balance.to_dict("records"),
            "missing_outcomes": _test(self.missing, uneven=self.missing.uneven),
            "delayed_effects": _test(self.delayed, found=self.delayed.found),
        }

    def sections(self) -> Iterator[Section]:
        totals = {
            HEADERS[name]: _FORMATS.get(name, cell)(value) for name, value in self.totals.items() if pd.notna(value)
        }
        whole = [Table("The trial", pd.DataFrame(totals.items(), columns=["Measure", "Value"]))]
        if self.about.arms:
            by_arm = counts(self.days, self.days["arm"]).reindex(self.about.arms).dropna(how="all").convert_dtypes()
            whole.append(_counts_table("Each arm", by_arm.drop(columns="days").reset_index(names="arm")))
        periods = over_time(self.days).drop(columns=["sent", "sends_per_day"])
        by_day = counts(self.days, self.days["day"]).sort_index()
        yield Section(
            "Participants and decision points",
            tables=[*whole, _counts_table("Over time, with days counted from 0", periods)],
            plots=lambda: _plots().over_time(by_day),
        )
        if len(self.rates.table):
            yield self._sends()
        if len(self.balance):
            yield self._balance()
        yield self._missing()
        if len(self.delayed.table):
            caption = f"The effect of earlier sends on {scale_label(self.study)}"
            table = Table(caption, _with_joint_p(self.delayed), {"term": "Effect of", "p_joint": "p of all together"})
            yield Section("Later outcomes", self.delayed.sentence, [table], folded=not self.delayed.found)

    def notes(self) -> list[str]:
        notes = [self.rates.problem[0].upper() + self.rates.problem[1:]] if self.rates.problem else []
        if self._unbalanced:
            notes.append(
                "What is known before a draw cannot depend on it. Either that column was measured afterwards, and must "
                "be no control or moderator, or the logged probabilities are not the ones that were used."
            )
        return notes

    @property
    def methods(self) -> str:
        inputs = (
            f" Balance between randomized decision points with and without {a_send(self.study)} was tested for each "
            "input by the difference of weighted means, with Holm's adjustment."
        )
        return (
            "The number of sends was compared with the logged probabilities, overall and within bands of probability, "
            f"by binomial tests.{inputs * bool(len(self.balance))} Missing outcomes were regressed on the action, and "
            "outcomes on the randomized part of earlier sends, with inverse-probability weights and standard errors "
            "clustered by participant."
        )

    def glosses(self) -> dict[str, str]:
        return {
            "Balance": "Randomization makes the moments with and without a send alike in all that was known before.",
            "Logged probability": "The chance of sending that the trial recorded for a decision point.",
            "SD": "Standard deviation: the typical distance of a measure from its mean.",
        }

    def _sends(self) -> Section:
        table = self.rates.table if len(self.about.options) > 1 else self.rates.table.drop(columns="option")
        headers = {
            "option": "Option",
            "band": "Probability",
            "points": "Points",
            "expected": "Expected",
            "observed": "Sent",
        }
        caption = "Sends against their logged probabilities, at available decision points"
        return Section(
            "Were the sends randomized as logged?",
            tables=[Table(caption, table, headers, {"expected": percent, "observed": percent})],
            plots=lambda: _plots().sends_against_probability(self.rates.table),
        )

    def _balance(self) -> Section:
        names = [
            self._label(column) + ("" if pd.isna(level) else f" is {level} (share)")
            for column, level in zip(self.balance["column"], self.balance["level"], strict=True)
        ]
        table = self.balance.drop(columns=["level", "se", "p"]).assign(column=names)
        headers = {
            "column": "Input",
            "without": "Mean with nothing sent",
            "with_send": f"Mean with {a_send(self.study)}",
            "difference": "Difference (SDs)",
            "missing": "Missing",
            "p_adjusted": "Adjusted p",
        }
        formats: dict[str, Format] = {
            "without": number,
            "with_send": number,
            "difference": "{:+.3f}".format,
            "missing": percent,
        }
        return Section(
            "Are the inputs balanced?",
            tables=[
                Table(
                    "The inputs at randomized decision points, weighted for the probabilities", table, headers, formats
                )
            ],
            plots=lambda: _plots().balance(self.balance.set_axis(names)),
        )

    def _missing(self) -> Section:
        headers = {
            "action": "Action",
            "points": "Points",
            "missing": "Missing",
            "share": "Share",
            "p_joint": "p of a difference",
        }
        caption = "Missing outcomes at randomized decision points, by what was sent"
        table = Table(caption, _with_joint_p(self.missing), headers, {"share": percent})
        return Section("Are outcomes missing evenly?", self.missing.sentence, [table])

    @property
    def _unbalanced(self) -> list[str]:
        return list(self.balance["column"][self.balance["p_adjusted"] < UNBALANCED].unique())

    def _label(self, column: str) -> str:
        return input_label(self.study, column) if self.study else self.about.labels.get(column, column)


def _plots() -> Any:
    return plots


def _counts_table(caption: str, frame: pd.DataFrame) -> Table:
    headers = HEADERS | {"arm": "Arm", "first_day": "From day", "last_day": "To day"}
    return Table(caption, frame, headers, _FORMATS)


def _with_joint_p(test: MissingOutcomes | DelayedEffects) -> pd.DataFrame:
    return test.table.assign(p_joint=pd.Series([test.p], test.table.index[:1]))


def _test(test: MissingOutcomes | DelayedEffects, **verdict: bool) -> dict[str, Any]:
    return {**verdict, "p": test.p, "table": test.table.to_dict("records")}
