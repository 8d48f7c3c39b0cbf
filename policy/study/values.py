"""The kinds of value that a study file holds."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

LARGEST = 1e15


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Mistake(ValueError):
    """A fault in `key`, which lies within the section that is being checked."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def ordered(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[0] > limits[1]:
        raise ValueError(f"{list(limits)} is backwards; expected [lowest, highest]")
    return limits


def check_among(key: str, name: str, known: Iterable[str], kind: str) -> None:
    if name not in (known := list(known)):
        expected = f"expected one of {', '.join(known)}" if known else "the study has none"
        raise Mistake(key, f"{expected}; there is no {kind} {name!r}")


def check_distinct(key: str, names: Iterable[str]) -> None:
    """Tables are read without regard to letter case, so names must differ in more than that."""
    seen = set()
    for name in names:
        if name.lower() in seen:
            raise Mistake(key, f"{name!r} is there twice; names must differ in more than letter case")
        seen.add(name.lower())


Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$")]
Slug = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]  # of a component, an option or an arm
Label = Annotated[str, Field(min_length=1, max_length=200)]
Flag = Annotated[bool, Field(strict=True)]
Number = Annotated[float, Field(strict=True, ge=-LARGEST, le=LARGEST)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[int, Field(strict=True, ge=0, le=100_000)]
PositiveCount = Annotated[Count, Field(ge=1)]
Fraction = Annotated[float, Field(strict=True, ge=0, le=1)]
Probability = Annotated[float, Field(strict=True, gt=0, lt=1)]
Limits = Annotated[tuple[Number, Number], AfterValidator(ordered)]
