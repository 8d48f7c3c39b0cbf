"""Checking each decision and fallback report: what it knew of the past, its probabilities, and its draw."""

from collections.abc import Callable
from datetime import date
from functools import partial

import numpy as np

from policy import Component
from policy.algorithm import Floats
from service.audit.findings import DAMAGED, Findings
from service.audit.hindsight import Hindsight
from service.audit.log import Log
from service.storage.columns import NULL, Array, Columns
from service.trial.decoding import float_rows, histories_of
from service.trial.draws import uniform_draw
from service.trial.fallback import scheduled_chances
from service.trial.learners import learners
from service.trial.trial import StudyVersion

NUMBERS_AT_ONCE = 200_000  # each decision is given a copy of its posterior


class DecisionChecks:
    """Windows of days are given in order, since a history rests on earlier ones."""

    def __init__(self, log: Log, hindsight: Hindsight, findings: Findings, secret: bytes) -> None:
        self._log, self._hindsight, self._findings, self._secret = log, hindsight, findings, secret
        followed = {history.of for history in log.study.history.values()} & set(log.study.inputs)
        self._inputs = {name: np.full(len(log.decisions), np.nan) for name in followed}

    def check_links(self) -> None:
        """All that needs neither contexts nor numbers. It gives `decisions` the index of each one's `posterior`."""
        rows, posteriors = self._log.decisions, self._log.posteriors
        rows.posterior = np.where(rows.fallback, NULL, self._hindsight.posteriors_in_force())
        self._findings.compare(rows, "day", rows.stored_day, rows.day)
        in_force = np.append(posteriors.version, 0)[rows.posterior]
        self._findings.compare(rows, "posterior version", rows.posterior_version, in_force, among=~rows.fallback)

    def read(self, points: Columns) -> None:
        """Take in a window's decisions, decoded under the latest study."""
        self._findings.note(points, points.damaged, DAMAGED)
        for name, values in self._inputs.items():
            values[points.index] = points.sources[:, list(self._log.study.sources).index(name)]

    def check(self, version: StudyVersion, points: Columns, arrays: Callable[[Array], Columns]) -> None:
        """Those of a window's decisions that one study version made. `arrays` gives stored posteriors by index."""
        used = np.unique(points.posterior[points.posterior != NULL])
        models = learners(version)
        numbers = np.vstack([float_rows(arrays(used).numbers, len(models.prior))[0], models.prior])
        points.numbers_row = np.where(points.posterior == NULL, len(used), np.searchsorted(used, points.posterior))

        arms = list(dict.fromkeys(row.arm for row in self._log.participants))
        arm_of = np.array([arms.index(row.arm) for row in self._log.participants])[points.owner]
        for group in np.unique(points.component * len(arms) + arm_of).tolist():
            index, arm = divmod(group, len(arms))
            component = version.component(index, arms[arm])
            rows = points[(points.component == index) & (arm_of == arm)]
            rows.chances = rows.chances[:, : component.study.option_count]
            own = numbers[:, models.part(index)] if component.learns else np.tile(component.prior, (len(numbers), 1))
            self._check_chances(component, rows, self._check_past(component, rows), own)
            self._check_actions(component, rows)

    def _check_past(self, component: Component, rows: Columns) -> Floats:
        """Compare the histories, dosage and cap, and return the probability that was spent before each decision."""
        compare, live = partial(self._findings.compare, rows), ~rows.fallback
        past = self._hindsight.recall(component, rows, self._inputs)
        stored = histories_of(component.study, rows)
        for column, name in enumerate(component.study.history):
            compare(f"history {name}", stored[:, column], past.history[:, column], among=rows.day != NULL)
        dosage = past.dosage if component.study.policy.dosage else np.full(len(rows), NULL)
        compare("dosage", rows.dosage, dosage, among=live)
        # A phone with no connection keeps the cap itself, and knows of sends that it has yet to report.
        compare("capped", rows.capped, past.capped, among=live & (rows.available | rows.capped))
        return past.spent

    def _check_chances(self, component: Component, rows: Columns, spent: Floats, posteriors: Floats) -> None:
        chances = np.zeros_like(rows.chances)
        for row in np.flatnonzero(rows.available & rows.fallback).tolist():
            start = self._log.participants[rows.owner[row]].start_date
            chances[row] = scheduled_chances(component, start, date.fromordinal(rows.date[row]))

        last_day = np.append(self._log.posteriors.last_day, -1)[rows.posterior]
        steps = (rows.day - last_day - 1) * component.study.slots_per_day + rows.slot - 1
        live, step = np.flatnonzero(rows.available & ~rows.fallback), NUMBERS_AT_ONCE // posteriors.shape[1] + 1
        for part in (live[first : first + step] for first in range(0, len(live), step)):
            own, dosage = posteriors[rows.numbers_row[part]], np.maximum(rows.dosage[part], 0)
            chances[part] = component.chances(own, steps[part], rows.sources[part], dosage, spent[part])

        self._findings.compare(rows, "probability", rows.probability, chances.sum(axis=1))
        if len(options := component.study.options) > 1:
            for column, option in enumerate(options):
                self._findings.compare(rows, f"probability of {option}", rows.chances[:, column], chances[:, column])

    def _check_actions(self, component: Component, rows: Columns) -> None:
        """By the stored probabilities, so that a wrong one is not reported twice."""
        drawn = np.flatnonzero(rows.probability > 0)
        ids = np.array([row.id for row in self._log.participants], object)[rows.owner[drawn]]
        ordinals, which = np.unique(rows.date[drawn], return_inverse=True)
        dates = np.array([str(date.fromordinal(ordinal)) for ordinal in ordinals], object)[which]
        points = zip(ids, dates, rows.slot[drawn].tolist(), rows.fallback[drawn].tolist(), strict=True)
        secret, index, draws = self._secret, component.index, np.ones(len(rows))
        draws[drawn] = [uniform_draw(secret, id, when, slot, fallback, index) for id, when, slot, fallback in points]
        self._findings.compare(rows, "action", rows.action, component.actions(rows.chances, draws))
