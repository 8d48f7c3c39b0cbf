"""The variants of the sampler that the thesis compares."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from offline.results.numbers import joined
from offline.reward.model import small_model
from policy import Component, Study, revise_study
from policy.algorithm import ALONE, FIXED
from stepcue.errors import StepcueError

PARTS = {"ac": "centering", "fc": "feedback", "pc": "clipping", "small": "fewer terms"}
HEARTSTEPS_PROBABILITY = 0.6


@dataclass(frozen=True)
class Variant:
    """Which of action centering, dosage feedback, clipping and the Small model are on; or a fixed probability."""

    parts: frozenset[str] = frozenset()
    fixed: float | None = None

    @classmethod
    def parse(cls, text: str | float) -> Self:
        """Read `"ac fc pc"`, `"small"`, `"none"` or a probability.

        Examples
        --------
        >>> print(Variant.parse("PC, ac"), Variant.parse(0.6), sep=" | ")
        ac pc | fixed 0.6
        """
        text = str(text).strip().lower()
        if re.fullmatch(r"0?[.,]\d+|[01]([.,]0*)?", text):
            return cls(fixed=float(text.replace(",", ".")))
        words = frozenset(re.split(r"[\s,+]+", text))
        if words != {"none"} and not words <= set(PARTS):
            raise StepcueError(f"variant is {text!r}; expected some of {' '.join(PARTS)}, or none, or a probability")
        return cls(words - {"none"})

    @classmethod
    def deployed(cls, study: Study) -> Self:
        """The variant that a study file describes."""
        used = {"ac": study.policy.action_centering, "fc": study.policy.dosage is not None, "pc": True}
        return cls(frozenset(part for part, on in used.items() if on))

    def terms(self, study: Study) -> Study:
        """The study with this variant's terms."""
        return small_model(study) if "small" in self.parts else study

    def policy(self, study: Study) -> Component:
        """The study's policy, less what this variant leaves out. Not all of these could be served."""
        if self.fixed is not None:
            return fixed_policy(study, self.fixed, self.fixed)
        if not study.learns and self != self.deployed(study):
            rule = study.policy.allocation.rule
            raise StepcueError(f"the study's {rule} rule learns nothing, so its only variant is a fixed probability")
        if "fc" in self.parts and study.policy.dosage is None:
            raise StepcueError("the variant has fc, but the study file has no policy.dosage to keep")
        changes: dict[str, object] = {} if "fc" in self.parts or not study.policy.dosage else {"dosage": None}
        if study.policy.action_centering != ("ac" in self.parts):
            changes |= {"action_centering": "ac" in self.parts, "probability_terms": False}
        policy = Component(revise_study(self.terms(study), policy=changes) if changes else self.terms(study))
        if "pc" not in self.parts:
            policy.settings = policy.settings._replace(low=0.0, high=1.0)
        return policy

    def name(self, study: Study) -> str:
        if self.fixed is None and not study.learns:
            return study.policy.allocation.rule
        return f"{self} pooled" if study.policy.pooling and self.fixed is None else str(self)

    @property
    def in_words(self) -> str:
        if self.fixed is not None:
            return f"a fixed probability of {self.fixed:g}"
        used = [words for part, words in PARTS.items() if part in self.parts]
        return f"learning with {joined(used)}" if used else "bare learning"

    def __str__(self) -> str:
        if self.fixed is not None:
            return f"fixed {self.fixed:g}"
        return " ".join(part for part in PARTS if part in self.parts) or "none"


def fixed_policy(study: Study, low: float, high: float) -> Component:
    """A policy that learns nothing and keeps the study's cap. It sends with probability `low`, each option alike.

    `high` is for the rule that knows the truth.
    """
    policy, options = Component(study), study.option_count
    policy.settings = policy.settings._replace(
        learns=False,
        pooling=ALONE,
        rule=FIXED,
        low=float(low),
        high=float(high),
        shares=np.array([1.0] * options + [options]),
        strength=0.0,
        warm_up_days=0,
    )
    return policy


def fixed_baseline(study: Study) -> Variant:
    """Plain randomization as in HeartSteps V1, kept within the study's clip limits."""
    return Variant(fixed=min(max(HEARTSTEPS_PROBABILITY, study.policy.clip[0]), study.policy.clip[1]))


def with_pooling_switched(study: Study) -> Study:
    """The study with pooling off if it is on, and on if it is off."""
    return revise_study(study, policy={"pooling": not study.policy.pooling, "gamma": 1.0})
