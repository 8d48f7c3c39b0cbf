"""What `evaluate` returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from offline.inference.design import DelayedEffects
from offline.inference.evaluation.arms import Arms
from offline.inference.evaluation.immediate import ESTIMATORS
from offline.inference.premises import Premises
from offline.inference.scale import scale_name
from offline.results import Result, Section, Table
from offline.results.content import Plots
from offline.results.labels import outcome_label, scale_label, sends
from offline.results.numbers import Format, interval, joined, number, p_text, percent, signed, signed_percent
from policy import Study
lazy from offline.inference.evaluation.plots import against_probability, changes

LOGGED, NEVER, STUDY = "logged", "never", "study"
THIN_OVERLAP = 0.05
LIMITS = ["estimate", "lower", "upper", "low", "high"]
HEADERS = {"policy": "Policy", "arm": "Arm", "against": "Against", "lower": "At least", "upper": "At most"}


@dataclass(frozen=True)
class Delayed:
    """The `test` for delayed effects and, where it finds some, the `shapes` that fit and one send's `total` effect."""

    test: DelayedEffects
    shapes: list[str] = field(default_factory=list)
    total: dict[str, float] = field(default_factory=dict)
    doubtful: bool = False


@dataclass(frozen=True)
class Change:
    """Comparisons on the scale that suits the outcome: as a ratio, a percentage or a difference."""

    word: str
    frame: pd.DataFrame
    show: Format

    @property
    def verb(self) -> str:
        return "multiplied" if self.word == "ratio" else "changed"

    def size(self, key: Any) -> str:
        row = self.frame.loc[key]
        size = (
            f"between {self.show(row.lower)} and {self.show(row.upper)}" if "lower" in row else self.show(row.estimate)
        )
        return f"{size} ({interval(row.low, row.high, self.show)})"

    def table(self, caption: str) -> Table:
        frame = self.frame.drop(columns=["se", *["estimate"] * ("lower" in self.frame)], errors="ignore")
        frame = frame[[name for name in [*LIMITS, "p"] if name in frame]].reset_index()
        return Table(caption, frame, HEADERS | {"estimate": self.word.capitalize()}, dict.fromkeys(LIMITS, self.show))


