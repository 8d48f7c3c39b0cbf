"""What a phone may send, as pydantic types. Those of context and outcomes are made from the study."""

from typing import Annotated, Any, Literal, TypedDict

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    with_config,
)

from policy.study import Input, Limits, Outcome, Study

Context = dict[str, Any]


def context_type(study: Study) -> Any:
    """A dict of the study's inputs. Each may be absent, null or one of its missing codes."""
    fields = {name: _input_type(spec) for name, spec in study.inputs.items()}
    return with_config(ConfigDict(extra="forbid"))(TypedDict("Context", fields, total=False))  # type: ignore[operator]


def outcome_type(outcome: Outcome) -> Any:
    if outcome.kind == "continuous":
        return _number_type(outcome.range)

    def whole(value: float) -> float:
        if not value.is_integer():
            raise ValueError("expected 0 or 1" if outcome.kind == "binary" else "expected a whole number")
        return value

    return Annotated[_number_type(outcome.range), AfterValidator(whole)]


def _number_type(limits: Limits) -> Any:
    """A number from 0 to 1 may also be given as true or false."""
    number = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=limits[0], le=limits[1])]
    if limits != (0, 1):
        return number
    return Annotated[number, BeforeValidator(lambda value: float(value) if isinstance(value, bool) else value)]


def _input_type(spec: Input) -> Any:
    plain = (_number_type(spec.range) if spec.range else Literal[spec.levels]) | None
    if not spec.missing:
        return plain

    def code_or_value(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        return value if value in spec.missing and not isinstance(value, bool) else validate(value)

    # Generated clients cannot use a union of types, so the schema has one that holds the codes of that type too.
    if spec.range:
        shown, note = float, f"From {spec.range[0]:g} to {spec.range[1]:g}. "
    else:
        shown, note = Literal[(*(spec.levels or ()), *(code for code in spec.missing if isinstance(code, str)))], ""  # type: ignore[assignment]
    codes = ", ".join(code if isinstance(code, str) else f"{code:g}" for code in spec.missing)
    validator = WrapValidator(code_or_value, json_schema_input_type=shown | None)
    return Annotated[plain, validator, Field(description=f"{note}These mean no value: {codes}")]
