"""What made a result: the data, the study, the options, the seed, the version and the date."""

import datetime
import functools
import hashlib
import inspect
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from offline.tables.description import describe
from policy import Study

_taken: ContextVar[list[str | Study]] = ContextVar("taken")


@dataclass(frozen=True)
class Call:
    """A command or function and what it was given. A `Path` among the arguments is a file that was read.

    Checksums are worked out only when they are asked for, since most results are never written as a page or as JSON.
    """

    name: str
    arguments: Mapping[str, Any]
    notes: tuple[str, ...] = ()  # how the data was taken
    date: datetime.date = field(default_factory=datetime.date.today)

    @functools.cached_property
    def provenance(self) -> dict[str, Any]:
        options = dict(self.arguments)
        study, seed = options.pop("study", None), options.pop("seed", None)
        data = [name for name, value in options.items() if isinstance(value, Path | pd.DataFrame | np.ndarray)]
        return {
            "command": self.name,
            "data": [_described(options.pop(name), name) for name in data],
            "study": _described(study),
            "options": _described(options),
            "seed": _described(seed),
            "version": version("stepcue"),
            "date": self.date.isoformat(),
            "notes": list(self.notes),
        }


def note(*sentences: str, study: Study | None = None) -> None:
    """Have the analysis under way, if there is one, tell its reader how the data was taken, and under which study."""
    _taken.get([]).extend([*sentences, study] if study else sentences)


def recorded[**Arguments, Returned](analysis: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Have an analysis leave on its result how it was called."""
    signature = inspect.signature(analysis, annotation_format=Format.FORWARDREF)

    @functools.wraps(analysis)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        taken: list[str | Study] = []
        token = _taken.set(taken)
        try:
            result = analysis(*args, **kwargs)
        finally:
            _taken.reset(token)
        _taken.get([]).extend(taken)  # for an analysis that called this one
        notes = [item for item in taken if isinstance(item, str)]
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        # A shallow copy costs nothing, and pandas keeps it as it is if the caller goes on to change the table.
        arguments = {
            name: value.copy(deep=False) if isinstance(value, pd.DataFrame) else value
            for name, value in bound.arguments.items()
        }
        if arguments.get("study") is None:  # it may have taken the built-in one
            arguments["study"] = next((item for item in taken if isinstance(item, Study)), None)
        vars(result)["call"] = Call(f"offline.{analysis.__name__}", arguments, tuple(dict.fromkeys(notes)))
        return result

    return call


def _described(value: Any, name: str = "") -> Any:
    """A value as JSON can hold it. Data stands for itself by name, size and SHA-256."""
    match value:
        case Path():
            with value.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
            return {"name": value.name, "bytes": value.stat().st_size, "sha256": digest.hexdigest()}
        case pd.DataFrame():
            digest = hashlib.sha256(str(list(value.columns)).encode())
            digest.update(pd.util.hash_pandas_object(value, index=False).to_numpy().tobytes())
            return {"name": describe(value).file or name, "shape": list(value.shape), "sha256": digest.hexdigest()}
        case np.ndarray():
            return {"name": name, "shape": list(value.shape), "sha256": hashlib.sha256(value.tobytes()).hexdigest()}
        case Study():
            return {"name": value.name, "sha256": hashlib.sha256(value.model_dump_json().encode()).hexdigest()}
        case Mapping():
            return {str(key): _described(item) for key, item in value.items()}
        case list() | tuple() | set() | range() | pd.Series() | pd.Index():
            return [_described(item) for item in value]
        case np.generic():
            return value.item()
    return value if isinstance(value, str | int | float | None) else str(value)


def in_words(provenance: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The lines of "What made this report", each after its label."""
    yield "Made by", f"{provenance['command']}, in Stepcue {provenance['version']}, on {provenance['date']}"
    for data in provenance["data"]:
        yield "Data", _text(data)
    if study := provenance["study"]:
        yield "Study", f"{study['name']} (SHA-256 of its settings {study['sha256']})"
    else:
        yield "Study", "none"
    given = {name: value for name, value in provenance["options"].items() if _is_given(value)}
    yield "Options", "; ".join(f"{name}: {_text(value)}" for name, value in given.items()) or "none"
    yield "Seed", "none: nothing is drawn at random" if provenance["seed"] is None else str(provenance["seed"])


def _is_given(value: Any) -> bool:
    return value is not False and value not in (None, [], {}, "")


def _text(value: Any) -> str:
    match value:
        case {"name": name, "bytes": int(size), "sha256": digest}:
            return f"{name} ({size:,} bytes; SHA-256 {digest})"
        case {"name": name, "shape": list(shape), "sha256": digest}:
            return f"{name} ({' × '.join(f'{side:,}' for side in shape)} values in memory; their SHA-256 {digest})"
        case {"name": name, "sha256": digest}:
            return f"{name} (SHA-256 of its settings {digest})"
        case dict():
            return ", ".join(f"{key} = {_text(item)}" for key, item in value.items())
        case list():
            return ", ".join(map(_text, value))
        case True:
            return "yes"
    return str(value)
