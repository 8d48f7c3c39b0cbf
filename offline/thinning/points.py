"""Checking the points that a caller gives."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stepcue.errors import StepcueError

Floats = NDArray[np.floating[Any]]
Rows = NDArray[np.intp]

LARGEST = 1e70  # for a value, a bandwidth and its inverse, so that no squared distance in bandwidths overflows


def as_points(values: ArrayLike, name: str = "points") -> Floats:
    """A matrix of finite numbers with a row for each point. A flat list is one column."""
    try:
        points = np.asarray(values)
        if points.dtype.kind in "cmM":
            raise TypeError(f"found {points.dtype}")
        if points.dtype != np.float32:
            points = points.astype(float, copy=False)
        if np.ma.isMaskedArray(values):
            points = np.where(np.ma.getmask(values), np.nan, points)
    except (TypeError, ValueError) as error:
        raise StepcueError(f"{name} must be a table of real numbers with none missing: {error}") from error
    if points.ndim not in (1, 2) or points.size == 0:
        raise StepcueError(f"{name} has shape {points.shape}; expected at least one row and one column, a point a row")
    points = points.reshape(len(points), -1)
    if not -LARGEST < float(points.min()) <= float(points.max()) < LARGEST:
        row, column = np.argwhere(~(np.abs(points, dtype=float) < LARGEST))[0]
        label = getattr(values, "columns", range(points.shape[1]))[column]
        raise StepcueError(
            f"{name}, row {row} (from 0): column {label} is {points[row, column]}; "
            f"expected a finite number within ±{LARGEST:g}"
        )
    return points
