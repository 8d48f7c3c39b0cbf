"""Study files as TOML text."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import ValidationError

from policy.study import ONLY_COMPONENT, ComponentKeys, Study
from stepcue.errors import StepcueError
from stepcue.files import read_text, replacing

MAX_BYTES = 1 << 20
SHIPPED = ("heartsteps", "heartsteps-v2", "oralytics", "miwaves", "drink-less", "sense2stop", "mood", "plain")
_OWN_KEYS = tuple(ComponentKeys.model_fields)
_ORDER = ("name", "slots_per_day", "sends", "options", "outcome", "arms", "inputs", "history", "features", "prior")


def shipped_study_text(name: str = "heartsteps") -> str:
    """One of the `SHIPPED` study files, with its comments."""
    return files("policy").joinpath("studies", f"{name}.toml").read_text(encoding="utf-8")


def shipped_study(name: str) -> Study:
    return parse_study(shipped_study_text(name), name)


def load_study(path: str | Path | None = None) -> Study:
    """Read a study file, or the built-in HeartSteps study.

    Examples
    --------
    >>> load_study().policy.clip
    (0.1, 0.8)
    """
    if path is None:
        return shipped_study("heartsteps")
    if Path(path).stat().st_size > MAX_BYTES:
        raise StepcueError(f"{path} is over 1 MB, too large for a study file")
    return parse_study(read_text(path), str(path))


def parse_study(text: str, source: str = "study") -> Study:
    """Validate TOML text. An error names `source` and each key at fault."""
    try:
        return study_from_keys(tomllib.loads(text), source)
    except tomllib.TOMLDecodeError as error:
        raise StepcueError(f"{source} is not valid TOML: {error}") from None
    except RecursionError:
        raise StepcueError(f"{source} is nested too deeply for a study file") from None


def revise_study(study: Study, **changes: Any) -> Study:
    """Copy a study with some keys changed, and validate it. A dict changes only the keys it names in that section.

    A component's keys are changed in the component in view.

    Examples
    --------
    >>> revise_study(load_study(), policy={"gamma": 0.9}).policy.gamma
    0.9
    """
    keys = study.file_keys()
    own = keys["components"][study.component]
    if own["policy"].get("fallback_probability") == 0.3:  # the default, which would clash with a new fixed rule
        del own["policy"]["fallback_probability"]
    for key, new in changes.items():
        section = own if key in _OWN_KEYS else keys
        unchanged = study.prior.model_dump() if key == "prior" else section.get(key, {})
        section[key] = unchanged | new if isinstance(new, dict) else new
    return study_from_keys(_flattened(keys), "study").focus(study.component)


def format_study(study: Study) -> str:
    """The study as TOML, in one fixed form: two studies mean the same if their texts are equal."""
    return tomlkit.dumps(_laid_out(_flattened(study.file_keys())))


def write_study(study: Study, path: str | Path) -> None:
    """Write a study file that `stepcue serve` takes as it is."""
    with replacing(path, private=False) as partial:
        partial.write_text(format_study(study), encoding="utf-8")


def study_keys(study: Study) -> dict[str, Any]:
    """Every key as JSON, defaults included, laid out as in a file."""
    return _flattened(study.model_dump(mode="json"))


def _flattened(keys: dict[str, Any]) -> dict[str, Any]:
    """A lone component that was given no name has its keys at the top."""
    if list(keys["components"]) != [ONLY_COMPONENT]:
        return keys
    shared = {key: value for key, value in keys.items() if key != "components"}
    return {**shared, **keys["components"][ONLY_COMPONENT]}


def _laid_out(keys: dict[str, Any]) -> dict[str, Any]:
    """The sections in their order, with one line for each input, feature, term or setting."""
    laid_out = {}
    for key in sorted(keys, key=lambda key: _ORDER.index(key) if key in _ORDER else len(_ORDER)):
        value = keys[key]
        if key == "components":
            value = {name: _laid_out(own) for name, own in value.items()}
        elif key == "prior":
            options = {name: _inline(terms) for name, terms in value.get("options", {}).items()}
            value = {part: options if part == "options" else _inline(terms) for part, terms in value.items()}
        elif isinstance(value, dict):
            value = _inline(value)
        laid_out[key] = value
    return laid_out


def _inline(section: dict[str, Any]) -> dict[str, Any]:
    def one_line(keys: dict[str, Any]) -> Any:
        table = tomlkit.inline_table()
        table.update(keys)
        return table

    return {key: one_line(value) if isinstance(value, dict) else value for key, value in section.items()}


def study_from_keys(keys: dict[str, Any], source: str) -> Study:
    """Validate a file's keys. An error names `source` and each key at fault."""
    own, unnamed = {key: keys[key] for key in _OWN_KEYS if key in keys}, "components" not in keys
    if unnamed:
        keys = {key: value for key, value in keys.items() if key not in own} | {"components": {ONLY_COMPONENT: own}}
    elif own:
        where = "a study with [components] has this key under each [components.NAME], not at the top"
        raise StepcueError("\n".join(f"{source}: {key}: {where}" for key in own))
    try:
        return Study.model_validate(keys)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            message = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
            within = getattr(problem.get("ctx", {}).get("error"), "key", None)
            key = ".".join(map(str, filter(lambda part: part is not None, [*problem["loc"], within])))
            if unnamed:
                key = key.removeprefix(f"components.{ONLY_COMPONENT}.")
            problems.append(": ".join(filter(None, [source, key, message.removeprefix("Value error, ")])))
        raise StepcueError("\n".join(problems)) from None
