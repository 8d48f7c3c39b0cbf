"""Two tables for the trial's files: everybody who is enrolled, and every change made to them."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlalchemy import Connection, select

from service.monitoring.checks import CHECKS
from service.monitoring.health import LEVELS, STATES, Health
from service.monitoring.words import event_in_words, state_in_words
from service.storage.schema import events, participants
from stepcue.tables import write_table

BATCH = 10_000
row = participants.c


def export_participants(connection: Connection, health: Health, path: str | Path, blinded: bool) -> int:
    """Write a row for each participant, whether or not their phone has ever connected. Returns how many."""
    columns = {
        "participant": pa.string(),
        "state": pa.string(),
        "status": pa.string(),
        "timezone": pa.string(),
        **dict.fromkeys(["start_date", "end_date", "withdrawal_date", "last_decision_date"], pa.date32()),
        **dict.fromkeys(["enrolled_at", "last_contact_at", "level", "checks"], pa.string()),
    }
    if health.as_of.study.arms:
        columns |= dict.fromkeys(["stratum"] if blinded else ["stratum", "arm"], pa.string())
    query = select(*row["id", "timezone", "decided_date", "enrolled_at", "contact_at", "stratum", "arm"])

    def rows() -> Iterator[Sequence[Any]]:
        judged = zip(health.group.tolist(), health.state.tolist(), health.levels.tolist(), strict=True)
        for one, (group, state, levels) in zip(connection.execute(query.order_by(row.key)), judged, strict=True):
            id, zone, decided, enrolled_at, contact_at, stratum, arm = one
            calendar = health.calendars[group]
            failed = " ".join(check.name for check, level in zip(CHECKS, levels, strict=True) if level)
            status = state_in_words(calendar, health.as_of.today(zone))
            dates = calendar.start, calendar.end, calendar.withdrawal, decided
            times = _time(enrolled_at), _time(contact_at)
            yield (id, STATES[state], status, zone, *dates, *times, LEVELS[max(levels)], failed, stratum, arm)[
                : len(columns)
            ]

    return _write(path, pa.schema(columns), rows())


def export_changes(connection: Connection, path: str | Path) -> int:
    """Write who changed what, when and why, participant by participant. Returns the number of changes."""
    query = select(row.id, events).join_from(events, participants).order_by(*events.primary_key)
    rows = (
        (event.id, _time(event.created_at), event.actor, event.kind, event_in_words(event), event.reason)
        for event in connection.execute(query)
    )
    return _write(
        path, pa.schema(dict.fromkeys(["participant", "at", "by", "kind", "change", "reason"], pa.string())), rows
    )


def _time(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")


def _write(path: str | Path, schema: pa.Schema, rows: Iterator[Sequence[Any]]) -> int:
    def batches() -> Iterator[pa.RecordBatch]:
        while batch := [one for _, one in zip(range(BATCH), rows, strict=False)]:
            yield pa.record_batch(list(zip(*batch, strict=True)), schema=schema)

    return write_table(path, schema, batches())
