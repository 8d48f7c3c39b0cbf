"""The trial table, written a batch of participants at a time."""

from collections.abc import Iterable, Iterator
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from sqlalchemy import select

from policy import Study
from service.storage.columns import NULL, Array, Columns
from service.storage.schema import decisions, participants
from service.trial.batches import Failure, batches, in_threads, isolating_damage, rows_in_a_batch
from service.trial.decoding import decode, encoded_columns, histories_of, inputs_of, refuse_damage
from service.trial.standing import Standing
from service.trial.trial import Trial
from stepcue.errors import StepcueError
from stepcue.progress import progress
from stepcue.tables import write_table

_UNIX_EPOCH = date(1970, 1, 1).toordinal()
_COLUMNS = decisions.c[
    "revision", "day", "available", "capped", "dosage", "probability", "study_version", "posterior_version"
]


class _Cohort(NamedTuple):
    """Everyone, in order of key."""

    keys: Array
    ids: pa.Array
    arms: pa.Array


def export(trial: Trial, path: str | Path) -> int:
    """Write a row for each decision point, in order of enrolment and time. Returns the number of rows."""
    version = trial.current()
    with trial.database.reading() as connection:
        everyone = connection.execute(select(*participants.c["key", "id", "arm", "revision"]).order_by("key")).all()
    ids = {row.key: row.id for row in everyone}
    cohort = _Cohort(np.array(list(ids), int), _texts(ids.values()), _texts(row.arm for row in everyone))
    read = partial(_read, trial, version.study, version.number, cohort)
    parts = batches(((row.key, row.revision) for row in everyone), rows_in_a_batch(version, posteriors=False))

    def tables() -> Iterator[pa.RecordBatch]:
        with progress("Exporting", len(ids)) as advance:
            for keys, found in in_threads(partial(isolating_damage, read), parts):
                for table in found:
                    if isinstance(table, Failure):
                        raise StepcueError(f"participant {ids[table.key]} cannot be exported: {table.cause}")
                    yield table
                advance(len(keys))

    return write_table(path, read([]).schema, tables())


def _read(trial: Trial, study: Study, number: int, cohort: _Cohort, keys: list[int]) -> Any:
    """These participants' rows, but for those of a component that an amendment has added since the export began."""
    with trial.database.reading() as connection:
        log = Standing(connection, keys)
        points = log.points(*_COLUMNS, *encoded_columns(study))
        log.add_deliveries(points)
    if (is_new := (points.study_version > number) & (points.component >= len(study.names))).any():
        points = points[~is_new]
    if points.component.any():
        slots = np.array([component.slots_per_day for component in study.components.values()])
        points.time_of_day = (points.slot - 0.5) / slots[points.component]
        points = points.sorted_by("participant", "date", "time_of_day", "component")
    decode(study, points)
    refuse_damage(study, points, points.damaged, "the stored context of {} is damaged")
    return pa.record_batch(_columns(study, cohort, points))


def _columns(study: Study, cohort: _Cohort, points: Columns) -> dict[str, pa.Array]:
    """In the table's order. A study has only those of the parts that it uses."""
    owner = _whole(np.searchsorted(cohort.keys, points.participant), np.int32)
    columns = {"participant": cohort.ids.take(owner)}
    if study.arms:
        columns["arm"] = cohort.arms.take(owner)
    if len(study.names) > 1:
        columns["component"] = _named(study.names, points.component)
    columns |= {
        "day": _whole(points.day, np.int32),
        "slot": _whole(points.slot, np.int32),
        "available": _whole(points.available, np.int8),
        "probability": _real(points.probability),
        "action": _whole(points.action, np.int8),
        **_option_columns(study, points),
        "outcome": _real(points.outcome),
    }
    for (name, spec), values in zip(study.inputs.items(), inputs_of(study, points).T, strict=True):
        columns[name] = _named(spec.levels, np.nan_to_num(values, nan=NULL)) if spec.levels else _real(values)
    columns |= dict(zip(study.history, map(_real, histories_of(study, points).T), strict=True))
    reason = np.select([points.capped, points.fallback, points.available], [0, 1, 2], 3)
    taken = {name.lower() for name in columns}
    for name, column in {
        "date": _whole(points.date - _UNIX_EPOCH, np.int32, nullable=False).cast(pa.date32()),
        "reason": _named(["capped", "fallback", "randomized", "unavailable"], reason),
        "delivered": _whole(points.delivered, np.int8),
        "dosage": _whole(points.dosage, np.int32),
        "study_version": _whole(points.study_version, np.int32),
        "posterior_version": _whole(points.posterior_version, np.int32),
        "cancelled": _whole(points.cancelled, np.int8),
        "replaced_action": _whole(points.replaced_action, np.int8),
    }.items():
        columns[f"_{name}" if name in taken else name] = column  # an input keeps its name, and none starts like this
    return columns


def _option_columns(study: Study, points: Columns) -> dict[str, pa.Array]:
    """Components may share an option's name, and then share its column."""
    names = list(dict.fromkeys(option for component in study.components.values() for option in component.options))
    if not names:
        return {}
    chosen, chances = np.full(len(points), NULL), np.full((len(names), len(points)), np.nan)
    for index, component in enumerate(study.components.values()):
        own = points.component == index
        for action, option in enumerate(component.options, start=1):
            chosen[own & (points.action == action)] = names.index(option)
            chances[names.index(option), own] = points.chances[own, action - 1]
    probabilities = {f"probability_{name}": _real(values) for name, values in zip(names, chances, strict=True)}
    return {"option": _named(names, chosen), **probabilities}


def _whole(values: Array, dtype: type, nullable: bool = True) -> pa.Array:
    return _from_buffers(pa.from_numpy_dtype(dtype), (values != NULL) | (not nullable), values.astype(dtype))


def _real(values: Array) -> pa.Array:
    return _from_buffers(pa.float64(), ~np.isnan(values), np.ascontiguousarray(values))


def _texts(values: Iterable[str | None]) -> pa.Array:
    encoded = [(value or "").encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return _from_buffers(pa.string(), np.diff(offsets) > 0, offsets, b"".join(encoded))


def _from_buffers(kind: pa.DataType, present: Array, *buffers: Any) -> pa.Array:
    """`pa.array` would import pandas, which takes 0.35 s: half of a small export, and a tenth of a large one."""
    validity = np.packbits(present, bitorder="little")
    return pa.Array.from_buffers(kind, len(present), list(map(pa.py_buffer, (validity, *buffers))))


def _named(names: Any, indexes: Array) -> pa.Array:
    return _texts(names).take(_whole(indexes, np.int32))
