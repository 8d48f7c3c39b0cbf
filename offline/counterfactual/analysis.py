"""Counterfactuals from a trial table, or from matrices."""

import pandas as pd
from numpy.typing import ArrayLike

from offline.counterfactual.estimation import compare
from offline.counterfactual.logged import Logged
from offline.counterfactual.result import Counterfactuals
from offline.tables.trial import as_trial
from policy.study import Study


def counterfactuals(
    trial: pd.DataFrame, study: Study | None = None, *, method: str = "auto", seed: int = 0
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
    return analyse(Logged.from_trial(as_trial(trial, study), study), method, seed)


def counterfactuals_from_matrices(
    outcome: ArrayLike,
    action: ArrayLike,
    probability: ArrayLike | None = None,
    *,
    context: ArrayLike | None = None,
    method: str = "auto",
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
    method, seed
        As for `counterfactuals`.

    Examples
    --------
    >>> from offline import latent_factor_trial
    >>> trial = latent_factor_trial(40, 50, factors=2)
    >>> result = counterfactuals_from_matrices(trial.outcome, trial.action, trial.probability)
    >>> bool((abs(result.matrix("treated") - trial.treated) < 0.1).mean() > 0.9)
    True
    """
    return analyse(Logged.from_matrices(outcome, action, probability, context), method, seed)


def analyse(logged: Logged, method: str, seed: int) -> Counterfactuals:
    comparison = compare(logged, method, seed)
    return Counterfactuals(logged, comparison.estimates(comparison.best), automatic=method == "auto", seed=seed)
