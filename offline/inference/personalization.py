"""Did it personalize? Real scores against reruns of the sampler, after Ghosh et al. (2023)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from offline.inference.clusters import Floats
from offline.inference.intervals import p_text
from offline.inference.ranks import Ranks, rank_scores
from offline.inference.reruns import MAX_MISMATCH, available_points, follow, users_of, world_of
from offline.inference.scale import rewards
from offline.replay.kernel.recorder import WHOLE_EFFECT
from offline.replay.users import SimulatedUsers
from offline.results.result import Result
from offline.tables.features import feature_table
from offline.tables.trial import as_trial, participant_starts
from policy import Component, Study, load_study, revise_study
from stepcue.errors import StepcueError
from stepcue.progress import progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVEL = 0.05
MIN_RERUNS = 99
MAX_SCORES = 20_000_000
# A participant's own fit is drawn toward the cohort's by this many rows' worth, which matters only where they have few.
RIDGE_ROWS = 1.0


def personalization(
    trial: pd.DataFrame, study: Study | None = None, *, feature: str | None = None, reruns: int = 500, seed: int = 0
) -> "Personalization":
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
        remove only that term.
    reruns
        How many times the whole trial is rerun under each of the two nulls.
    seed
        Fixes the reruns' draws.

    Examples
    --------
    >>> from offline import sample_trial
    >>> result = personalization(sample_trial(participants=10), reruns=99)
    >>> list(result.scores.columns[:2]), 0 < result.p <= 1
    (['score', 'share'], True)
    """
    study = study or load_study()
    terms = list(study.prior.effect)
    if feature is not None and feature not in terms:
        raise StepcueError(f"the sampler learns no effect of {feature}; expected one of {', '.join(terms)}")
    points = available_points(as_trial(trial, study))
    starts = participant_starts(points)
    people, probe = len(starts) - 1, WHOLE_EFFECT if feature is None else terms.index(feature)
    if not MIN_RERUNS <= reruns <= MAX_SCORES // people:
        raise StepcueError(f"reruns is {reruns:,}; expected {MIN_RERUNS} to {MAX_SCORES // people:,} for this cohort")

    fixed = _fixed_probability(points)
    ran = revise_study(study, policy={"clip": (fixed, fixed)}) if fixed else study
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
            _scores(users_of(world_of(points, ran, effect), reruns, seed=seed), probe)
            for effect in _null_effects(points, study, feature)
        )
    favoured = (followed.effect if feature is None else followed.coefficients[:, probe]) > 0
    scores = {"score": real, "share": np.add.reduceat(favoured, starts[:-1], dtype=int) / np.diff(starts)}
    return Personalization(
        own=pd.DataFrame(scores, pd.Index(points["participant"].iloc[starts[:-1]])),
        against_none=rank_scores(real, removed),
        against_shared=rank_scores(real, shared, relative=True),
        feature=feature,
        rows=len(points),
        reruns=reruns,
        pooled=study.policy.pooling,
        fixed_probability=fixed,
        mismatch=mismatch,
    )


def _fixed_probability(points: pd.DataFrame) -> float | None:
    low, high = float(points["probability"].min()), float(points["probability"].max())
    return low if high - low < 1e-6 and low > 0 and high < 1 else None


def _scores(users: SimulatedUsers, probe: int) -> Floats:
    """A score for each copy of the cohort and each participant."""
    favoured = users.totals(Component(users.world.study), probe=probe)["favoured"]
    return (favoured / users.decisions).reshape(-1, len(users.world.participants))


def _null_effects(points: pd.DataFrame, study: Study, feature: str | None) -> Iterator[Floats]:
    """The effect at each point if what is tested were absent, and then if it were the same for everybody.

    With no effect at all the logged outcomes are what any action would have brought, so nothing is fitted and the
    test is exact. When one term is tested, each participant keeps their own fit of the others: a strong personal
    effect leaks into every coefficient of a posterior, and must do so in the reruns too.
    """
    split, terms = len(study.prior.baseline), list(study.prior.effect)
    features = feature_table(points, study, [*study.prior.baseline, *terms]).to_numpy()
    reward = rewards(points, study)
    design = features * ~np.isnan(reward)[:, None]
    design[:, split:] *= (points["action"] - points["probability"]).to_numpy()[:, None]
    reward, gram = np.nan_to_num(reward), design.T @ design
    cohort = np.linalg.lstsq(gram, design.T @ reward)[0]
    if feature is None:
        yield np.zeros(len(points))
        yield features[:, split:] @ cohort[split:]
        return

    tested = split + terms.index(feature)
    free = np.delete(np.arange(len(cohort)), tested)
    ridge = np.diag(RIDGE_ROWS * np.diag(gram)[free] / len(points) + 1e-12)
    for value in (0.0, cohort[tested]):
        centre, effect = np.where(np.arange(len(cohort)) == tested, value, cohort), np.empty(len(points))
        for first, last in pairwise(participant_starts(points)):
            own, coefficients = design[first:last, free], centre.copy()
            residuals = reward[first:last] - design[first:last] @ centre
            coefficients[free] += np.linalg.solve(own.T @ own + ridge, own.T @ residuals)
            effect[first:last] = features[first:last, split:] @ coefficients[split:]
        yield effect


