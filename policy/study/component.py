"""A component's own keys: its slots, options, outcome, prior and policy."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from policy.study.context import Outcome
from policy.study.values import (
    Count,
    Flag,
    Fraction,
    Label,
    Mistake,
    Name,
    Number,
    Positive,
    PositiveCount,
    Probability,
    Section,
    Slug,
    check_among,
    check_distinct,
    ordered,
)

MAX_OPTIONS = 16
MAX_COEFFICIENTS = 256  # a posterior grows as the square of this
MAX_FALLBACK_DAYS = 70
USUAL_FLOORS = 0.3  # what the options' floors add up to, unless the study sets them

Rule = Literal["clip", "ramp", "smooth", "budget", "fixed"]
_RULE_KEYS: dict[Rule, tuple[str, ...]] = {
    "clip": (),
    "ramp": ("between",),
    "smooth": ("centre", "steepness"),
    "budget": ("per_day", "remaining"),
    "fixed": ("probabilities",),
}


class Coefficient(Section):
    mean: Number
    variance: Positive


class Prior(Section):
    """Independent Gaussians over the coefficients. A term is `intercept` or a feature."""

    baseline: Annotated[dict[Name, Coefficient], Field(min_length=1, max_length=64)]
    effect: Annotated[dict[Name, Coefficient], Field(min_length=1, max_length=64)]
    options: dict[Slug, dict[Name, Coefficient]] = {}  # where an option's prior differs from `effect`

    def of_option(self, option: str | None) -> dict[str, Coefficient]:
        return self.effect | self.options.get(option or "", {})


_INTERCEPT = {"intercept": Coefficient(mean=0, variance=1)}
NO_PRIOR = Prior(baseline=_INTERCEPT, effect=_INTERCEPT)


class Dosage(Section):
    """Hold back by `strength` for each suggestion beyond `target` in the last `window` decision points."""

    window: PositiveCount
    target: Count
    strength: Annotated[Number, Field(ge=0)]


class Allocation(Section):
    """The rule that turns a belief into a probability. Each rule has keys of its own."""

    rule: Rule
    between: Annotated[tuple[Fraction, Fraction], AfterValidator(ordered)] | None = None
    centre: Number | None = None
    steepness: Positive | None = None
    per_day: Positive | None = None
    remaining: Name | None = None
    probabilities: Annotated[tuple[Probability, ...], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _has_its_keys(self) -> Self:
        for rule, keys in _RULE_KEYS.items():
            for key in keys:
                if rule == self.rule and getattr(self, key) is None:
                    raise Mistake(key, f"the {rule} rule needs it")
                if rule != self.rule and getattr(self, key) is not None:
                    raise Mistake(key, f"it belongs to the {rule} rule, and the rule is {self.rule}")
        if self.between and self.between[0] == self.between[1]:
            raise Mistake("between", "the ramp has no length; expected [from, to] with from below to")
        if self.total >= 1 - 1e-9:
            raise Mistake("probabilities", f"they add up to {self.total:g}; leave some chance that nothing is sent")
        return self

    @property
    def total(self) -> float:
        """The fixed chance that anything is sent."""
        return math.fsum(self.probabilities or ())


class WarmUp(Section):
    days: PositiveCount
    probability: Probability


class Cap(Section):
    per_day: PositiveCount | None = None
    gap: Count = 0  # decision points left empty after each send, across midnight too

    @model_validator(mode="after")
    def _caps_something(self) -> Self:
        if self.per_day is None and not self.gap:
            raise ValueError("expected per_day, a gap, or both")
        return self


class LongRun(Section):
    feature: Name
    discount: Probability
    availability: Annotated[Fraction, Field(gt=0)] = 1.0  # the share of later points whose outcomes count


class Policy(Section):
    noise_variance: Positive = 1.0
    gamma: Fraction = 1.0
    action_centering: Flag = True
    clip: Annotated[tuple[Probability, Probability], AfterValidator(ordered)] = (0.5, 0.5)
    dosage: Dosage | None = None
    fallback_probability: Probability = 0.3
    pooling: bool | Literal["full"] = False
    allocation: Allocation = Allocation(rule="clip")
    option_floor: Probability | None = None
    warm_up: WarmUp | None = None
    cap: Cap | None = None
    probability_terms: Flag = False
    cost: dict[Name, Number] = {}
    long_run: LongRun | None = None
    fallback_days: Annotated[PositiveCount, Field(le=MAX_FALLBACK_DAYS)] = 3

    @field_validator("pooling", mode="before")
    @classmethod
    def _known_pooling(cls, value: Any) -> Any:
        if not isinstance(value, bool) and value != "full":
            raise ValueError(f'it is {value!r}; expected true, false or "full"')
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.pooling and self.gamma != 1:
            raise ValueError(f"pooling needs gamma = 1, not {self.gamma}: a pooled posterior cannot drift")
        if self.probability_terms and not self.action_centering:
            raise Mistake("probability_terms", "they need action_centering = true")
        if self.allocation.rule in ("fixed", "budget"):
            for key in ("dosage", "long_run"):
                if getattr(self, key):
                    raise Mistake(key, f"it would do nothing, since the {self.allocation.rule} rule ignores the effect")
        if self.allocation.rule != "fixed":
            if "clip" not in self.model_fields_set:
                raise Mistake("clip", "Field required")
            return self
        total = self.allocation.total
        if "clip" in self.model_fields_set and not self.clip[0] - 1e-9 <= total <= self.clip[1] + 1e-9:
            raise Mistake("clip", f"the fixed probabilities add up to {total:g}, which is outside it")
        if "fallback_probability" in self.model_fields_set and not math.isclose(self.fallback_probability, total):
            raise Mistake("fallback_probability", "the fixed probabilities hold offline too; leave it out")
        self.__dict__.update(clip=(total, total), fallback_probability=total)
        return self

    @property
    def clipped_fallback_probability(self) -> float:
        """The probability at which the schedule for a phone with no connection is randomized, after any warm-up."""
        return min(max(self.fallback_probability, self.clip[0]), self.clip[1])

    def fixed_at(self, probabilities: tuple[float, ...]) -> Policy:
        """Plain randomization under the same cap. The probabilities may be 0, as they are in a control arm."""
        allocation = Allocation.model_construct(rule="fixed", probabilities=probabilities)
        return Policy(
            allocation=allocation, noise_variance=self.noise_variance, cap=self.cap, fallback_days=self.fallback_days
        )


class ComponentKeys(Section):
    """Something that is randomized."""

    slots_per_day: Annotated[int, Field(strict=True, ge=1, le=1440)]
    sends: Label = "suggestion"  # what pages call the thing sent, in the singular
    options: Annotated[tuple[Slug, ...], Field(max_length=MAX_OPTIONS)] = ()
    outcome: Outcome
    prior: Prior = NO_PRIOR
    policy: Policy

    @property
    def option_count(self) -> int:
        return len(self.options) or 1

    @property
    def learns(self) -> bool:
        """Whether outcomes bear on later probabilities. Under a budget they only choose among options."""
        rule = self.policy.allocation.rule
        return rule != "fixed" and (rule != "budget" or self.option_count > 1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._check_options()
        policy = self.policy
        if self.learns and "prior" not in self.model_fields_set:
            raise Mistake("prior", "Field required")
        if self.learns and "noise_variance" not in policy.model_fields_set:
            raise Mistake("policy.noise_variance", "Field required")
        for key in () if self.learns else ("pooling", "probability_terms", "cost", "option_floor"):
            if getattr(policy, key):
                raise Mistake(f"policy.{key}", f"it would do nothing: the {policy.allocation.rule} rule learns nothing")
        if (policy.allocation.per_day or 0) > self.slots_per_day:
            raise Mistake("policy.allocation.per_day", f"it is more than the {self.slots_per_day} slots of a day")
        blocks = self.option_count * (1 + policy.probability_terms)
        if (count := blocks * len(self.prior.effect) + len(self.prior.baseline)) > MAX_COEFFICIENTS:
            raise Mistake("prior.effect", f"the model has {count} coefficients in all; the limit is {MAX_COEFFICIENTS}")
        return self

    def _check_options(self) -> None:
        check_distinct("options", self.options)
        for option in self.options:
            if option.lower() in ("none", "nothing"):
                raise Mistake("options", f"sending nothing is always possible, as action 0; leave out {option!r}")
        for option, terms in self.prior.options.items():
            check_among(f"prior.options.{option}", option, self.options, "option")
            for term in terms:
                check_among(f"prior.options.{option}.{term}", term, self.prior.effect, "effect term")
        if (fixed := self.policy.allocation.probabilities) and len(fixed) != self.option_count:
            expected = f"expected {self.option_count}, one for each option"
            raise Mistake("policy.allocation.probabilities", f"there are {len(fixed)}; {expected}")
        if floor := self.policy.option_floor:
            if self.option_count == 1:
                raise Mistake("policy.option_floor", "it needs two or more options")
            if floor * self.option_count > 1 + 1e-9:
                raise Mistake(
                    "policy.option_floor", f"{self.option_count} options cannot each have {floor:g} of the sends"
                )
