"""Counterfactuals from a trial table, or from matrices."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from offline.counterfactual.estimation import compare
from offline.counterfactual.logged import Logged
from offline.counterfactual.result import Counterfactuals, Subject
from offline.inference.premises import Premises, in_arms, option_number
from offline.inference.scale import require_variation
from offline.results import recorded
from offline.tables.analysis import analysis_rows
from offline.tables.description import describe
from policy.study import Study


@recorded
def counterfactuals(
    trial: pd.DataFrame,
    study: Study | None = None,
    *,
    method: str = "auto",
    component: str | None = None,
    option: str | None = None,
    arm: str | None = None,
    participants: Iterable[object] | None = None,
    trust_probabilities: bool = False,
    seed: int = 0,
) -> Counterfactuals:
    """Estimate every participant's mean outcome at every time, with and without a suggestion.

    Parameters
    ----------
    trial
        A trial table. Only available decision points with an outcome are learned from.
    study
        If given, the outcome is transformed as it says, and a regression on its features is taken out first.
    method
        ``"user"``, ``"time"`` or ``"dr"`` for nearest neighbours, ``"lowrank"``, or ``"auto"`` for whichever of
        these and the plain baselines predicts held-out outcomes best.
    component
        The component to analyse, where there are several.
    option
        Set this option against nothing. By default, sending any of them is.
    arm, participants
        Use only these.
    trust_probabilities
        Go on, with a warning, although sends do not occur at the logged probabilities.
    seed
        Fixes which cells are held out.

    Examples
    --------
    >>> from offline import latent_factor_trial
    >>> result = counterfactuals(latent_factor_trial(40, 50, factors=2).table())
    >>> result.method, result.supports_individual_effects
    ('lowrank', True)
    >>> list(result.cells.columns[:6])
    ['participant', 'day', 'slot', 'control', 'control_low', 'control_high']
    """
    rows, study = analysis_rows(trial, study, component=component, participants=participants)
    return analyse(*laid_out(rows, study, option, arm, trust_probabilities), method, seed)


@recorded
def counterfactuals_from_matrices(
    outcome: ArrayLike,
    action: ArrayLike,
    probability: ArrayLike | None = None,
    *,
    context: ArrayLike | None = None,
    method: str = "auto",
    trust_probabilities: bool = False,
    seed: int = 0,
) -> Counterfactuals:
    """`counterfactuals` for participant × time matrices. Participants and times are numbered from 0.

    Parameters
    ----------
    outcome
        NaN where it is missing.
    action
        0 or 1, or NaN where the participant was unavailable.
    probability
        The chance that the action would be 1, as a matrix or one number. Without it, each participant is taken to
        have been randomized at one fixed probability.
    context
        Features to regress on first, as participant × time × feature, with NaN where missing.
    method, trust_probabilities, seed
        As for `counterfactuals`.

    Examples
    --------
    >>> from offline import latent_factor_trial
    >>> trial = latent_factor_trial(40, 50, factors=2)
    >>> result = counterfactuals_from_matrices(trial.outcome, trial.action, trial.probability)
    >>> bool((abs(result.matrix("treated") - trial.treated) < 0.1).mean() > 0.9)
    True
    """
    logged, premises = Logged.from_matrices(outcome, action, probability, context), None
    if logged.probability is not None:
        cells = logged.available
        columns: dict[str, Any] = {
            "probability": logged.probability,
            "action": logged.treated.astype(np.int8),
            "outcome": logged.outcome,
        }
        rows = {"participant": np.nonzero(cells)[0], "available": 1} | {k: v[cells] for k, v in columns.items()}
        premises = Premises.of(pd.DataFrame(rows), trust_probabilities)
    return analyse(logged, Subject(premises=premises), method, seed)


def laid_out(
    rows: pd.DataFrame, study: Study | None, option: str | None, arm: str | None, trust: bool
) -> tuple[Logged, Subject]:
    """All that the analysis needs of one component's rows, so that a large table can be let go before it starts."""
    rows = in_arms(rows, [arm] if arm else [])
    logged, notes = (
        Logged.from_trial(rows, study, option_number(rows, option) if option else None),
        describe(rows).notes,
    )
    require_variation(logged.outcome)
    if len(describe(rows).options) > 1 and not option:
        notes += ("This sets sending any option, mixed as in the trial, against nothing. --option NAME takes one.",)
    return logged, Subject(study, option, Premises.of(rows, trust), notes)


def analyse(logged: Logged, subject: Subject, method: str, seed: int) -> Counterfactuals:
    comparison = compare(logged, method, seed)
    return Counterfactuals(logged, comparison.estimates(comparison.best), method == "auto", seed, subject)