@dataclass(repr=False)
class Personalization(Result):
    """Each participant's score, ranked among reruns with the effect removed and among those with it shared by all."""

    title = "Did it personalize?"
    own: pd.DataFrame
    against_none: Ranks
    against_shared: Ranks
    feature: str | None
    rows: int
    reruns: int
    pooled: bool
    fixed_probability: float | None
    mismatch: float

    @property
    def p(self) -> float:
        """The cohort's p-value against chance."""
        return self.against_none.p

    @property
    def p_shared(self) -> float:
        """The cohort's p-value against an effect that is the same for everybody."""
        return self.against_shared.p

    @property
    def personalized(self) -> bool:
        """Whether neither chance nor a shared effect explains the scores."""
        return max(self.p, self.p_shared) <= LEVEL

    @property
    def scores(self) -> pd.DataFrame:
        """By participant: `score`; `share`, of points at which the posterior mean was above 0; where the score falls
        among reruns without the effect; and its false discovery rates against those (`q`) and against a shared effect.
        """
        ranks = self.against_none.participants.assign(q_shared=self.against_shared.participants["q"].clip(self.p))
        return self.own.join(ranks.set_axis(self.own.index))

    @property
    def discoveries(self) -> list[str]:
        """The participants whose scores are beyond chance, at a false discovery rate of 5%."""
        return list(self.own.index[self.against_none.participants["q"].to_numpy() <= LEVEL])

    @property
    def conclusion(self) -> str:
        topic = f"how {self.feature} changes a suggestion's effect" if self.feature else "whether to send"
        if self.p > LEVEL:
            return (
                f"There is no evidence of personalization: what the sampler learned about {topic} is within chance "
                f"({p_text(self.p)})."
            )
        learned = (
            f"the sampler learned about {topic} is beyond chance ({p_text(self.p)}; {len(self.discoveries):,} of "
            f"{len(self.own):,} participants stand out)"
        )
        if self.personalized:
            return f"It personalized: what {learned}, and differs between participants ({p_text(self.p_shared)})."
        return f"What {learned}, but an effect shared by everybody could explain it ({p_text(self.p_shared)})."

    def to_dict(self) -> dict[str, Any]:
        return {
            "personalized": self.personalized,
            "p": self.p,
            "p_shared": self.p_shared,
            "discoveries": self.discoveries,
            "feature": self.feature,
            "rows": self.rows,
            "participants": len(self.own),
            "reruns": self.reruns,
            "pooled": self.pooled,
            "fixed_probability": self.fixed_probability,
            "mismatch": self.mismatch,
            "scores": self.scores.to_dict("index"),
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        cohort = {"against": ["no effect", "an effect shared by everybody"], "p": [self.p, self.p_shared]}
        scores = self.scores.sort_values("z", key=abs, ascending=False).drop(columns=["z", "null_median"])
        return {
            f"The cohort, among {self.reruns:,} reruns": pd.DataFrame(cohort),
            "Participants, the most unusual first": scores.assign(
                percentile=scores["percentile"].map("{:.1f}".format)
            ).reset_index(),
        }

    def notes(self) -> list[str]:
        claim = f"{self.feature} raises the effect" if self.feature else "a suggestion helps"
        notes = [
            f"A score is the posterior probability that {claim}, averaged over a participant's points; "
            "share is how often it was above one half. Of the reruns without that effect, 95% score from null_low to "
            f"null_high. One stands out at q ≤ {LEVEL}, and from the others at q_shared ≤ {LEVEL}. The reruns "
            "keep each participant's contexts, so they assume that suggestions have no delayed effects."
        ]
        if self.fixed_probability:
            notes.append(
                f"This trial randomized with a fixed probability of {self.fixed_probability:.3g}, as do the reruns. "
                "The scores are what the sampler would have learned from it."
            )
        elif self.mismatch > 1e-6:
            notes.append(
                f"Replaying the log gives probabilities {self.mismatch:.2g} from the logged ones on average, as late "
                "outcomes, fallback decisions or, under pooling, time zones would."
            )
        if self.pooled:
            notes.append(
                "The policy pooled, so each rerun is of the whole cohort, and a score reflects others' data too."
            )
        return notes

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from offline.inference.plots import among_reruns, scores_against_reruns

        yield (
            "Each participant's real score, against the middle 95% of their reruns without the effect.",
            scores_against_reruns(self.scores, LEVEL),
        )
        yield (
            "How far the cohort leans one way, among reruns with the effect removed.",
            among_reruns(self.against_none.lean, "Participants' mean z-score"),
        )
        yield (
            "How much participants differ, among reruns with the effect shared by all.",
            among_reruns(self.against_shared.spread, "Participants' mean squared z-score"),
        )
