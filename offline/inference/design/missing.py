"""Are outcomes missing at the same rate whatever was sent?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from offline.inference.intervals import joint_p
from offline.inference.least_squares import Floats, LeastSquares, cluster_starts
from offline.inference.randomization import Randomization
from offline.results.numbers import p_text
from offline.tables.trial import participant_starts

LEVEL = 0.01  # stricter than usual, since a finding displaces the trial's main result
NOTHING, SENT = "nothing", "sent"


@dataclass(frozen=True)
class MissingOutcomes:
    """`table` has, for each `action`, its randomized `points`, how many are `missing` an outcome, and their `share`.

    Shares are weighted by the inverse of the action's probability, so that all describe the same decision points.
    """

    table: pd.DataFrame
    p: float

    @property
    def uneven(self) -> bool:
        return self.p < LEVEL

    @property
    def sentence(self) -> str:
        if not self.table["missing"].any():
            return "No outcome is missing at a randomized decision point."
        after = {NOTHING: "with nothing sent", SENT: "after a send"}
        shares = ", ".join(
            f"{share:.1%} {after.get(action, f'after {action}')}"
            for action, share in zip(self.table["action"], self.table["share"], strict=True)
        )
        rates = "different rates" if self.uneven else "rates that do not clearly differ"
        return f"Outcomes are missing at {rates}: {shares} ({p_text(self.p)})."


def missing_outcomes(trial: pd.DataFrame, options: Sequence[str] = ()) -> MissingOutcomes:
    """Test the effect of each action on whether the outcome is recorded, clustered by participant."""
    points = Randomization.of(trial, options)
    used = points.randomized
    drawn, missing = points.take(used), trial["outcome"].isna().to_numpy()[used]
    names = [NOTHING, *(options or [SENT])]
    weights = 1 / drawn.chance_of_action()
    count, absent, weight, lost = (
        np.bincount(drawn.action, values, len(names)) for values in (None, missing, weights, weights * missing)
    )
    table = pd.DataFrame({"action": names, "points": count, "missing": absent.astype(int)})
    table["share"] = lost / np.where(weight > 0, weight, np.nan)
    if missing.all() or not missing.any():
        return MissingOutcomes(table, 1.0)

    def rows(part: slice) -> Floats:
        block = np.column_stack([np.ones(len(missing[part])), drawn.take(part).centred(np.zeros(1)), missing[part]])
        return np.asarray(block * np.sqrt(weights[part, None]))

    fit = LeastSquares(rows, cluster_starts(participant_starts(trial), used))
    tested = fit.kept[1:]
    if not tested or fit.degrees_of_freedom < 1:
        return MissingOutcomes(table, 1.0)
    # Where everybody lacks every outcome of one action, the gap has no variance at all, and is certain.
    covariance = fit.covariance[np.ix_(tested, tested)] + np.eye(len(tested)) / fit.count**2
    return MissingOutcomes(table, float(joint_p(fit.coefficients[tested], covariance, fit.degrees_of_freedom)))
