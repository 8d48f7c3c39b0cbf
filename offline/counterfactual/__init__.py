"""What each suggestion did for each participant: every cell's mean outcome under both actions, with intervals.

`logged` holds the input and `estimation` runs the analysis: `tuning` scores the estimators (`neighbours`, `lowrank`,
`baselines`) on held-out cells, and `intervals` and `averages` say how far to trust the chosen one. `cells` holds what
was estimated, and `result` and `plots` show it.
"""

from offline.counterfactual.analysis import counterfactuals, counterfactuals_from_matrices
from offline.counterfactual.result import Counterfactuals
from offline.counterfactual.simulation import LatentFactorTrial, latent_factor_trial
from offline.counterfactual.single import dr_nn, low_rank, time_nn, user_nn

__all__ = [
    "Counterfactuals",
    "LatentFactorTrial",
    "counterfactuals",
    "counterfactuals_from_matrices",
    "dr_nn",
    "latent_factor_trial",
    "low_rank",
    "time_nn",
    "user_nn",
]
