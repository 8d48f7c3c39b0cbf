"""The study file: what phones send, which features the sampler sees, its prior and its settings."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

# An input becomes a column of the trial table, beside these.
RESERVED_NAMES = frozenset(
    "participant day slot available probability action outcome date reason delivered dosage intercept "  # noqa: SIM905
    "study_version posterior_version".split()
)
LOG_OFFSET = 0.5


def _ordered(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[0] > limits[1]:
        raise ValueError(f"{list(limits)} is backwards; expected [lowest, highest]")
    return limits


Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$")]
Number = Annotated[float, Field(strict=True, ge=-1e15, le=1e15)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[int, Field(strict=True, ge=0, le=100_000)]
Probability = Annotated[float, Field(strict=True, gt=0, lt=1)]
Limits = Annotated[tuple[Number, Number], AfterValidator(_ordered)]
Transform = Literal["none", "log", "sqrt"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Outcome(Section):
    """The range of the untransformed outcome, and the transform under which it is learned."""

    range: Limits
    transform: Transform = "none"

    @model_validator(mode="after")
    def _transformable(self) -> Self:
        if self.transform != "none" and self.range[0] < 0:
            raise ValueError(f"transform {self.transform} needs a range that starts at 0 or above")
        return self


class Input(Section):
    """One item of context: a number within `range` or one of `levels`. The codes in `missing` mean no value."""

    range: Limits | None = None
    levels: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], Field(min_length=1)] | None = None
    missing: tuple[Number | str, ...] = ()

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.range is None) == (self.levels is None):
            raise ValueError("expected either range or levels")
        if self.levels and len({level.strip().casefold() for level in self.levels}) < len(self.levels):
            raise ValueError("levels must differ in more than letter case or spacing")
        if set(self.levels or ()) & set(self.missing):
            raise ValueError("a missing code is also one of the levels")
        return self


class Feature(Section):
    """An input compared with a level, or clamped and transformed; then standardized. A missing input gives 0."""

    input: Name
    equals: str | None = None
    clamp: Limits | None = None
    transform: Transform = "none"
    mean: Number = 0.0
    sd: Positive = 1.0


class Coefficient(Section):
    mean: Number
    variance: Positive


class Prior(Section):
    """Independent Gaussians over the coefficients. A term is `intercept` or a feature."""

    baseline: Annotated[dict[Name, Coefficient], Field(min_length=1, max_length=64)]
    effect: Annotated[dict[Name, Coefficient], Field(min_length=1, max_length=64)]


class Dosage(Section):
    """Hold back by `strength` for each suggestion beyond `target` in the last `window` decision points."""

    window: Annotated[Count, Field(ge=1)]
    target: Count
    strength: Annotated[Number, Field(ge=0)]


class Policy(Section):
    noise_variance: Positive
    gamma: Annotated[float, Field(strict=True, ge=0, le=1)] = 1.0
    action_centering: Annotated[bool, Field(strict=True)] = True
    clip: Annotated[tuple[Probability, Probability], AfterValidator(_ordered)]
    dosage: Dosage | None = None
    fallback_probability: Probability = 0.3
    pooling: Annotated[bool, Field(strict=True)] = False

    @model_validator(mode="after")
    def _poolable(self) -> Self:
        if self.pooling and self.gamma != 1:
            raise ValueError(f"pooling needs gamma = 1, not {self.gamma}: a pooled posterior cannot drift")
        return self

    @property
    def clipped_fallback_probability(self) -> float:
        """The probability at which the schedule for a phone with no connection is randomized."""
        return min(max(self.fallback_probability, self.clip[0]), self.clip[1])


class Study(Section):
    """A validated study file. The order of `inputs` and of the prior's terms is the order of every array."""

    name: Annotated[str, Field(min_length=1, max_length=200)]
    slots_per_day: Annotated[int, Field(strict=True, ge=1, le=1440)]
    outcome: Outcome
    inputs: Annotated[dict[Name, Input], Field(max_length=256)] = {}
    features: Annotated[dict[Name, Feature], Field(max_length=256)] = {}
    prior: Prior
    policy: Policy

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        taken = set(RESERVED_NAMES)
        for name in self.inputs:
            if name.lower() in taken:
                raise ValueError(f"inputs.{name}: the trial table already has a column of that name; choose another")
            taken.add(name.lower())
        for name, feature in self.features.items():
            if problem := "the name is reserved" if name == "intercept" else self._feature_problem(feature):
                raise ValueError(f"features.{name}: {problem}")
        for part, terms in self.prior:
            for term in terms.keys() - {"intercept", *self.features}:
                raise ValueError(f"prior.{part}.{term}: expected one of {', '.join(['intercept', *self.features])}")
        return self

    def _feature_problem(self, feature: Feature) -> str | None:
        sources = self.sources
        if (source := sources.get(feature.input)) is None:
            return f"input is {feature.input!r}; expected one of {', '.join(sources)}"
        if source.range is None:
            if feature.equals not in (levels := source.levels or ()):
                return f"equals is {feature.equals!r}; expected one of {', '.join(levels)}"
            return "a level cannot be clamped or transformed" if feature.clamp or feature.transform != "none" else None
        if feature.equals is not None:
            return f"equals needs an input with levels, and {feature.input} is a number"
        lowest = min(max(source.range[0], feature.clamp[0]), feature.clamp[1]) if feature.clamp else source.range[0]
        if feature.transform != "none" and lowest < 0:
            return f"transform {feature.transform} needs a range or clamp that starts at 0 or above"
        return None

    @property
    def sources(self) -> dict[str, Input]:
        """What a feature can be made from: `day` and `slot`, which the service supplies, then the inputs."""
        return {"day": Input(range=(0, 1e9)), "slot": Input(range=(1, self.slots_per_day)), **self.inputs}
