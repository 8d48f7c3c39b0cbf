"""Did the bandit help? The mean outcome that other policies would have had, estimated from the log."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.inference.clusters import ClusteredRegression, Floats, cluster_starts
from offline.inference.intervals import t_table
from offline.inference.reruns import MAX_MISMATCH, available_points, follow, pooling_variance
from offline.inference.scale import rewards, scale_name
from offline.results.result import Result
from offline.tables.cells import header_key
from offline.tables.features import feature_table
from offline.tables.trial import as_trial, participant_starts, select_participants
from policy import Study, load_study
from stepcue.errors import StepcueError
from stepcue.progress import progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LOGGED, NEVER, STUDY = "logged", "never", "study"
ESTIMATORS = {"doubly_robust": "Doubly robust", "weighted": "Self-normalized weighting"}
FIXED = (0.3, 0.6)
MIN_PARTICIPANTS = 3
MIN_EFFECTIVE_ROWS = 20
THIN_OVERLAP = 0.05
# The same outcomes move an estimate and steer a pooled policy. One trial cannot show how closely, so this is set by
# simulation: intervals for differences covered 92% at 0 and 97% at 1.
POOLING_CORRELATION = 0.5
SAME_PROBABILITY = 1e-6  # as a table saved to six decimals would show it


def evaluate(
    trial: pd.DataFrame,
    study: Study | None = None,
    *,
    probabilities: Iterable[float] = FIXED,
    candidates: Mapping[str, Study] | None = None,
    participants: Iterable[object] | None = None,
    seed: int = 0,
) -> "Evaluation":
    """Estimate the mean outcome at available points under never sending, fixed probabilities and study files.

    The estimates rest on the logged randomization, not on a reward model being right. They assume that a suggestion
    affects only the outcome that follows it.

    Parameters
    ----------
    trial
        A trial table.
    study
        Gives the outcome's transform and the terms of the doubly robust estimator's model, and is evaluated itself,
        as ``"study"``. By default the built-in study; for a table without its inputs, none, and the outcome is taken
        as it stands.
    probabilities
        Fixed probabilities of sending.
    candidates
        More studies to evaluate, by name. Each learns from the log, night by night, and regulates its own dosage.
    participants
        Use only these.
    seed
        Fixes the draws behind a candidate's dosage.

    Examples
    --------
    >>> from offline import sample_trial
    >>> result = evaluate(sample_trial(participants=200), probabilities=[0.6])
    >>> result.differences.loc["doubly_robust", "estimate"].round(1).to_dict()
    {'never': -0.1, 'fixed 0.6': 0.0, 'study': 0.0}
    """
    fixed = {NEVER: 0.0} | {f"fixed {probability:g}": probability for probability in probabilities if probability}
    if not all(0 <= probability <= 1 for probability in fixed.values()):
        raise StepcueError("a fixed probability must be from 0 to 1")
    study = study or _built_in_for(as_trial(trial))
    studies = ({STUDY: study} if study else {}) | dict(candidates or {})
    for name in {LOGGED, STUDY, *fixed}.intersection(candidates or ()):
        raise StepcueError(f"a candidate cannot be named {name}, since another policy is")
    points = available_points(select_participants(as_trial(trial, study), participants))

    with progress("Evaluating policies", 1 + len(fixed) + len(studies)) as advance:
        log = _Log(points, study)
        sums = {LOGGED: log.sums(LOGGED, log.probability)}
        advance(1)
        for name, probability in fixed.items():
            sums[name] = log.sums(name, np.full(log.rows, probability))
            advance(1)
        shared = dict.fromkeys([*sums, *studies], 0.0)  # the variance that pooling adds to each policy's value
        ran = []
        for name, candidate in studies.items():
            checked = points if candidate.inputs == (study and study.inputs) else as_trial(points, candidate)
            own = follow(checked, candidate, seed)
            sums[name] = log.sums(name, own.probability[log.used])
            if candidate.policy.pooling:
                shared[name] = pooling_variance(checked, candidate, log.effect_at_every_point(), seed)
            if own.mismatch <= MAX_MISMATCH:
                ran.append(name)
                shared[LOGGED] = max(shared[LOGGED], shared[name])
            advance(1)

    values, differences = {}, {}
    for estimator in ESTIMATORS:
        logged = _ratio(*sums[LOGGED][estimator])
        for name, policy in sums.items():
            estimate = _ratio(*policy[estimator])
            values[estimator, name] = _jackknife(estimate, shared[name])
            if name != LOGGED:
                apart = 0 if name in ran else shared[name] + shared[LOGGED]
                differences[estimator, name] = _jackknife(estimate - logged, apart)
    people = len(log.starts) - 1
    overlap = {name: policy["overlap"] for name, policy in sums.items()}
    return Evaluation(
        values=_table(values, people).drop(columns="p"),
        differences=_table(differences, people),
        policies=pd.DataFrame.from_dict(overlap, "index", columns=["mean_probability", "effective_rows"]),
        study=study,
        rows=log.rows,
        participants=people,
        explained=bool(ran or np.ptp(log.probability) < SAME_PROBABILITY),
    )


def _built_in_for(trial: pd.DataFrame) -> Study | None:
    study = load_study()
    return study if {*map(header_key, study.inputs)} <= {*map(header_key, trial.columns)} else None


class _Log:
    """The available points with an outcome, and a model of each participant's outcomes fitted on everybody else."""

    def __init__(self, points: pd.DataFrame, study: Study | None) -> None:
        self.used = points["outcome"].notna().to_numpy()
        self.starts = cluster_starts(participant_starts(points), self.used)
        if len(self.starts) - 1 < MIN_PARTICIPANTS:
            raise StepcueError(
                f"{len(self.starts) - 1} participants have outcomes; intervals clustered by participant need at least "
                f"{MIN_PARTICIPANTS}"
            )
        self.rows = int(self.starts[-1])
        self.sent = points["action"].to_numpy()[self.used] == 1
        self.probability = points["probability"].to_numpy()[self.used]
        self.reward = rewards(points, study)[self.used]
        self.baseline, self.effect = self._cross_fit(points, study)

    def _cross_fit(self, points: pd.DataFrame, study: Study | None) -> tuple[Floats, Floats]:
        names = ["intercept", *(study.features if study else ())]
        parts = [list(terms) for _, terms in study.prior] if study else [names, names]
        table = feature_table(points, study).to_numpy() if study else np.ones((len(points), 1))
        positions, split = np.flatnonzero(self.used), len(parts[0])

        def features(part: slice) -> Floats:
            return np.asarray(table[positions[part]][:, [names.index(term) for terms in parts for term in terms]])

        def rows(part: slice) -> Floats:
            block = np.column_stack([features(part), self.reward[part]])
            block[:, split:-1] *= self.sent[part, None]
            return block

        regression = ClusteredRegression(rows, self.starts)
        without = regression.coefficients - regression.influences()[0]
        baseline, effect = np.empty((2, self.rows))
        for people, part in regression.batches():
            terms = features(part) * np.repeat(without[people], np.diff(self.starts)[people], axis=0)
            baseline[part], effect[part] = terms[:, :split].sum(axis=1), terms[:, split:].sum(axis=1)
        return baseline, effect

    def effect_at_every_point(self) -> Floats:
        """The model's effect, and 0 at points without an outcome, which count in no mean."""
        effect = np.zeros(len(self.used))
        effect[self.used] = self.effect
        return effect

    def sums(self, name: str, target: Floats) -> dict[str, Any]:
        """For each estimator, each participant's part of its numerator and denominator."""
        logged = self.probability
        target = np.where(np.abs(target - logged) < SAME_PROBABILITY, logged, target)
        if impossible := int(((logged == 0) & (target > 0) | (logged == 1) & (target < 1)).sum()):
            raise StepcueError(
                f"the log has no overlap with the policy {name!r}: at {impossible:,} available decision points the "
                "logged probability is 0 or 1, and that policy might have done what the log never could"
            )
        weight = np.where(self.sent, target, 1 - target) / np.where(self.sent, logged, 1 - logged)
        weights = self._by_participant(weight)
        effective = weights.sum() ** 2 / (weight @ weight) if weights.any() else 0.0
        if effective < MIN_EFFECTIVE_ROWS or np.count_nonzero(weights) < MIN_PARTICIPANTS:
            raise StepcueError(
                f"the log has too little overlap with the policy {name!r}: it is worth {effective:.0f} decision points "
                f"from {np.count_nonzero(weights)} participants; "
                f"expected at least {MIN_EFFECTIVE_ROWS} from {MIN_PARTICIPANTS}"
            )
        residual = self.reward - self.baseline - self.sent * self.effect
        robust = self.baseline + target * self.effect + weight * residual
        return {
            "doubly_robust": (self._by_participant(robust), np.diff(self.starts)),
            "weighted": (self._by_participant(weight * self.reward), weights),
            "overlap": (target.mean(), effective),
        }

    def _by_participant(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts[:-1])


