"""Study files as TOML text."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import ValidationError

from policy.study import Study
from stepcue.errors import StepcueError
from stepcue.files import read_text, replacing

MAX_BYTES = 1 << 20


def default_study_text() -> str:
    """The built-in HeartSteps study file, with its comments."""
    return files("policy").joinpath("heartsteps.toml").read_text(encoding="utf-8")


def load_study(path: str | Path | None = None) -> Study:
    """Read a study file, or the built-in HeartSteps study.

    Examples
    --------
    >>> load_study().policy.clip
    (0.1, 0.8)
    """
    if path is None:
        return parse_study(default_study_text())
    if Path(path).stat().st_size > MAX_BYTES:
        raise StepcueError(f"{path} is over 1 MB, too large for a study file")
    return parse_study(read_text(path), str(path))


def parse_study(text: str, source: str = "study") -> Study:
    """Validate TOML text. An error names `source` and each key at fault."""
    try:
        return _validate(tomllib.loads(text), source)
    except tomllib.TOMLDecodeError as error:
        raise StepcueError(f"{source} is not valid TOML: {error}") from None
    except RecursionError:
        raise StepcueError(f"{source} is nested too deeply for a study file") from None


def revise_study(study: Study, **changes: Any) -> Study:
    """Copy a study with some keys changed, and validate it. A dict changes only the keys it names in that section.

    Examples
    --------
    >>> revise_study(load_study(), policy={"gamma": 0.9}).policy.gamma
    0.9
    """
    keys = study.model_dump()
    merged = {key: keys.get(key, {}) | new if isinstance(new, dict) else new for key, new in changes.items()}
    return _validate(keys | merged, "study")


def format_study(study: Study) -> str:
    """The study as TOML, in one fixed form: two studies mean the same if their texts are equal."""
    keys = study.model_dump(mode="json", exclude_defaults=True)
    keys["policy"] = study.policy.model_dump(mode="json", exclude_none=True)
    keys["prior"] = {part: _inline(terms) for part, terms in keys["prior"].items()}
    return tomlkit.dumps({k: _inline(v) if k in ("inputs", "features", "policy") else v for k, v in keys.items()})


def write_study(study: Study, path: str | Path) -> None:
    """Write a study file that `stepcue serve` takes as it is."""
    with replacing(path) as partial:
        partial.write_text(format_study(study), encoding="utf-8")


def _inline(section: dict[str, Any]) -> dict[str, Any]:
    def one_line(keys: dict[str, Any]) -> Any:
        table = tomlkit.inline_table()
        table.update(keys)
        return table

    return {key: one_line(value) if isinstance(value, dict) else value for key, value in section.items()}


def _validate(keys: dict[str, Any], source: str) -> Study:
    try:
        return Study.model_validate(keys)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            message = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
            key = ".".join(map(str, problem["loc"]))
            problems.append(": ".join(filter(None, [source, key, message.removeprefix("Value error, ")])))
        raise StepcueError("\n".join(problems)) from None
