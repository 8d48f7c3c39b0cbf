"""What `personalization` returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from offline.inference.personalization.ranks import Ranks
from offline.inference.premises import Premises
from offline.results import Result, Section, Table
from offline.results.content import Plots
from offline.results.labels import a_send
from offline.results.numbers import joined, p_text, percent
from policy import Study
lazy from offline.inference.personalization.plots import among_reruns, scores_against_reruns

LEVEL = 0.05
SIGNS = {"all_lean": "All lean one way", "many_differ": "Many differ a little", "one_differs": "One differs a lot"}


@dataclass(repr=False)
class Personalization(Result):
    """Each participant's score, ranked among reruns with the effect removed and among those with it shared by all."""

    own: pd.DataFrame
    against_none: Ranks
    against_shared: Ranks
    premises: Premises
    study: Study
    feature: str | None
    arms: list[str]
    rows: int
    reruns: int
    fixed_probability: float | None
    mismatch: float

    @property
    def title(self) -> str:
        return "Did it personalize?" if self._learned else "Could a sampler have personalized?"

    @property
    def pooled(self) -> bool:
        return bool(self.study.policy.pooling)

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
        topic = "whether to send"
        if self.feature:
            topic = f"how {self.study.label(self.feature)} changes the effect of {a_send(self.study)}"
        lesson = (
            f"the sampler learned about {topic}" if self._learned else f"a sampler would have learned about {topic}"
        )
        beyond = (
            f"{lesson} is beyond chance ({p_text(self.p)}; {len(self.discoveries):,} of {len(self.own):,} participants "
            "stand out)"
        )
        if self.p > LEVEL:
            found = f"There is no evidence of personalization: what {lesson} is within chance ({p_text(self.p)})."
        elif self.personalized:
            verdict = "It personalized" if self._learned else "There was something to personalize"
            found = f"{verdict}: what {beyond}, and differs between participants ({p_text(self.p_shared)})."
        else:
            found = f"What {beyond}, but an effect shared by everybody could explain it ({p_text(self.p_shared)})."
        doubt = "So what looks like an effect may only be a difference in which outcomes were recorded."
        return " ".join([*self.premises.warnings(doubt), found])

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
            "design": self.premises.to_dict(),
        }

    def notes(self) -> list[str]:
        notes = ["The reruns keep each participant's contexts, so they assume that sends have no delayed effects."]
        if not self._learned:
            how = f"a fixed probability of {self.fixed_probability:.3g}" if self.fixed_probability else "a budget"
            notes.append(
                f"This trial randomized with {how}, as do the reruns. The scores are what a sampler would have "
                "learned from it."
            )
        elif self.mismatch > 1e-6:
            notes.append(
                f"Replaying the log gives probabilities {self.mismatch:.2g} from the logged ones on average, as late "
                "outcomes, fallback decisions or, under pooling, time zones would."
            )
        if self.study.policy.pooling == "full":
            notes.append("The policy has one model for everybody, so scores differ only through people's contexts.")
        elif self.pooled:
            notes.append(
                "The policy pooled, so each rerun is of the whole cohort, and a score reflects others' data too."
            )
        if self.study.option_count > 1:
            notes.append("A score is about the options together, and not about which of them suits whom.")
        if self.arms:
            notes.append(f"These are the participants of {joined(self.arms)}.")
        return notes

    def glosses(self) -> dict[str, str]:
        return {
            "Score": f"How sure the sampler was that {self._claim}, from 0 to 1, averaged over a participant's points.",
            "Rerun": "The same participants and outcomes, randomized afresh, to see what chance alone would teach.",
            "q": f"The share of false findings to expect if this participant is said to stand out. They do at {LEVEL}.",
        }

    @property
    def methods(self) -> str:
        return (
            f"Following Ghosh et al. (2023), each of {len(self.own):,} participants was scored by the posterior "
            f"probability that {self._claim}, averaged over their available decision points ({self.rows:,} in all). "
            f"The sampler of the study {self.study.name!r} was rerun {self.reruns:,} times on the same contexts and "
            f"outcomes with that effect removed, and {self.reruns:,} times with it made the same for everybody"
            f"{', each time for the whole cohort together' * self.pooled}. The cohort's p-values rank the rarest of "
            "its mean, spread and greatest standardized score among the reruns. Participants were named at a false "
            "discovery rate of 5%, and only if the cohort's test passed."
        )

    def sections(self) -> Iterator[Section]:
        scores, tests = self.scores, {"no effect": self.against_none, "one shared effect": self.against_shared}
        cohort = pd.DataFrame({"against": list(tests), "p": [self.p, self.p_shared]})
        cohort["stand_out"] = [int((scores[name] <= LEVEL).sum()) for name in ("q", "q_shared")]
        signs = pd.DataFrame(
            {f"p_{key}": ranks.signs for key, ranks in zip(("none", "shared"), tests.values(), strict=True)}
        )
        tables = [
            Table(
                f"The cohort, among {self.reruns:,} reruns of each kind",
                cohort.assign(participants=len(scores)),
                {"against": "Against", "stand_out": "Stand out", "participants": "Participants"},
            ),
            Table(
                "The signs that each test looks for. Its p allows for looking at several",
                signs.rename(SIGNS).reset_index(names="sign"),
                {"sign": "Sign", "p_none": "p against no effect", "p_shared": "p against one shared effect"},
            ),
        ]
        text = "Personalization needs both tests to pass: more than chance, and more than one effect for everybody."
        yield Section("The cohort against chance", text, tables, self._cohort_plots)
        ordered = scores.sort_values("z", key=abs, ascending=False).drop(columns=["z", "null_median"]).reset_index()
        headers = {
            "participant": "Participant",
            "score": "Score",
            "share": "Above one half",
            "percentile": "Percentile",
        }
        headers |= {"null_low": "Reruns from", "null_high": "Reruns to", "q_shared": "q, shared effect"}
        formats = dict.fromkeys(["score", "null_low", "null_high"], "{:.3f}".format)
        table = Table(
            "Participants, the most unusual first, beside the middle 95% of their reruns with no effect",
            ordered,
            headers,
            formats | {"share": percent, "percentile": "{:.1f}".format},
        )
        yield Section("Each participant", tables=[table], plots=self._score_plots)
        yield self.premises.section()

    @property
    def _learned(self) -> bool:
        """Whether a sampler really set the trial's probabilities."""
        return self.study.learns and not self.fixed_probability

    @property
    def _claim(self) -> str:
        return f"{self.study.label(self.feature)} raises the effect" if self.feature else f"{a_send(self.study)} helps"

    def _cohort_plots(self) -> Plots:
        for world, ranks in (("the effect removed", self.against_none), ("one shared effect", self.against_shared)):
            yield (
                f"The real trial among reruns with {world}. The share at or beyond the line is {p_text(ranks.p)}.",
                among_reruns(ranks.rarity),
            )

    def _score_plots(self) -> Plots:
        yield (
            "Each participant's real score, against the middle 95% of their reruns without the effect.",
            scores_against_reruns(self.scores, LEVEL),
        )
