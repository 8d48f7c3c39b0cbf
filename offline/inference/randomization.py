"""What was drawn at each decision point, and with what chances."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.inference.least_squares import Floats


@dataclass(frozen=True)
class Randomization:
    """`action` is 0 for nothing and k for the k-th option, whose probability is column k − 1 of `chances`."""

    available: NDArray[np.bool_]
    action: NDArray[np.int64]
    chances: Floats

    @classmethod
    def of(cls, trial: pd.DataFrame, options: Sequence[str] = ()) -> Self:
        """From a checked table of one component. Without `options` there is one thing to send."""
        chances = trial[[f"probability_{option}" for option in options] or ["probability"]].to_numpy(float)
        return cls(trial["available"].to_numpy() == 1, trial["action"].to_numpy(), chances)

    @property
    def randomized(self) -> NDArray[np.bool_]:
        """The available points at which every action had a chance."""
        return np.asarray(self.available & (self.chances > 0).all(axis=1) & (self.chances.sum(axis=1) < 1 - 1e-12))

    def take(self, rows: slice | NDArray[Any]) -> Self:
        return type(self)(self.available[rows], self.action[rows], self.chances[rows])

    def chance_of_action(self, chances: Floats | None = None) -> Floats:
        """The probability of the action taken: as logged, or under other `chances`, for all rows or for each."""
        chances = np.broadcast_to(self.chances if chances is None else chances, self.chances.shape)
        sent = chances[:, 0] if chances.shape[1] == 1 else chances[np.arange(len(chances)), self.action - 1]
        return np.where(self.action > 0, sent, 1 - chances.sum(axis=1))

    def weights(self, reference: Floats) -> Floats:
        """What makes randomized points look as if they had been drawn with the `reference` chances."""
        return self.chance_of_action(reference) / self.chance_of_action()

    def centred(self, reference: Floats) -> Floats:
        """For each point and option, 1 if it was sent and else 0, less its `reference` chance."""
        return np.asarray((self.action[:, None] == np.arange(1, self.chances.shape[1] + 1)) - reference)
