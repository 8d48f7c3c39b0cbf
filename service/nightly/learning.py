"""From the log to what each participant of a batch has learned. Nothing is written here."""

from collections import defaultdict
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Connection

from policy import Study
from policy.algorithm import Floats
from service.nightly import activity
from service.nightly.plans import Plan, make_plans
from service.storage.columns import NULL, Columns
from service.storage.schema import decisions
from service.trial.batches import Damaged
from service.trial.decoding import decode, encoded_columns, float_rows, inputs_of, outcome_out_of_range, refuse_damage
from service.trial.learners import Learners, learners
from service.trial.standing import Standing
from service.trial.trial import StudyVersion, Trial

_COLUMNS = decisions.c["day", "available", "capped", "probability", "study_version"]


class PendingUpdate(NamedTuple):
    """One participant's part in an update, ready to publish."""

    plan: Plan
    states: Floats  # a row for each of the plan's ends
    week: Any  # their row of `activity`


def learn_batch(
    trial: Trial, version: StudyVersion, through: ColumnElement[date], keys: list[int]
) -> list[PendingUpdate]:
    """Go by the log as it is at one moment."""
    with trial.database.reading() as connection:
        if not (plans := make_plans(connection, version, through, keys)):
            return []
        spans = [activity.Span(plan.key, plan.calendar, plan.after, plan.through) for plan in plans]
        points, weeks = read_spans(connection, trial, version, spans)
    states = _advance(learners(version), plans, points)
    return [
        PendingUpdate(plan, own[: len(plan.ends)], week) for plan, own, week in zip(plans, states, weeks, strict=True)
    ]


def read_spans(
    connection: Connection, trial: Trial, version: StudyVersion, spans: list[activity.Span]
) -> tuple[Columns, list[activity.Week]]:
    """The points of spans that are in order of key, and the week that ends with each."""
    points = _read_points(connection, version.study, spans)
    return points, activity.summarize_weeks(connection, trial, version, spans, _for_activity(version.study, points))


def _read_points(connection: Connection, study: Study, spans: list[activity.Span]) -> Columns:
    """Each span's decision points, in order of time. `owner` is the index of the span."""
    by_first_date = defaultdict(list)
    for span in spans:
        by_first_date[span.after].append(span)
    parts = []
    for after, group in by_first_date.items():
        dates = after or date.min, max(span.through for span in group)
        log = Standing(connection, [span.key for span in group], dates)
        parts.append(log.points(*_COLUMNS, *encoded_columns(study)))
    points = Columns.joined(parts)
    points.owner = np.searchsorted([span.key for span in spans], points.participant)
    through = np.array([span.through.toordinal() for span in spans])
    points = points[points.date <= through[points.owner]].sorted_by("owner")

    decode(study, points)
    refuse_damage(study, points, points.damaged, "the context of {} is not valid")
    out_of_range = outcome_out_of_range(study, points.component, points.outcome)
    refuse_damage(study, points, out_of_range, "the outcome of {} is out of range")
    return points


def _advance(models: Learners, plans: list[Plan], points: Columns) -> Floats:
    """The states at the plans' ends, of shape (plans, most ends, state). Each goes on from the one before."""
    untaught = models.untaught.tobytes()
    state, whole = float_rows([plan.base.state if plan.base else untaught for plan in plans], len(models.untaught))
    if not whole.all():
        raise Damaged("a posterior has the wrong size")
    first_day = np.array([plan.base.last_day + 1 if plan.base else 0 for plan in plans])
    untaken = points.available & (points.day != NULL) & ~np.isnan(points.outcome)

    states = np.empty((len(plans), max(len(plan.ends) for plan in plans), len(models.untaught)))
    for step in range(states.shape[1]):
        # A plan with no more ends stands still.
        ends = [plan.ends[step] if step < len(plan.ends) else None for plan in plans]
        last_date = np.array([end.last_date.toordinal() if end else 0 for end in ends])
        last_day = np.array([end.last_day if end else day - 1 for end, day in zip(ends, first_day, strict=True)])
        taken = untaken & (points.date <= last_date[points.owner])
        states[:, step] = state = models.advance(state, first_day, last_day, points[taken])
        first_day, untaken = last_day + 1, untaken & ~taken
    if not np.isfinite(states).all():
        raise Damaged("the posterior is not finite")
    return states


def _for_activity(study: Study, points: Columns) -> activity.Points:
    return activity.Points(
        owner=points.owner,
        date=points.date,
        component=points.component,
        slot=points.slot,
        study_version=points.study_version,
        available=points.available,
        capped=points.capped,
        fallback=points.fallback,
        sent=points.action > 0,
        probability=points.probability,
        outcome=points.outcome,
        inputs=inputs_of(study, points),
    )