@dataclass(repr=False)
class Evaluation(Result):
    """Mean outcomes (`values`) and each less the logged policy's (`differences`), by estimator and policy.

    For a binary outcome or a count, `ratios` has each over the logged policy's. Where outcomes are missing unevenly,
    all three also have the bounds `lower` and `upper`. `policies` has each one's mean probability, and its effective
    sample size: how many rows the log is worth to it. `arms` has the randomized comparison of a trial's arms.
    """

    values: pd.DataFrame
    differences: pd.DataFrame
    ratios: pd.DataFrame | None
    policies: pd.DataFrame
    arms: Arms | None
    delayed: Delayed
    premises: Premises
    study: Study | None
    studies: dict[str, Study]
    kind: str
    logged_arms: list[str]
    rows: int
    participants: int
    explained: bool  # whether the log is that of a fixed probability or of one of the studies
    adaptive: bool  # whether it is that of a study that learns

    @property
    def title(self) -> str:
        return "Did the bandit help?" if self.adaptive else "Would another policy have done better?"

    @property
    def conclusion(self) -> str:
        sentences = self.premises.warnings("So only a range can be given for each policy.")
        if total := self.delayed.total:
            sentences.append(
                f"Earlier sends measurably affect later outcomes ({p_text(self.delayed.test.p)}): each "
                f"{sends(self.study)} changes the later {self._scale} by {signed(total['estimate'])} in all "
                f"({interval(total['low'], total['high'])}). The policies are compared with that counted, assuming "
                "that it adds up over sends and fades or ends with time."
            )
        if self.arms:
            change = self._change(self.arms.differences, self.arms.ratios)
            first = change.frame.index[0][0]
            sizes = [f"{change.size(pair)} against {pair[1]}" for pair in change.frame.index if pair[0] == first]
            sentences.append(f"As randomized, the arm {first} {change.verb} {self._measure} by {joined(sizes)}.")
        change, differences = self._policy_change, self.differences.loc["doubly_robust"]
        means = self.values.loc["doubly_robust", "estimate"].map(self._show)
        both = f", from {means[LOGGED]} to {means[NEVER]}" * (self.ratios is not None and "lower" not in differences)
        sentences.append(
            f"Against the policy that ran, never sending would have {change.verb} {self._measure} by "
            f"{change.size(NEVER)}{both}."
        )
        same = (differences["se"] == 0) & (differences["estimate"] == 0)
        verdicts = {
            "gave a higher mean than": differences["high"] < 0,
            "gave a lower mean than": differences["low"] > 0,
            "cannot be told apart from": (differences["low"] <= 0) & (differences["high"] >= 0) & ~same,
            "is the same as": same,
        }
        clauses = [
            f"{verdict} {_named(differences.index[which])}" for verdict, which in verdicts.items() if which.any()
        ]
        return " ".join([*sentences, f"The policy that ran {'; it '.join(clauses)}."])

    def to_dict(self) -> dict[str, Any]:
        policies = self.policies.to_dict("index")
        for (estimator, name), value in self.values.to_dict("index").items():
            policies[name][estimator] = value
        for key, table in {"difference": self.differences, "ratio": self.ratios}.items():
            for (estimator, name), row in ({} if table is None else table.to_dict("index")).items():
                policies[name][estimator][key] = row
        delayed = self.delayed
        numbers = {
            "policies": policies,
            "scale": scale_name(self.study if self.kind == "continuous" else None),
            "kind": self.kind,
            "rows": self.rows,
            "participants": self.participants,
            "delayed_effects": {
                "p": delayed.test.p,
                "counted": bool(delayed.shapes),
                "shapes": delayed.shapes,
                "total": {key: delayed.total[key] for key in ("estimate", "low", "high")} if delayed.total else None,
            },
            "design": self.premises.to_dict(),
            "assumptions": self.notes(),
        }
        if self.arms:
            parts = {name: table for name, table in self.arms._asdict().items() if table is not None}
            numbers["arms"] = {name: table.reset_index().to_dict("records") for name, table in parts.items()}
        return numbers

    def notes(self) -> list[str]:
        if shapes := self.delayed.shapes:
            notes = [
                "Delayed effects are assumed to add up over sends, to be alike for all participants and options, and "
                f"to leave availability as it was. The best fit is an effect that {shapes[0]}. The intervals allow for "
                f"any other fading or length that fits about as well{', and for none at all' * self.delayed.doubtful}."
            ]
        else:
            notes = [
                f"{self.delayed.test.sentence} So this assumes no delayed effects. If people tire of being sent things "
                "more slowly than this trial can show, a policy that sends more than the log did will do worse than "
                "shown, and one that sends less will do better."
            ]
        if self.premises.missing.uneven:
            notes.append(
                "Each range runs from the least to the most favourable reading of what went unrecorded, among the "
                "points that would have had an outcome under any action."
            )
        if self.arms:
            notes.append(
                "The comparison of arms rests on the draw at enrolment alone, and so includes any delayed effects. It "
                "leaves out participants without outcomes, and is not adjusted for the number of pairs."
            )
        if self.logged_arms:
            notes.append(f"The policy that ran, and the log behind the others, is that of {joined(self.logged_arms)}.")
        if self.study and self.study.learns:
            notes.append(
                f"The policy 'study' is {self.study.name!r}, learning from the log night by night. A study file that "
                "was fitted or tuned on this same trial looks better here than it would be."
            )
        if any(study.history or study.policy.cap for study in self.studies.values()):
            notes.append("Every policy meets the outcomes that were logged, at the points that a cap left open.")
        if not self.explained:
            notes.append(
                "No study file given reproduces the logged probabilities. If the trial pooled, give its own file too "
                "(--candidate): the intervals need it to allow for what participants taught each other."
            )
        if len(thin := self.policies.index[self.policies["effective_rows"] < THIN_OVERLAP * self.rows]):
            notes.append(f"The log says little about {_named(thin)}: a few rows carry it, so its interval is rough.")
        return notes

    def glosses(self) -> dict[str, str]:
        typical = (
            {"Typical": "The geometric mean, which a few very large outcomes do not sway."} if self._on_logs else {}
        )
        return typical | {
            "logged, never, fixed": "The policy that ran; never sending; and sending with one probability throughout.",
            "Doubly robust": "Predicts each outcome from the context, and corrects that by the randomized outcomes.",
            "Self-normalized weighting": "Weights an outcome by how much likelier a policy was to take its action.",
            "Effective points": "How many decision points the log is worth to a policy. More, the more alike they act.",
        }

    @property
    def methods(self) -> str:
        text = (
            f"The mean {self._scale} at available decision points under {len(self.policies) - 1} other policies was "
            f"estimated from {self.rows:,} decision points of {self.participants:,} participants, by a doubly robust "
            "estimator whose linear model was fitted without each participant in turn. Intervals are from the "
            "jackknife over participants. "
        )
        if any(study.learns for study in self.studies.values()):
            text += "Learning policies were replayed on the log, night by night. "
        if any(study.policy.pooling for study in self.studies.values()):
            text += "The variance that pooling adds was estimated by replaying without each eighth of the cohort. "
        if self.delayed.shapes:
            text += (
                "Delayed effects were found, and modelled as linear in a windowed or decaying sum of earlier sends and "
                "its product with the action, by two-stage least squares on the earlier draws; each interval holds "
                "those of all windows and decays that fitted nearly as well. "
            )
        elif not self.delayed.test.table.empty:
            text += "A test found no effect of earlier draws on later outcomes, and none was assumed. "
        if self.premises.missing.uneven:
            text += "Outcomes were missing at different rates by action, so trimming bounds are given. "
        if self.arms:
            text += "Arms were compared by Welch's t test on each participant's mean over all recorded outcomes."
        return text.strip()

    def sections(self) -> Iterator[Section]:
        if self.arms:
            change = self._change(self.arms.differences, self.arms.ratios)
            means = Table(
                f"Each arm's {self._mean}",
                self.arms.means.drop(columns="se").reset_index(),
                HEADERS | {"estimate": "Mean", "participants": "Participants", "with_outcomes": "With outcomes"},
                dict.fromkeys(LIMITS, self._show),
            )
            tables = [change.table(f"{change.word.capitalize()} in {self._measure} between arms"), means]
            yield Section("The arms, as randomized", tables=tables, plots=self._arm_plots)
        change = self._policy_change
        among = ", where any action would have had an outcome" * self.premises.missing.uneven
        tables = [
            change.table(f"{change.word.capitalize()} in {self._measure}, against the policy that ran"),
            Change("mean", self.values.loc["doubly_robust"], self._show).table(f"Each policy's {self._mean}{among}"),
        ]
        yield Section("Other policies, against the one that ran", tables=tables, plots=self._policy_plots)
        if self.delayed.shapes:
            total = {key: [self.delayed.total[key]] for key in ("estimate", "low", "high")} | {"p": self.delayed.test.p}
            caption = f"What one {sends(self.study)} does to the later {self._scale}, in all"
            table = Table(caption, pd.DataFrame(total), {"p": "p of any delayed effect"})
            yield Section("Delayed effects", tables=[table], plots=self._delay_plots)
        overlap = Table(
            f"Overlap with the log's {self.rows:,} decision points of {self.participants:,} participants",
            self.policies.reset_index(names="policy"),
            HEADERS | {"mean_probability": "Chance of sending", "effective_rows": "Effective points"},
            {"mean_probability": percent, "effective_rows": "{:,.0f}".format},
        )
        both = [
            Change("difference", self.differences.loc[estimator], signed).table(f"{label}: difference in {self._mean}")
            for estimator, label in ESTIMATORS.items()
        ]
        yield Section("Both estimators, and what they rest on", tables=[*both, overlap], folded=True)
        yield self.premises.section()

    @property
    def _scale(self) -> str:
        return scale_label(self.study) if self.kind == "continuous" else outcome_label(self.study)

    @property
    def _mean(self) -> str:
        if self.kind != "binary":
            return f"mean {self._scale}"
        return "rate of the outcome" if self._scale == "outcome" else f"rate of {self._scale}"

    @property
    def _on_logs(self) -> bool:
        return self.kind == "continuous" and bool(self.study and self.study.outcome.transform == "log")

    @property
    def _measure(self) -> str:
        return f"the typical {outcome_label(self.study)}" if self._on_logs else f"the {self._mean}"

    @property
    def _show(self) -> Format:
        return percent if self.kind == "binary" else number

    @property
    def _policy_change(self) -> Change:
        ratios = None if self.ratios is None else self.ratios.loc["doubly_robust"]
        return self._change(self.differences.loc["doubly_robust"], ratios)

    def _change(self, differences: pd.DataFrame, ratios: pd.DataFrame | None) -> Change:
        if ratios is not None and np.isfinite(ratios).all(axis=None):
            return Change("ratio", ratios.assign(p=differences["p"]), number)
        if not self._on_logs:
            return Change("difference", differences, signed)
        limits = {name: np.expm1(differences[name]) for name in LIMITS if name in differences}
        return Change("change", differences.assign(**limits), signed_percent)

    def _policy_plots(self) -> Plots:
        change = self._policy_change
        yield (
            "Each policy with its 95% interval. The line is the policy that ran.",
            changes(change.frame, change.word, self._measure),
        )
        yield (
            "The same policies by how often they send, with 95% intervals of their means.",
            against_probability(self.values.loc["doubly_robust"].join(self.policies), self._mean, self.kind),
        )

    def _arm_plots(self) -> Plots:
        if self.arms:
            change = self._change(self.arms.differences, self.arms.ratios)
            frame = change.frame.set_axis([f"{one} against {two}" for one, two in change.frame.index])
            yield "Each pair of arms with its 95% interval.", changes(frame, change.word, self._measure)

    def _delay_plots(self) -> Plots:
        total = pd.DataFrame(self.delayed.total, [f"One {sends(self.study)}"]).drop(columns=["lower", "upper"])
        yield "Its later effects in all, with their 95% interval.", changes(total, "difference", self._scale)


def _named(names: Iterable[str]) -> str:
    return joined({STUDY: "the study file", NEVER: "never sending"}.get(name, name) for name in names)
