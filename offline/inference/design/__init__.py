"""Tests of what the analyses assume about a trial. Each takes a checked table of one component."""

from offline.inference.design.delayed import DelayedEffects, delayed_effects
from offline.inference.design.missing import MissingOutcomes, missing_outcomes
from offline.inference.design.sends import SendRates, require_randomized, send_rates

__all__ = [
    "DelayedEffects",
    "MissingOutcomes",
    "SendRates",
    "delayed_effects",
    "missing_outcomes",
    "require_randomized",
    "send_rates",
]
