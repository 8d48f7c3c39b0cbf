"""The trial table, written a batch of participants at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic_core import from_json
from sqlalchemy import and_, select

from policy import Study
from service.storage.schema import decisions, deliveries, participants
from service.storage.statements import among
from service.trial.batches import batches
from service.trial.log import LATEST_DELIVERY, Point, read_points
from service.trial.points import reason_for
from service.trial.trial import Trial
from stepcue.errors import StepcueError
from stepcue.progress import progress
from stepcue.tables import write_table


def export(trial: Trial, path: str | Path) -> int:
    """Write a row for each decision point, in order of enrolment and time. Returns the number of rows."""
    study = trial.current().study
    inputs = [(name, pa.float64() if spec.range else pa.string()) for name, spec in study.inputs.items()]
    schema = pa.schema(
        [
            ("participant", pa.string()),
            ("day", pa.int32()),
            ("slot", pa.int32()),
            ("available", pa.int8()),
            ("probability", pa.float64()),
            ("action", pa.int8()),
            ("outcome", pa.float64()),
            *inputs,
            ("date", pa.date32()),
            ("reason", pa.string()),
            ("delivered", pa.int8()),  # empty where the action is 0
            ("dosage", pa.int32()),
            ("study_version", pa.int32()),
            ("posterior_version", pa.int32()),
        ]
    )
    return write_table(path, schema, _batches(trial, study, schema))


def _batches(trial: Trial, study: Study, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    with trial.database.reading() as connection:
        everyone = connection.execute(select(*participants.c["key", "id", "revision"]).order_by("key")).all()
    ids = {key: id for key, id, _ in everyone}
    spoken_of = select(*decisions.c["participant", "revision"], LATEST_DELIVERY).join(
        deliveries, and_(*(deliveries.c[name] == decisions.c[name] for name in ("participant", "date", "slot")))
    )
    with progress("Exporting", len(ids)) as advance:
        for keys in batches((key, revision) for key, _, revision in everyone):
            with trial.database.reading() as connection:
                points = read_points(connection, keys)
                told = connection.execute(spoken_of.where(among(deliveries.c.participant, keys)))
                unseen = {(row[0], row[1]) for row in told if row[2] is False}
            if points:
                columns = _columns(study, ids, points, unseen)
                yield pa.record_batch([columns[name] for name in schema.names], schema=schema)
            advance(len(keys))


def _columns(study: Study, ids: dict[int, str], points: list[Point], unseen: set[tuple[int, int]]) -> dict[str, Any]:
    columns: dict[str, Any] = dict(zip(Point._fields, zip(*points, strict=True), strict=True))
    columns |= {
        "participant": [ids[key] for key in columns["participant"]],
        "available": list(map(int, columns["available"])),
        "reason": list(map(reason_for, columns["available"], columns["fallback"])),
        "delivered": [int((p.participant, p.revision) not in unseen) if p.action else None for p in points],
    }
    contexts = [_context(ids, point) for point in points]
    for name, spec in study.inputs.items():
        values = [context.get(name) for context in contexts]
        columns[name] = [None if value in spec.missing else value for value in values] if spec.missing else values
    return columns


def _context(ids: dict[int, str], point: Point) -> dict[str, Any]:
    try:
        return dict(from_json(point.context))
    except (ValueError, TypeError):
        where = f"participant {ids[point.participant]}, {point.date}, slot {point.slot}"
        raise StepcueError(f"{where}: the stored context is damaged") from None
