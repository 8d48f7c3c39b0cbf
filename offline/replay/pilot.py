"""The past trial that a replay is made from: the rows of one component, and of any others that its histories count."""

from collections.abc import Iterable

import pandas as pd

from offline.inference.design import missing_outcomes, send_rates
from offline.results.provenance import note
from offline.tables.analysis import analysis_rows
from offline.tables.description import describe
from offline.tables.trial import as_trial
from policy import Study, load_study


def checked_pilot(
    trial: pd.DataFrame, study: Study | None, component: str | None, participants: Iterable[object] | None
) -> tuple[pd.DataFrame, Study]:
    """As `analysis_rows`, but the table keeps the rows of the components that must be played beside this one."""
    rows, study = analysis_rows(trial, study or load_study(), component=component, participants=participants)
    _note_doubts(rows)
    if not (counted := counted_components(study)):
        return rows, study
    table = as_trial(trial, study, component=study.component)
    table = table[table["participant"].isin(rows["participant"].unique())].reset_index(drop=True)
    for name in counted:
        if "component" not in table or not (table["component"] == name).any():
            note(f"The trial has no rows of the component {name}, so in the replay it sends nothing.")
    histories = rows[[name for name in study.history if name in rows]].set_axis(component_rows(table, study).index)
    return table.assign(**histories), study


def _note_doubts(rows: pd.DataFrame) -> None:
    """A replay's truth is fitted to the pilot, and shares its faults. The thesis's table has one, so none refuses."""
    options = describe(rows).options
    if problem := send_rates(rows, options).problem:
        note(f"The pilot's effect and noise may be wrong, since {problem}")
    if (missing := missing_outcomes(rows, options)).uneven:
        note(f"{missing.sentence} The pilot's effect may therefore be wrong.")


def component_rows(trial: pd.DataFrame, study: Study) -> pd.DataFrame:
    """The rows of the component in view."""
    return trial[trial["component"] == study.component] if len(study.names) > 1 and "component" in trial else trial


def counted_components(study: Study) -> list[str]:
    """The other components that a history counts."""
    counted = {name for history in study.history.values() for name in history.components or ()}
    return [name for name in study.names if name in counted and name != study.component]
