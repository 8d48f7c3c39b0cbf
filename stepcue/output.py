"""How every command prints: as JSON, or in sentences."""

from typing import Any

import click
import pydantic_core

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")


def echo_json(result: dict[str, Any]) -> None:
    """Print strict JSON: NumPy values become plain ones, and NaN becomes null."""
    click.echo(pydantic_core.to_json(result, indent=2, inf_nan_mode="null", fallback=lambda value: value.tolist()))


def counted(number: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"
