"""The former names of `least_squares`, until their callers have moved."""

from offline.inference.least_squares import Floats, cluster_starts
from offline.inference.least_squares import LeastSquares as ClusteredRegression

__all__ = ["ClusteredRegression", "Floats", "cluster_starts"]
