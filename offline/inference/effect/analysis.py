"""`effect`: from a trial table and an analyst's question to the result."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from offline.inference.design import missing_outcomes, require_randomized
from offline.inference.effect.findings import Averages, Findings
from offline.inference.effect.formulas import listed
from offline.inference.effect.later import MAX_LAG, Later, Window
from offline.inference.effect.missing import trimming_bounds
from offline.inference.effect.result import Effect
from offline.inference.effect.sample import Sample
from offline.inference.scale import require_variation, rewards
from offline.results import recorded
from offline.tables.analysis import analysis_rows
from offline.tables.description import describe
from policy import Study
from policy.features import transform_outcome
from stepcue.errors import StepcueError
from stepcue.progress import progress


@recorded
def effect(
    trial: pd.DataFrame,
    study: Study | None = None,
    *,
    controls: Iterable[str] = (),
    moderators: Iterable[str] = (),
    participants: Iterable[object] | None = None,
    reference_probability: float | str | None = None,
    component: str | None = None,
    scale: Literal["difference", "ratio"] | None = None,
    contrasts: Iterable[str] = (),
    lags: Iterable[int] = (),
    sums: Iterable[int] = (),
    weight_missing: bool = False,
    trust_probabilities: bool = False,
) -> Effect:
    """Estimate what a suggestion does to the next outcome, at decision points where the participant was available.

    Parameters
    ----------
    trial
        A trial table. Its probabilities may differ from row to row.
    study
        Gives the features and the outcome's transform. Without it the outcome is taken as it stands.
    controls
        Features, columns or formulas that predict the outcome. They narrow the interval, and need not be a correct
        model.
    moderators
        Features, columns or formulas on which the effect may depend. They are controls too.
    participants
        Use only these.
    reference_probability
        The probability on which actions are centred: a number, a column, or ``"moderators"`` for the logged one as
        they predict it. By default the mean logged one.
    component
        Which to analyse, where there are several.
    scale
        By default a ratio for a binary or count outcome, and otherwise a difference.
    contrasts
        Sums of the effect's terms, such as ``"intercept + 20 * day"``.
    lags
        Also estimate the effect on the outcome so many decision points later.
    sums
        Also estimate the effect on the sum of so many outcomes, starting with the send's own.
    weight_missing
        Weight each outcome by the inverse of its chance of being recorded, given the action, controls and moderators.
    trust_probabilities
        Go on even if the sends did not occur at the logged probabilities.

    Examples
    --------
    >>> from offline import sample_trial
    >>> from policy import load_study
    >>> trial = sample_trial(participants=200)
    >>> result = effect(trial, load_study(), controls=["steps_prev_30min"], moderators=["study_day"])
    >>> list(result.effect.index), bool(result.effect["high"]["study_day"] < 0)
    (['intercept', 'study_day'], True)
    """
    controls, moderators, contrasts = listed(controls), listed(moderators), listed(contrasts)
    lags, sums = _counts(lags, "lag", 0), _counts(sums, "sum", 1)
    if scale not in (None, "difference", "ratio"):
        raise StepcueError(f"the scale is {scale!r}; expected difference or ratio")
    if weight_missing and not controls and not moderators:
        raise StepcueError("weighting for missing outcomes needs controls that predict which are missing")
    trial, study = analysis_rows(trial, study, component=component, participants=participants)
    options = describe(trial).options
    with progress("Estimating the effect"):
        sample = Sample(trial, study, moderators, controls, reference_probability, weight_missing)
        warning = require_randomized(trial, options, trust_probabilities)
        model, reward = sample.model, rewards(trial, study)[sample.eligible]
        as_ratio = scale == "ratio" or (scale is None and sample.counts_events)
        rates = sample.rates() if as_ratio else None
        require_variation(reward)

        slots = study.slots_per_day if study else int(trial["slot"].max())
        later_on = partial(Later, trial, sample.points, slots, model, sample.eligible)
        averages = partial(Averages, options=options, shares=sample.shares)
        findings = partial(Findings, terms=model.moderators, settings=sample.settings(), asked=contrasts)
        windows = {"lags": {lag: Window(lag, lag) for lag in lags}, "sums": {n: Window(0, n - 1) for n in sums}}

        def over_time(later: Later, ratio: bool) -> dict[str, Any]:
            return {
                kind: {key: averages(later.estimate(window, ratio)) for key, window in asked.items()}
                for kind, asked in windows.items()
            }

        later = later_on(partial(transform_outcome, study) if study else np.asarray)
        estimate, ratios = model.difference(reward), None
        differences = findings(estimate, averages(estimate), **over_time(later, False))
        _ = differences.contrasts  # a mistake in one is refused now, not when the result is shown
        if as_ratio:
            # The mean of moderated ratios is not the ratio of the mean rates, so that has a fit of its own.
            estimate = model.ratio(sample.outcome)
            average = model.ratio(sample.outcome, moderated=False) if moderators else estimate
            ratios = findings(estimate, averages(average), **over_time(later_on(np.asarray), True))

        missing, bounds = missing_outcomes(trial, options), None
        if missing.uneven:
            mixes = np.vstack([sample.shares, np.eye(len(differences.averages.by_option), len(sample.shares))])
            bounds = trimming_bounds(model.drawn, reward, model.starts, mixes)
        unevenly_later = [
            (kind, key)
            for kind, asked in windows.items()
            for key, window in asked.items()
            if missing_outcomes(trial.assign(outcome=later.outcome(window)), options).uneven
        ]
    return Effect(
        study=study,
        differences=differences,
        ratios=ratios,
        rates=rates,
        sample=sample.summary(),
        missing=missing,
        bounds=bounds,
        unevenly_later=unevenly_later,
        warning=warning,
    )


def _counts(given: Iterable[int], name: str, least: int) -> list[int]:
    counts = list(given) if isinstance(given, Iterable) else [given]
    for count in counts:
        if count not in range(least, MAX_LAG + 1):
            raise StepcueError(f"a {name} is {count!r}; expected {least} to {MAX_LAG} decision points")
    return sorted(set(map(int, counts)))
