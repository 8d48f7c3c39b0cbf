"""The rows that an analysis works on: one component's, as if it were a study of its own."""

from collections.abc import Iterable
from typing import TypeVar

import pandas as pd

from offline.tables.trial import as_trial, select_participants
from policy import Study
from stepcue.errors import StepcueError

GivenStudy = TypeVar("GivenStudy", Study, None, Study | None)


def analysis_rows(
    trial: pd.DataFrame,
    study: GivenStudy,
    *,
    component: str | None = None,
    participants: Iterable[object] | None = None,
) -> tuple[pd.DataFrame, GivenStudy]:
    """Check a table, and give one component's rows with the study as that component sees it."""
    if component not in (None, "main"):
        raise StepcueError(f"there is no component {component}; expected main")
    return select_participants(as_trial(trial, study), participants), study
