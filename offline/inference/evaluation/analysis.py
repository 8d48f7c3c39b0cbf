"""`evaluate`, from a trial table to its result."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from offline.inference.design import delayed_effects
from offline.inference.evaluation.arms import compare_arms
from offline.inference.evaluation.delayed import Delays
from offline.inference.evaluation.immediate import ESTIMATORS, SAME_PROBABILITY, Log, Value
from offline.inference.evaluation.readings import summary
from offline.inference.evaluation.result import LOGGED, NEVER, STUDY, Delayed, Evaluation
from offline.inference.least_squares import Floats, cluster_starts
from offline.inference.premises import Premises, in_arms, policy_arms
from offline.inference.reruns import MAX_MISMATCH, available_points, follow, pooling_variance, require_same_options
from offline.inference.scale import rewards
from offline.inference.trimming import trimmed_means
from offline.results import recorded
from offline.tables.analysis import analysis_rows
from offline.tables.cells import header_key
from offline.tables.description import describe
from offline.tables.trial import participant_starts
from policy import Study, load_study
from stepcue.errors import StepcueError
from stepcue.progress import progress

FIXED = (0.3, 0.6)
# One sound trial in twenty shows delayed effects by chance. Unless the evidence is stronger than this, the intervals
# therefore also hold what they would without any.
BEYOND_DOUBT = 0.005


class Policy(NamedTuple):
    chances: Floats  # of each option, at every available point
    value: Value
    pooling: float = 0.0  # the variance that pooling adds to its value
    ran: bool = False


@recorded
def evaluate(
    trial: pd.DataFrame,
    study: Study | None = None,
    *,
    probabilities: Iterable[float] = FIXED,
    candidates: Mapping[str, Study] | None = None,
    component: str | None = None,
    arm: str | None = None,
    participants: Iterable[object] | None = None,
    trust_probabilities: bool = False,
    seed: int = 0,
) -> Evaluation:
    """Estimate the mean outcome at available points under never sending, fixed probabilities and study files.

    The estimates rest on the logged randomization, not on a reward model being right. Where earlier sends measurably
    affect later outcomes, that is counted. A trial's arms are also compared with each other.

    Parameters
    ----------
    trial
        A trial table.
    study
        Gives the outcome's kind and transform and the terms of the doubly robust estimator's model, and is evaluated
        itself, as ``"study"``. By default the built-in study; for a table without its inputs, none, and the outcome is
        taken as it stands.
    probabilities
        Fixed probabilities of sending. Each is spread evenly over the options.
    candidates
        More studies to evaluate, by name. Each learns from the log, night by night, and regulates its own dosage.
    component
        The component to analyse, where there are several.
    arm
        Whose log the policies are estimated from. By default, that of the arms that ran the study's own policy.
    participants
        Use only these.
    trust_probabilities
        Go on, with a warning, although sends do not occur at the logged probabilities.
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
    for name in {LOGGED, STUDY, *fixed}.intersection(candidates or ()):
        raise StepcueError(f"a candidate cannot be named {name}, since another policy is")
    everybody, study = analysis_rows(
        trial, study or _built_in_for(trial), component=component, participants=participants
    )
    arms = [arm] if arm else policy_arms(everybody, study)
    rows, kind = in_arms(everybody, arms), _kind(everybody, study)
    if study:
        require_same_options(rows, study)
    points, premises = available_points(rows), Premises.of(rows, trust_probabilities)

    def outcomes(table: pd.DataFrame) -> Floats:
        return rewards(table, study if kind == "continuous" else None)  # rates and counts are compared as they are

    studies = ({STUDY: study} if study else {}) | dict(candidates or {})
    with progress("Evaluating policies", 2 + len(studies)) as advance:
        log = Log(points, outcomes(points), study, premises.missing.uneven)
        logged = log.everywhere.chances
        policies = {LOGGED: Policy(logged, log.value(LOGGED, logged), ran=True)}
        for name, probability in fixed.items():
            chances = log.as_logged(np.full(logged.shape[1], probability / logged.shape[1]))
            policies[name] = Policy(chances, log.value(name, chances))
        log.require_every_action(describe(points).options)
        advance(1)
        for name, candidate in studies.items():
            own, candidate = (points, candidate) if name == STUDY else _seen_by(candidate, trial, points, study)
            followed = follow(own, candidate, seed)
            chances = log.as_logged(followed.chances)
            pooling = pooling_variance(own, candidate, log.effects, seed) if candidate.policy.pooling else 0.0
            policies[name] = Policy(chances, log.value(name, chances), pooling, followed.mismatch <= MAX_MISMATCH)
            studies[name] = candidate
            advance(1)
        shifts, delayed = _delayed(rows, outcomes(rows), points, log, study, policies)
        extremes = _extremes(points, outcomes(points), log) if premises.missing.uneven else []

    values, differences, ratios = _tables(policies, shifts, extremes, kind)
    constant = bool(np.ptp(logged, axis=0).max() < SAME_PROBABILITY)
    ran = [candidate for name, candidate in studies.items() if policies[name].ran]
    overlap = {name: (1 - policy.value.shares[0], policy.value.effective_rows) for name, policy in policies.items()}
    return Evaluation(
        values=values,
        differences=differences,
        ratios=ratios,
        policies=pd.DataFrame.from_dict(overlap, "index", columns=["mean_probability", "effective_rows"]),
        arms=compare_arms(everybody, outcomes(everybody), ratios=kind != "continuous"),
        delayed=delayed,
        premises=premises,
        study=study,
        studies=studies,
        kind=kind,
        logged_arms=arms,
        rows=log.rows,
        participants=log.participants,
        explained=bool(ran or constant),
        adaptive=not constant and any(candidate.learns for candidate in ran),
    )


