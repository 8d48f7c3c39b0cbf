"""A study's histories, worked out from a table's rows by the code that the service uses."""

from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.tables.trial import participant_starts
from policy import Component, Study
from policy.history import ACTION, COMPONENT, DAY, INPUTS, OUTCOME, PROBABILITY, SLOT

BATCH_ROWS = 1 << 18


def worked_out_histories(trial: pd.DataFrame, study: Study) -> tuple[dict[str, NDArray[np.float64]], list[str]]:
    """The histories that a checked table has no column for, at the rows of the component in view; and notes on them.

    One that follows an input or a component that the table lacks is left out.
    """
    absent = [name for name in study.history if name not in trial]
    if not absent:
        return {}, []
    present = set(trial["component"].unique()) if len(study.names) > 1 and "component" in trial else {study.component}
    known, notes = [], []
    for name in absent:
        history = study.history[name]
        if history.of in study.inputs and history.of not in trial:
            notes.append(f"The history {name} cannot be worked out without a column {history.of}.")
        elif lacking := [other for other in history.components or () if other not in present]:
            notes.append(f"The history {name} cannot be worked out without the rows of {' and '.join(lacking)}.")
        else:
            known.append(name)
    if not known:
        return {}, notes
    values = dict(zip(study.history, histories(trial, study).T, strict=True))
    late = ", as if every outcome had arrived at once" * any(study.history[name].of == "outcome" for name in known)
    notes.append(f"Worked out from the rows{late}, since the table has no such column: {', '.join(known)}.")
    return {name: values[name] for name in known}, notes


def histories(trial: pd.DataFrame, study: Study) -> NDArray[np.float64]:
    """Every history at the rows of the component in view, of shape (those rows, histories)."""
    component, starts = Component(study), participant_starts(trial)
    columns = {DAY: "day", SLOT: "slot", ACTION: "action", PROBABILITY: "probability", OUTCOME: "outcome"}
    columns |= {place: name for place, name in enumerate(component.memory.inputs, INPUTS) if name in trial}
    cuts = np.unique([*np.searchsorted(starts, range(0, len(trial), BATCH_ROWS)), len(starts) - 1])
    parts = []
    for first, last in pairwise(cuts):
        rows = trial.iloc[starts[first] : starts[last]]
        log = np.full((len(rows), component.memory.width), np.nan)
        log[:, list(columns)] = rows[list(columns.values())].to_numpy(float)
        several = len(study.names) > 1 and "component" in rows
        log[:, COMPONENT] = pd.Index(study.names).get_indexer(rows["component"]) if several else component.index
        parts.append(component.histories(log, starts[first:last] - starts[first]))
    return np.concatenate(parts)
