"""What a phone may send, as pydantic types. Those of context and outcomes are made from the study."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidatorFunctionWrapHandler, WrapValidator, with_config
from typing_extensions import TypedDict

from policy.study import Input, Limits, Study

Context = dict[str, Any]


def context_type(study: Study) -> Any:
    """A dict of the study's inputs. Each may be absent, null or one of its missing codes."""
    fields = {name: _input_type(spec) for name, spec in study.inputs.items()}
    return with_config(ConfigDict(extra="forbid"))(TypedDict("Context", fields, total=False))  # type: ignore[operator]


def number_type(limits: Limits) -> Any:
    return Annotated[float, Field(strict=True, allow_inf_nan=False, ge=limits[0], le=limits[1])]


def _input_type(spec: Input) -> Any:
    plain = (number_type(spec.range) if spec.range else Literal[spec.levels]) | None
    if not spec.missing:
        return plain

    def code_or_value(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        return value if value in spec.missing and not isinstance(value, bool) else validate(value)

    return Annotated[plain, WrapValidator(code_or_value, json_schema_input_type=plain | Literal[spec.missing])]
