"""The scale on which outcomes are analysed, for the analyses that can do without a study file."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from policy import Study
from policy.features import transform_outcome
from policy.study import LOG_OFFSET
from stepcue.errors import StepcueError

_NAMES = {"none": "outcome", "log": f"log(outcome + {LOG_OFFSET})", "sqrt": "√outcome"}


def rewards(trial: pd.DataFrame, study: Study | None) -> NDArray[np.float64]:
    return transform_outcome(study, trial["outcome"]) if study else np.asarray(trial["outcome"], float)


def require_variation(rewards: NDArray[np.float64]) -> None:
    if np.nanmin(rewards) == np.nanmax(rewards):
        raise StepcueError("every outcome is the same, so nothing can be estimated")


def scale_name(study: Study | None) -> str:
    return _NAMES[study.outcome.transform if study else "none"]
