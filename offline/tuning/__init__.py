"""Chooses the sampler's settings by replay, and tests them on participants that the search never saw."""
