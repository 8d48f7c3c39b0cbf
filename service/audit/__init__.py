"""Recomputing every posterior, probability and action from the log as it stood at the time."""
