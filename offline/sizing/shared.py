"""What the two kinds of result say alike."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from offline.results.numbers import joined, percent

MULTIPLES = (0.5, 0.75, 1, 1.25, 1.5, 2)
TITLE = "How many participants does the trial need?"
GLOSSES = {
    "Power": "The chance that a trial finds the effect, if it is really there.",
    "Level": "The chance that a trial finds an effect where there is none.",
    "Standard deviation (SD)": "How widely the outcome varies from one decision point to another.",
}


def curve(power_of: Callable[[int], float], participants: int, fine: bool = False) -> pd.DataFrame:
    """`power` for `participants` from a few to twice as many."""
    sizes = np.unique(np.rint(participants * np.array(np.linspace(0.02, 2, 100) if fine else MULTIPLES)).astype(int))
    table = pd.DataFrame({"participants": sizes, "power": [power_of(size) for size in sizes.tolist()]})
    return table[table["power"] > 0].reset_index(drop=True)


def finding(sought: str, participants: int, power: str, effect: str) -> str:
    if sought == "participants":
        return f"The trial needs {participants:,} participants for a power of {power} to detect {effect}."
    if sought == "power":
        return f"With {participants:,} participants, the trial has a power of {power} to detect {effect}."
    return f"With {participants:,} participants, the trial has a power of {power} to detect as little as {effect}."


def losses(dropout: float, missing: float) -> str:
    """A sentence, with a space before it, or nothing."""
    parts = [f"{percent(dropout)} of participants leaving at a steady rate"] * bool(dropout)
    parts += [f"{percent(missing)} of outcomes being missing"] * bool(missing)
    return f" This allows for {joined(parts)}." if parts else ""
