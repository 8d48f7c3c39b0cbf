"""Fitting the reward model to a pilot, and choosing its terms."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd

from offline.inference.intervals import joint_p
from offline.results import recorded
from offline.reward.fatigue import DECAY
from offline.reward.model import SIGNIFICANCE, Regression, prior_parts, small_model, with_terms
from offline.reward.result import Fit
from offline.tables.analysis import analysis_rows
from policy import Study, load_study
from stepcue.errors import StepcueError
from stepcue.progress import progress


@recorded
def fit(
    trial: pd.DataFrame,
    study: Study | None = None,
    *,
    participants: Iterable[object] | None = None,
    model: Literal["full", "small", "stepwise"] = "full",
    component: str | None = None,
    decay: float = DECAY,
) -> Fit:
    """Fit the outcome to the study's baseline and effect terms, on randomized decision points with an outcome.

    Rows are weighted as if all had the same probability, so the table may come from a bandit.

    Parameters
    ----------
    trial
        A trial table.
    study
        By default, the built-in HeartSteps study.
    participants
        Use only these.
    model
        Every term of the study's prior; those of the thesis's Small model; or those that backward selection keeps.
    component
        Which of several.
    decay
        For burden and habituation: the share of a send that is left after each decision point.

    Examples
    --------
    >>> from offline import sample_trial
    >>> result = fit(sample_trial(participants=100))
    >>> result.baseline["estimate"]["steps_prev_30min"].round().item()
    1.0
    >>> ready = result.to_study()
    """
    if model not in ("full", "small", "stepwise"):
        raise StepcueError(f"model is {model!r}; expected full, small or stepwise")
    if not 0 < decay < 1:
        raise StepcueError(f"decay is {decay}; expected a number between 0 and 1")
    rows, study = analysis_rows(trial, study or load_study(), component=component, participants=participants)
    with progress("Fitting"):
        regression = Regression(rows, small_model(study) if model == "small" else study)
        dropped = _backward_selection(regression)
        if model == "stepwise":
            kept = {part: [t for t in terms if (part, t) not in dropped] for part, terms in prior_parts(study).items()}
            regression = Regression(rows, with_terms(study, kept))
    stepwise = pd.DataFrame([(*term, p) for term, p in dropped.items()], columns=["part", "term", "p"])
    return Fit(regression, stepwise, model, decay)


def _backward_selection(regression: Regression) -> dict[tuple[str, str], float]:
    """The terms dropped, in order, with their p then. A term of the effect goes from all options or from none.

    Intercepts stay, and so do the baseline of an effect term and the feature that a policy's long run needs.
    """
    dropped: dict[tuple[str, str], float] = {}
    long_run = regression.study.policy.long_run
    while True:
        columns = [i for i, (part, _, term) in enumerate(regression.terms) if (part, term) not in dropped]
        names = [(regression.terms[i][0], regression.terms[i][2]) for i in columns]
        fitted, covariance = regression.fitted.subset(columns), regression.covariance(columns)
        p = {}
        for part, term in dict.fromkeys(names):
            held = part == "baseline" and (("effect", term) in names or (long_run and term == long_run.feature))
            if term != "intercept" and not held and len({name for name in names if name[0] == part}) > 1:
                own = [i for i in fitted.kept if names[i] == (part, term) and covariance[i, i] > 0]
                test = (fitted.coefficients[own], covariance[np.ix_(own, own)], fitted.count - fitted.rank)
                p[part, term] = float(joint_p(*test)) if own else 1.0
        if not p or max(p.values()) < SIGNIFICANCE:
            return dropped
        weakest = max(p, key=p.__getitem__)
        dropped[weakest] = p[weakest]
