"""Recomputing every arm, posterior, probability and action from the log as it stood at the time.

The formulas are the policy's. What the log held at each moment is derived a second time, in `hindsight`, with none of
the shortcuts that the service takes to find recent sends, posteriors or late outcomes.
"""