def _built_in_for(trial: pd.DataFrame) -> Study | None:
    """The built-in study, for a table that has its inputs and nothing that it could not have logged."""
    study, about = load_study(), describe(trial)
    if about.options or {"option", "component"} & set(trial.columns):
        return None
    return study if {*map(header_key, study.inputs)} <= {*(header_key(str(name)) for name in trial.columns)} else None


def _kind(rows: pd.DataFrame, study: Study | None) -> str:
    if study and (study.outcome.kind != "continuous" or study.outcome.transform != "none"):
        return study.outcome.kind
    outcome = rows["outcome"].to_numpy()
    return "binary" if ((outcome == 0) | (outcome == 1) | np.isnan(outcome)).all() else "continuous"


def _seen_by(
    candidate: Study, trial: pd.DataFrame, points: pd.DataFrame, study: Study | None
) -> tuple[pd.DataFrame, Study]:
    """The same points with a candidate's own inputs and histories, and the candidate focused on their component."""
    component = describe(points).component
    candidate = candidate.focus(component if len(candidate.names) > 1 else None)
    require_same_options(points, candidate)
    if study and (candidate.inputs, candidate.history) == (study.inputs, study.history):
        return points, candidate
    # A stored history of the same name is another quantity unless it is defined alike.
    unlike = [key for key, history in candidate.history.items() if study and study.history.get(key, history) != history]
    ids = points["participant"].unique()
    own, _ = analysis_rows(
        trial.drop(columns=unlike, errors="ignore"), candidate, component=component, participants=ids
    )
    return available_points(own), candidate


Shifts = list[dict[str, Floats]]  # for each plausible shape of the delayed effects, what each policy gains by them


def _delayed(
    rows: pd.DataFrame, reward: Floats, points: pd.DataFrame, log: Log, study: Study | None, policies: dict[str, Policy]
) -> tuple[Shifts, Delayed]:
    test = delayed_effects(rows, reward, describe(rows).options)
    nothing = dict.fromkeys(policies, np.zeros(1 + log.participants))
    if not test.found:
        return [nothing], Delayed(test)
    slots = study.slots_per_day if study else int(rows["slot"].max())
    delays = Delays(points, log, slots)
    if not delays.fits:
        raise StepcueError(
            "earlier sends measurably affect later outcomes, and the trial is too short to say how, so policies "
            "cannot be compared; `stepcue effect` still gives a send's immediate effect"
        )
    shifts = [{name: delays.added(fit, one.chances) for name, one in policies.items()} for fit in delays.fits]
    total, doubtful = summary([delays.of_one_send(fit) for fit in delays.fits]), test.p > BEYOND_DOUBT
    return shifts + [nothing] * doubtful, Delayed(test, [str(fit.shape) for fit in delays.fits], total, doubtful)


def _extremes(points: pd.DataFrame, reward: Floats, log: Log) -> list[Floats]:
    """How far each action's mean moves if what went unrecorded was least favourable to sending, and most."""
    starts = participant_starts(points)
    counted = np.repeat(np.add.reduceat(log.used, starts[:-1], dtype=int) > 0, np.diff(starts))
    means = trimmed_means(log.everywhere.take(counted), reward[counted], cluster_starts(starts, counted))
    sent = np.arange(means.recorded.shape[1]) > 0
    return [np.where(sent == side, means.highest, means.lowest) - means.recorded for side in (False, True)]


def _tables(
    policies: dict[str, Policy], shifts: Shifts, extremes: list[Floats], kind: str
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame | None]:
    """Each policy's mean, its difference from the logged policy's and, for rates and counts, its ratio to that."""
    logged_pooling = max(policy.pooling for policy in policies.values() if policy.ran)
    apart = {name: 0.0 if policy.ran else policy.pooling + logged_pooling for name, policy in policies.items()}

    bounds = 1 + len(extremes)

    def readings(estimator: str, name: str) -> list[Floats]:
        value = policies[name].value
        moves = [np.zeros(1), *(extreme @ value.shares for extreme in extremes)]
        return [value.means[estimator] + added[name] + move for added in shifts for move in moves]

    def against_logged(estimator: str, name: str, scale: Callable[[Floats], Floats]) -> list[Floats]:
        pairs = zip(readings(estimator, name), readings(estimator, LOGGED), strict=True)
        return [scale(own) - scale(logged) for own, logged in pairs]

    def table(names: list[str], row: Callable[[str, str], dict[str, float]]) -> pd.DataFrame:
        codes = np.divmod(np.arange(len(ESTIMATORS) * len(names)), len(names))
        index = pd.MultiIndex([list(ESTIMATORS), names], codes, names=["estimator", "policy"])
        return pd.DataFrame([row(*key) for key in index], index).drop(columns=[] if extremes else ["lower", "upper"])

    def ratio(estimator: str, name: str) -> dict[str, float]:
        logs = against_logged(estimator, name, lambda means: np.log(np.where(means > 0, means, np.nan)))
        return summary(logs, apart[name] / max(policies[LOGGED].value.means[estimator][0] ** 2, 1e-300), bounds)

    pooling = {name: policy.pooling for name, policy in policies.items()} | {LOGGED: logged_pooling}
    others = [name for name in policies if name != LOGGED]
    values = table(list(policies), lambda by, name: summary(readings(by, name), pooling[name], bounds)).drop(
        columns="p"
    )
    differences = table(others, lambda by, name: summary(against_logged(by, name, np.asarray), apart[name], bounds))
    if kind == "continuous":
        return values, differences, None
    ratios = np.exp(table(others, ratio).drop(columns=["se", "p"]))
    return values.clip(0, 1 if kind == "binary" else None), differences, ratios
