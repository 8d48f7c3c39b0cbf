"""`personalization`, from a trial table to its result."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from offline.inference.least_squares import Floats, LeastSquares, solve
from offline.inference.personalization.ranks import rank_scores
from offline.inference.personalization.result import Personalization
from offline.inference.premises import Premises, in_arms, policy_arms
from offline.inference.randomization import Randomization
from offline.inference.reruns import MAX_MISMATCH, available_points, follow, require_same_options, users_of, world_of
from offline.inference.scale import rewards
from offline.replay.kernel.recorder import WHOLE_EFFECT
from offline.replay.users import SimulatedUsers
from offline.results import recorded
from offline.tables.analysis import analysis_rows
from offline.tables.description import describe, option_probabilities
from offline.tables.features import feature_table
from offline.tables.trial import participant_starts
from policy import Component, Study, load_study, revise_study
from policy.study.component import NO_PRIOR
from stepcue.errors import StepcueError
from stepcue.progress import progress

MIN_RERUNS = 99
MAX_SCORES = 20_000_000
# A participant's own fit is drawn toward the cohort's by this many rows' worth, which matters only where they have few.
RIDGE_ROWS = 1.0


@recorded
def personalization(
    trial: pd.DataFrame,
    study: Study | None = None,
    *,
    feature: str | None = None,
    reruns: int = 500,
    component: str | None = None,
    arm: str | None = None,
    trust_probabilities: bool = False,
    seed: int = 0,
) -> Personalization:
    """Test whether what the sampler learned about each participant is more than chance.

    A participant's score is the posterior probability that a suggestion helps, averaged over their available points:
    near 1 if the posterior always favoured sending, near 0 if never. The sampler is then rerun on their own contexts
    and outcomes with that effect removed; and again with it made the same for everybody, to tell a personal effect
    from a shared one.

    Parameters
    ----------
    trial
        A trial table; under pooling, the whole cohort's.
    study
        The study that ran the trial, by default the built-in one. One that does not give the logged probabilities is
        refused, unless these are all equal: the sampler then learns from a fixed randomization, as if alongside it.
    feature
        An effect term. The score is then the posterior probability that its coefficient is positive, and the reruns
        remove only that term. With options, the coefficient is the mean of theirs.
    reruns
        How many times the whole trial is rerun under each of the two nulls.
    component
        The component to analyse, where there are several.
    arm
        Use only this arm. By default, the arms that ran the study's own policy.
    trust_probabilities
        Go on, with a warning, although sends do not occur at the logged probabilities.
    seed
        Fixes the reruns' draws.

    Examples
    --------
    >>> from offline import sample_trial
    >>> result = personalization(sample_trial(participants=10), reruns=99)
    >>> list(result.scores.columns[:2]), 0 < result.p <= 1
    (['score', 'share'], True)
    """
    rows, study = analysis_rows(trial, study or load_study(), component=component)
    terms = list(study.prior.effect)
    if feature is not None and feature not in terms:
        raise StepcueError(f"the sampler learns no effect of {feature}; expected one of {', '.join(terms)}")
    require_same_options(rows, study)
    rows = in_arms(rows, arms := [arm] if arm else policy_arms(rows, study))
    points, premises = available_points(rows), Premises.of(rows, trust_probabilities)
    starts = participant_starts(points)
    people, probe = len(starts) - 1, WHOLE_EFFECT if feature is None else terms.index(feature)
    if not MIN_RERUNS <= reruns <= MAX_SCORES // people:
        raise StepcueError(f"reruns is {reruns:,}; expected {MIN_RERUNS} to {MAX_SCORES // people:,} for this cohort")
    if not points["action"].any():
        raise StepcueError("nothing was ever sent, so there was no effect to learn")

    warmed = points[points["day"] >= study.policy.warm_up.days] if study.policy.warm_up else points
    fixed = _fixed_probability(points) or _fixed_probability(warmed)
    ran = _as_it_ran(study, points, fixed)
    with progress("Rerunning the sampler"):
        followed = follow(points, ran, seed)
        if (mismatch := followed.mismatch) > MAX_MISMATCH:
            raise StepcueError(
                f"the study {study.name!r} is not the policy that ran: its probabilities differ from the logged ones "
                f"by {mismatch:.3f} on average. Give the trial's own study file with --study and, if it pooled, the "
                "whole cohort; for an amended trial, keep the rows from before the amendment"
            )
        real = _scores(users_of(world_of(points, ran), logged=True), probe)[0]
        removed, shared = (
            _scores(users_of(world_of(points, ran, effects), reruns, seed=seed), probe)
            for effects in _null_effects(points, study, feature)
        )
    favoured = (followed.effect if feature is None else followed.coefficients[:, probe]) > 0
    scores = {"score": real, "share": np.add.reduceat(favoured, starts[:-1], dtype=int) / np.diff(starts)}
    return Personalization(
        own=pd.DataFrame(scores, pd.Index(points["participant"].iloc[starts[:-1]])),
        against_none=rank_scores(real, removed),
        against_shared=rank_scores(real, shared, relative=True),
        premises=premises,
        study=study,
        feature=feature,
        arms=arms,
        rows=len(points),
        reruns=reruns,
        fixed_probability=fixed,
        mismatch=mismatch,
    )


def _fixed_probability(points: pd.DataFrame) -> float | None:
    low, high = float(points["probability"].min()), float(points["probability"].max())
    return low if high - low < 1e-6 and low > 0 and high < 1 else None


def _as_it_ran(study: Study, points: pd.DataFrame, fixed: float | None) -> Study:
    """The study with the trial's own randomization where that was fixed, and with a model where it has none."""
    policy: dict[str, Any] = {"cap": None}  # the points that a cap closed are not among the available ones
    if _fixed_probability(points):
        policy["warm_up"] = None
    chances = option_probabilities(points)[points["day"].argmax()]  # past any warm-up
    if fixed and study.policy.allocation.rule == "fixed":
        policy |= {"allocation": {"rule": "fixed", "probabilities": chances.tolist()}}
    elif fixed:
        policy["clip"] = (fixed, fixed)
        if study.option_count > 1 and np.ptp(chances) < 1e-6:
            policy["option_floor"] = 1 / study.option_count
    if study.learns or study.prior != NO_PRIOR:
        return revise_study(study, policy=policy)
    reward = rewards(points, study)
    mean, variance = float(np.nanmean(reward)), float(np.nanvar(reward))
    prior = {
        "baseline": {"intercept": {"mean": mean, "variance": variance}},
        "effect": {"intercept": {"mean": 0.0, "variance": variance / 4}},
    }
    return revise_study(study, prior=prior, policy=policy | {"noise_variance": variance})


