"""Did suggestions work? The causal excursion effect, as a difference or a ratio."""

from offline.inference.effect.analysis import effect
from offline.inference.effect.result import Effect

__all__ = ["Effect", "effect"]
