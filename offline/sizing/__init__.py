"""How many participants does a trial need? By formula, or by simulating whole trials."""

from offline.sizing.question import power

__all__ = ["power"]