def _ratio(numerators: Floats, denominators: NDArray[Any]) -> Floats:
    """The ratio of the sums, and then that ratio with each participant left out in turn."""
    return np.asarray((numerators.sum() - np.append(0, numerators)) / (denominators.sum() - np.append(0, denominators)))


def _jackknife(estimates: Floats, pooling: float) -> tuple[float, float]:
    """The estimate and its standard error, with the variance that pooling adds."""
    own = estimates[1:].var() * (len(estimates) - 2)
    return estimates[0], np.sqrt(own + pooling + 2 * POOLING_CORRELATION * np.sqrt(own * pooling))


def _table(estimates: dict[tuple[str, str], tuple[float, float]], people: int) -> pd.DataFrame:
    estimate, se = np.array(list(estimates.values())).T
    levels = [list(ESTIMATORS), list(dict.fromkeys(name for _, name in estimates))]
    index = pd.MultiIndex(levels, np.divmod(np.arange(len(estimates)), len(levels[1])), names=["estimator", "policy"])
    return t_table(estimate, se, people - 1).drop(columns="t").set_axis(index)


@dataclass(repr=False)
class Evaluation(Result):
    """Mean outcomes (`values`) and each less the logged policy's (`differences`), by estimator and policy.

    `policies` has each one's mean probability, and its effective sample size: how many rows the log is worth to it.
    """

    title = "Did the bandit help?"
    values: pd.DataFrame
    differences: pd.DataFrame
    policies: pd.DataFrame
    study: Study | None
    rows: int
    participants: int
    explained: bool  # whether the log is that of a fixed probability or of one of the studies

    @property
    def conclusion(self) -> str:
        differences = self.differences.loc["doubly_robust"]
        never, others = -differences.loc[NEVER], differences.drop(index=NEVER)
        verdicts = {
            "did better than": others["high"] < 0,
            "did worse than": others["low"] > 0,
            "cannot be told apart from": (others["low"] <= 0) & (others["high"] >= 0) & (others["se"] > 0),
            "is the same as": (others["se"] == 0) & (others["estimate"] == 0),
        }
        clauses = [f"{verdict} {_joined(others.index[which])}" for verdict, which in verdicts.items() if which.any()]
        return (
            f"Against never sending, the policy that ran changed the mean {scale_name(self.study)} by "
            f"{never['estimate']:+.3g} (95% interval {never['high']:+.3g} to {never['low']:+.3g})"
            f"{'; it ' + ', and '.join(clauses) if clauses else ''}."
        )

    def to_dict(self) -> dict[str, Any]:
        policies = self.policies.to_dict("index")
        for (estimator, name), value in self.values.to_dict("index").items():
            policies[name][estimator] = value
        for (estimator, name), difference in self.differences.to_dict("index").items():
            policies[name][estimator]["difference"] = difference
        return {
            "policies": policies,
            "scale": scale_name(self.study),
            "rows": self.rows,
            "participants": self.participants,
            "assumptions": self.notes(),
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {}
        for estimator, label in ESTIMATORS.items():
            gaps = self.differences.loc[estimator].drop(columns="se")
            gaps.columns = ["difference", "difference_low", "difference_high", "p"]
            caption = (
                f"{label}: mean {scale_name(self.study)} and its difference from the logged policy, with 95% intervals"
            )
            tables[caption] = self.values.loc[estimator].drop(columns="se").join(gaps).reset_index()
        caption = f"Overlap with the log's {self.rows:,} decision points of {self.participants:,} participants"
        return tables | {caption: self.policies.reset_index(names="policy")}

    def notes(self) -> list[str]:
        notes = [
            "This assumes no delayed effects: a suggestion changes only the outcome that follows it, not later "
            "contexts, availability or responses. If people tire of suggestions, a policy that sends more than the "
            "log did will do worse than shown, and one that sends less will do better."
        ]
        if self.study:
            notes.append(
                f"The policy 'study' is {self.study.name!r}, learning from the log night by night. A study file that "
                "was fitted or tuned on this same trial looks better here than it would be."
            )
        if not self.explained:
            notes.append(
                "No study file given reproduces the logged probabilities. If the trial pooled, give its own file too "
                "(--candidate): the intervals need it to allow for what participants taught each other."
            )
        if len(thin := self.policies.index[self.policies["effective_rows"] < THIN_OVERLAP * self.rows]):
            notes.append(f"The log says little about {_joined(thin)}: a few rows carry it, so its interval is rough.")
        return notes

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from offline.inference.plots import intervals

        for estimator, label in ESTIMATORS.items():
            caption = f"{label}, with 95% intervals. Right of the line is better than the policy that ran."
            axis = f"Difference in mean {scale_name(self.study)}"
            yield caption, intervals(self.differences.loc[estimator], axis, "Policy")


def _joined(names: Iterable[str]) -> str:
    *most, last = ("the study file" if name == STUDY else name for name in names)
    return f"{', '.join(most)} and {last}" if most else last
