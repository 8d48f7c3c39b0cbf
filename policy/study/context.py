"""What a study measures: outcomes, inputs, the history that is kept of them, and the features made from those."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from policy.study.values import (
    Fraction,
    Label,
    Limits,
    Mistake,
    Name,
    Number,
    Positive,
    PositiveCount,
    Section,
    Slug,
    check_distinct,
)

LOG_OFFSET = 0.5
MAX_FACTORS = 8
Transform = Literal["none", "log", "sqrt"]


class Outcome(Section):
    """The range of the untransformed outcome, and the transform under which it is learned."""

    range: Limits
    transform: Transform = "none"
    kind: Literal["continuous", "binary", "count"] = "continuous"
    label: Label | None = None
    unit: Label | None = None

    @model_validator(mode="before")
    @classmethod
    def _implied_range(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and keys.get("kind") in ("binary", "count"):
            return {"range": (0, 1 if keys["kind"] == "binary" else 1_000_000), **keys}
        return keys

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.transform != "none" and self.range[0] < 0:
            raise ValueError(f"transform {self.transform} needs a range that starts at 0 or above")
        if self.kind == "binary" and self.range != (0, 1):
            raise Mistake("range", "a binary outcome is 0 or 1; leave the range out")
        if self.kind == "binary" and self.transform != "none":
            raise Mistake("transform", "a binary outcome cannot be transformed")
        if self.kind == "count" and self.range[0] < 0:
            raise Mistake("range", "a count starts at 0 or above")
        return self


class Input(Section):
    """One item of context: a number within `range` or one of `levels`. The codes in `missing` mean no value."""

    range: Limits | None = None
    levels: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], Field(min_length=1)] | None = None
    missing: tuple[Number | str, ...] = ()
    label: Label | None = None
    unit: Label | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.range is None) == (self.levels is None):
            raise ValueError("expected either range or levels")
        if self.levels and len({level.strip().casefold() for level in self.levels}) < len(self.levels):
            raise ValueError("levels must differ in more than letter case or spacing")
        if set(self.levels or ()) & set(self.missing):
            raise ValueError("a missing code is also one of the levels")
        return self


class History(Section):
    """A weighted sum or mean of earlier sends, outcomes or values of an input. The latest point has weight 1."""

    of: Name
    kind: Literal["sum", "mean"] = "sum"
    decay: Annotated[Fraction, Field(gt=0)] = 1.0
    window: PositiveCount | None = None  # in decision points of the deciding component
    components: Annotated[tuple[Slug, ...], Field(min_length=1)] | None = None  # by default, the one deciding
    label: Label | None = None
    unit: Label | None = None

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        check_distinct("components", self.components or ())
        return self


class Feature(Section):
    """An input or history that is compared, or clamped and transformed; or a product of features. Then standardized.

    A missing input gives 0.
    """

    input: Name | None = None
    product: Annotated[tuple[Name, ...], Field(min_length=2, max_length=MAX_FACTORS)] | None = None
    equals: str | None = None
    above: Number | None = None
    clamp: Limits | None = None
    transform: Transform = "none"
    mean: Number = 0.0
    sd: Positive = 1.0
    label: Label | None = None

    @property
    def is_linear(self) -> bool:
        """Whether it is its input, standardized and no more."""
        return self.input is not None and self.equals is None and self.above is None and not self._reshaped

    @property
    def _reshaped(self) -> bool:
        return self.clamp is not None or self.transform != "none"

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.input is None) == (self.product is None):
            raise ValueError("expected either input or product")
        if self.product and (self._reshaped or self.equals is not None or self.above is not None):
            raise ValueError("a product takes only mean, sd and label; put the rest on its factors")
        if self.above is not None and (self._reshaped or self.equals is not None):
            raise Mistake("above", "it compares the value as it is, so it takes no equals, clamp or transform")
        return self

    def check_against(self, source: Input) -> None:
        """Raise ValueError unless this can be made from its input."""
        if source.range is None:
            if self.above is not None:
                raise ValueError(f"above needs a number, and {self.input} has levels")
            if self.equals not in (levels := source.levels or ()):
                raise ValueError(f"equals is {self.equals!r}; expected one of {', '.join(levels)}")
            if self._reshaped:
                raise ValueError("a level cannot be clamped or transformed")
            return
        if self.equals is not None:
            raise ValueError(f"equals needs an input with levels, and {self.input} is a number")
        lowest = min(max(source.range[0], self.clamp[0]), self.clamp[1]) if self.clamp else source.range[0]
        if self.transform != "none" and lowest < 0:
            raise ValueError(f"transform {self.transform} needs a range or clamp that starts at 0 or above")
