"""The rows that an analysis works on: one component's, as if it were a study of its own."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from offline.results.provenance import note
from offline.tables.description import describe, described
from offline.tables.history import worked_out_histories
from offline.tables.trial import as_trial, select_participants
from offline.tables.values import likely_missing_code
from policy import Study
from policy.features import transform_outcome
from stepcue.errors import StepcueError

TELLING_OUTCOMES = 20  # fewer say too little about what kind of outcome it is
ODD_VARIANCE = 25  # times the study's noise variance, or that share of it
ODD_SPAN = 500  # the study's range, over the span of the outcomes


def analysis_rows[GivenStudy: Study | None](
    trial: pd.DataFrame,
    study: GivenStudy,
    *,
    component: str | None = None,
    participants: Iterable[object] | None = None,
) -> tuple[pd.DataFrame, GivenStudy]:
    """Check a table, and give one component's rows with the study as that component sees it.

    The component is the one named here, or in view in the study, or chosen when the table was read; else the study's
    first. The rows have each history that the table holds or that can be worked out. Whatever was taken for what goes
    into the notes of the analysis under way.
    """
    if component is None and study is not None and study.component != study.names[0]:
        component = study.component
    table = select_participants(as_trial(trial, study, component=component), participants)
    about = describe(table)
    focused: Any = study.focus(about.component) if study is not None and about.component in study.names else study
    name = focused.component if focused else about.component
    notes = []
    if about.components:
        if name not in about.components:
            problem = f"has no rows of the component {name}" if name else "has several components"
            raise StepcueError(f"the trial {problem}; choose one of {', '.join(about.components)} with --component")
        if others := [other for other in about.components if other != name]:
            notes.append(f"This is the component {name}. For {' or '.join(others)}, give --component.")
    histories, how = worked_out_histories(table, focused) if focused else ({}, [])

    rows, options = table, tuple(about.components.get(name or "", about.options))
    if len(about.components) > 1:
        foreign = {
            f"probability_{option}" for own in about.components.values() for option in own if option not in options
        }
        rows = table[table["component"] == name].drop(columns=[*foreign, *["option"] * bool(foreign and not options)])
    rows = rows.reset_index(drop=True).assign(**histories)
    notes += [*how, *(_odd_outcomes(rows["outcome"].to_numpy(), focused) if focused else ())]
    about = replace(about.noting(*notes), components={}, component=name if about.components else None, options=options)
    note(*about.notes, study=focused)
    return described(rows, about), focused


def _odd_outcomes(outcomes: Any, study: Study) -> Iterator[str]:
    """Refuse or name an outcome that does not look like the study's, as when `--study` was forgotten."""
    outcomes = outcomes[:: len(outcomes) // 1_000_000 + 1]
    outcomes = outcomes[~np.isnan(outcomes)]
    if len(outcomes) < TELLING_OUTCOMES or not np.ptp(outcomes):
        return
    (low, high), transform = study.outcome.range, study.outcome.transform
    whose, advice = f"the study {study.name!r}", "give the trial's own study file with --study"
    if transform != "none" and high > 1 and study.outcome.kind != "count" and np.isin(outcomes, (0, 1)).all():
        raise StepcueError(
            f"every outcome is 0 or 1, but {whose} expects {low:g} to {high:g} and takes the {transform} of it, which "
            f"would distort the effect; {advice}. `stepcue fit TRIAL --draft-study OUT` writes one"
        )
    ratio = float(transform_outcome(study, outcomes).var()) / study.policy.noise_variance
    if transform != "none" and study.outcome.kind != "count" and np.ptp(outcomes) * ODD_SPAN < high - low:
        yield (
            f"The outcome does not look like that of {whose}: it runs from {outcomes.min():g} to {outcomes.max():g}, "
            f"where the study allows up to {high:g} and takes the {transform} of it. If it is another measure, or is "
            f"transformed already, {advice}."
        )
    elif study.learns and not 1 / ODD_VARIANCE < ratio < ODD_VARIANCE:
        yield (
            f"The outcome does not look like that of {whose}: its variance is {ratio:.2g} times the study's noise "
            f"variance. If it is another measure, {advice}."
        )
    if (code := likely_missing_code(outcomes)) is not None:
        yield f"Some outcomes are {code:g}, far from the rest. If that means no value, give --missing-outcome {code:g}."
