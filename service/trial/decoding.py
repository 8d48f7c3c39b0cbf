"""From what many rows of `decisions` hold as JSON and bytes, to the arrays that the policy takes."""

import math
from contextlib import suppress
from datetime import date
from itertools import compress, repeat
from typing import Any

import numpy as np
from pydantic_core import from_json
from sqlalchemy import ColumnElement

from policy import Study
from policy.study import Input
from service.storage.columns import Array, Columns
from service.storage.schema import decisions
from service.trial.batches import Damaged
lazy from policy.algorithm import Floats

VALUES_AT_ONCE = 20_000  # parsed JSON takes ten times the room of its text


def encoded_columns(study: Study) -> list[ColumnElement[Any]]:
    """What `decode` needs besides `component`, `day`, `slot` and `probability`."""
    used = {"context": True, "history": study.history, "chances": _most_options(study) > 1}
    return [decisions.c[name] for name, is_used in used.items() if is_used]


def decode(study: Study, points: Columns) -> None:
    """Turn the `encoded_columns` of some decision points into three others.

    `sources` is as `Component.encode` gives it, `chances` has a column for each option of the component that has most,
    and `damaged` marks the rows that cannot be read or are out of range.
    """
    parts = [points.day, points.slot, _values(points.context, study.inputs)]
    del points.context
    if study.history:  # one that an amendment added is missing from earlier rows
        parts.append(_values(points.history, dict.fromkeys(study.history)))
        del points.history
    points.sources = np.column_stack(parts)
    points.damaged = np.asarray(np.isinf(points.sources).any(axis=1))
    points.chances = _chances(study, points)


def inputs_of(study: Study, points: Columns) -> Floats:
    """The part of `sources` that phones sent."""
    return points.sources[:, 2 : 2 + len(study.inputs)]


def histories_of(study: Study, points: Columns) -> Floats:
    return points.sources[:, 2 + len(study.inputs) :]


def place(study: Study, points: Columns, row: int) -> str:
    """A decision point as messages name it."""
    named = len(study.names) > 1 and 0 <= points.component[row] < len(study.names)
    component = f"{study.names[points.component[row]]} " if named else ""
    return f"{date.fromordinal(points.date[row])}, {component}slot {points.slot[row]}"


def refuse_damage(study: Study, points: Columns, damaged: Array, message: str) -> None:
    """Raise `Damaged` for the first marked row. Its place goes into the braces of the message."""
    if damaged.any():
        raise Damaged(message.format(place(study, points, int(damaged.argmax()))))


def outcome_out_of_range(study: Study, component: Array, outcome: Floats) -> Array:
    low, high = np.array([keys.outcome.range for keys in study.components.values()]).T
    return np.asarray((outcome < low[component]) | (outcome > high[component]))


def _values(texts: Array, inputs: dict[str, Any]) -> Floats:
    """A row for each JSON object, and a column for each name. What is missing is NaN, and what is damaged infinite."""
    values = np.empty((len(texts), len(inputs)))
    step = VALUES_AT_ONCE // (len(inputs) + 1)
    for first in range(0, len(texts), step):
        objects, rows = _parse(texts[first : first + step].tolist()), values[first : first + step]
        readable = objects if None not in objects else [one or {} for one in objects]
        for column, (name, spec) in enumerate(inputs.items()):
            rows[:, column] = _numbers(list(map(dict.get, readable, repeat(name))), spec)
        if readable is not objects:
            rows[[one is None for one in objects]] = math.inf
    return values


def _parse(texts: list[str]) -> list[Any]:
    """Each text's object, or None if it is damaged."""
    with suppress(ValueError):
        objects = from_json(f"[{','.join([text or '{}' for text in texts])}]")
        if len(objects) == len(texts) and set(map(type, objects)) == {dict}:
            return list(objects)
    return [None] if len(texts) == 1 else [_parse([text])[0] for text in texts]


def _numbers(given: list[Any], spec: Input | None) -> Floats:
    if spec is None:
        return np.array(given, float)
    codes: dict[Any, float] = dict.fromkeys([None, *spec.missing], math.nan)
    if spec.range is None:
        codes |= {level: index for index, level in enumerate(spec.levels or ())}
        return np.fromiter(map(codes.get, given, repeat(math.inf)), float, len(given))
    numbers = (
        np.fromiter(map(codes.get, given, given, strict=True), float, len(given))
        if spec.missing
        else np.array(given, float)
    )
    return np.where((numbers < spec.range[0]) | (numbers > spec.range[1]), math.inf, numbers)


def _chances(study: Study, points: Columns) -> Floats:
    chances = np.zeros((len(points), _most_options(study)))
    chances[:, 0] = points.probability
    for index, keys in enumerate(study.components.values()):
        if (options := keys.option_count) > 1:
            rows = np.flatnonzero(points.component == index)
            blobs = [blob or bytes(8 * options) for blob in points.chances[rows]]
            chances[rows, :options], whole = float_rows(blobs, options)
            points.damaged[rows[~whole]] = True
    return chances


def float_rows(blobs: Any, size: int) -> tuple[Floats, Array]:
    """A row for each blob of float64, and whether it has that size. One that has not becomes NaN."""
    whole = np.array([type(blob) is bytes and len(blob) == 8 * size for blob in blobs], bool)
    rows = np.full((len(blobs), size), math.nan)
    rows[whole] = np.frombuffer(b"".join(compress(blobs, whole.tolist()))).reshape(whole.sum(), size)
    return rows, whole


def _most_options(study: Study) -> int:
    return max(keys.option_count for keys in study.components.values())