def _scores(users: SimulatedUsers, probe: int) -> Floats:
    """A score for each copy of the cohort and each participant."""
    favoured = users.totals(Component(users.world.study), probe=probe)["favoured"]
    return (favoured / users.decisions).reshape(-1, len(users.world.participants))


def _null_effects(points: pd.DataFrame, study: Study, feature: str | None) -> Iterator[Floats]:
    """Each option's effect at each point if what is tested were absent, and then if it were the same for everybody.

    With no effect at all the logged outcomes are what any action would have brought, so nothing is fitted and the
    test is exact. When one term is tested, each participant keeps their own fit of the others: a strong personal
    effect leaks into every coefficient of a posterior, and must do so in the reruns too.
    """
    split, terms, starts = len(study.prior.baseline), list(study.prior.effect), participant_starts(points)
    features = feature_table(points, study, [*study.prior.baseline, *terms]).to_numpy()
    drawn, reward = Randomization.of(points, describe(points).options), rewards(points, study)
    centred = (drawn.centred(drawn.chances)[:, :, None] * features[:, None, split:]).reshape(len(points), -1)
    fit = LeastSquares.of(np.c_[features[:, :split], centred], np.nan_to_num(reward), starts, ~np.isnan(reward))

    def effects(coefficients: Floats) -> Floats:
        by_option = coefficients[..., split:].reshape(-1, study.option_count, len(terms))
        own = np.repeat(by_option, np.diff(starts) if coefficients.ndim == 2 else len(points), axis=0)
        return np.asarray(np.einsum("ij,ikj->ik", features[:, split:], own))

    if feature is None:
        yield np.zeros(drawn.chances.shape)
        yield effects(fit.coefficients)
        return

    tested = np.arange(split + terms.index(feature), fit.width, len(terms))
    free = np.delete(np.arange(fit.width), tested)
    ridge = RIDGE_ROWS * np.diag(fit.products)[free] / len(points) + 1e-12
    for shared in (False, True):
        centre = fit.coefficients.copy()
        centre[tested] *= shared
        # This turns the products of [X, y] into those of the free columns and what `centre` leaves of y.
        turn = np.c_[np.eye(fit.width + 1)[:, free], np.append(-centre, 1)]
        coefficients = np.tile(centre, (fit.clusters, 1))
        for people, products in fit.own_products():
            coefficients[people, free] += [solve(turn.T @ own @ turn, ridge) for own in products]
        yield effects(coefficients)
