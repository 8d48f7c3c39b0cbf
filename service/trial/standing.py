"""The log as it now stands, for whole batches of participants.

Each table is read in one pass and matched here. The subqueries of `log` search an index for every point, which suits a
few points; over a whole trial they more than double the work of PostgreSQL.
"""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Table, select

from service.storage.columns import NULL, Array, Columns, read_columns
from service.storage.schema import decisions, deliveries, outcomes
from service.storage.statements import among

_BEYOND = date.max.toordinal() + 1, 1 << 8, 1 << 12  # any date, component and slot


def point_numbers(owner: Array, rows: Columns) -> Array:
    """One number for each row's decision point, which sorts by owner, date, component and slot."""
    return np.asarray(np.ravel_multi_index((owner, rows.date, rows.component, rows.slot), (1 << 20, *_BEYOND)))


class Standing:
    """The participants with these keys, after one date and through another if given."""

    def __init__(self, connection: Connection, keys: Sequence[int], dates: tuple[date, date] | None = None) -> None:
        self._connection, self._keys, self._dates = connection, sorted(keys), dates

    def points(self, *columns: ColumnElement[Any]) -> Columns:
        """The row of `decisions` that stands for each point, in order, with its `outcome` and `replaced_action`."""
        rows = self._read(decisions, *decisions.c["fallback", "action"], *columns)
        order = np.argsort(2 * rows.point + rows.fallback, kind="stable")
        is_replaced = np.diff(rows.point[order], append=NULL) == 0
        replaced_action = np.roll(np.where(is_replaced, rows.action[order], NULL), 1)
        points = rows[order[~is_replaced]]
        points.replaced_action = replaced_action[~is_replaced]

        points.outcome = np.full(len(points), np.nan)
        place, latest = self._latest(points, outcomes, outcomes.c.value)
        points.outcome[place] = latest.value
        return points

    def add_deliveries(self, points: Columns) -> None:
        """Give `points`, read with their `revision`, `delivered` and `cancelled`. Both are null if nothing was sent."""
        unshown = deliveries.c.delivered.is_(False).label("unshown")
        place, latest = self._latest(points, deliveries, deliveries.c.cancelled, unshown)
        applies = latest.revision > points.revision[place]
        delivered, cancelled = np.ones(len(points), int), np.zeros(len(points), int)
        delivered[place], cancelled[place] = ~(applies & latest.unshown), applies & latest.cancelled
        points.delivered, points.cancelled = np.where(points.action > 0, [delivered, cancelled], NULL)

    def _latest(self, points: Columns, table: Table, *columns: ColumnElement[Any]) -> tuple[Array, Columns]:
        """The places in `points` of those that have rows in a table, and the latest row of each."""
        rows = self._read(table, table.c.revision, *columns)
        order = np.lexsort([rows.revision, rows.point])
        rows = rows[order[np.diff(rows.point[order], append=NULL) != 0]]
        place = np.searchsorted(points.point, rows.point)
        is_decided = np.append(points.point, NULL)[place] == rows.point
        return place[is_decided], rows[is_decided]

    def _read(self, table: Table, *columns: ColumnElement[Any]) -> Columns:
        query = select(*table.c["participant", "date", "component", "slot"], *columns)
        if self._dates:
            query = query.where(table.c.date > self._dates[0], table.c.date <= self._dates[1])
        rows = read_columns(self._connection, query.where(among(table.c.participant, self._keys)))
        rows.point = point_numbers(np.searchsorted(self._keys, rows.participant), rows)
        return rows
