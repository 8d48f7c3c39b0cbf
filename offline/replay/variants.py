"""The variants of the sampler that the thesis compares."""

import re
from dataclasses import dataclass
from typing import Self

from offline.reward.model import small_model
from policy import Sampler, Study, revise_study
from policy.algorithm import Settings
from stepcue.errors import StepcueError

PARTS = ("ac", "fc", "pc", "small")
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

    def settings(self, study: Study) -> Settings:
        """The study's settings, less what this variant leaves out. Not all of these could be served."""
        if "fc" in self.parts and study.policy.dosage is None:
            raise StepcueError("the variant has fc, but the study file has no policy.dosage to keep")
        policy = {"action_centering": "ac" in self.parts} | ({} if "fc" in self.parts else {"dosage": None})
        settings = Sampler(revise_study(self.terms(study), policy=policy)).settings
        if self.fixed is not None:
            return settings._replace(low=self.fixed, high=self.fixed)
        return settings if "pc" in self.parts else settings._replace(low=0.0, high=1.0)

    def name(self, study: Study) -> str:
        return f"{self} pooled" if study.policy.pooling and self.fixed is None else str(self)

    def __str__(self) -> str:
        if self.fixed is not None:
            return f"fixed {self.fixed:g}"
        return " ".join(part for part in PARTS if part in self.parts) or "none"


def fixed_baseline(study: Study) -> Variant:
    """Plain randomization as in HeartSteps V1, kept within the study's clip limits."""
    return Variant(fixed=min(max(HEARTSTEPS_PROBABILITY, study.policy.clip[0]), study.policy.clip[1]))


def with_pooling_switched(study: Study) -> Study:
    """The study with pooling off if it is on, and on if it is off."""
    return revise_study(study, policy={"pooling": not study.policy.pooling, "gamma": 1.0})
