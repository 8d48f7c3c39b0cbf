"""Checking each posterior against the one that it went on from, which is checked in its turn, back to the prior."""

from collections.abc import Callable

import numpy as np

from policy.algorithm import Floats
from service.audit.findings import DAMAGED, TOLERANCE, Findings
from service.audit.hindsight import Hindsight
from service.audit.log import Log, Windows, pair
from service.storage.columns import NULL, Array, Columns
from service.trial.batches import Damaged
from service.trial.decoding import float_rows
from service.trial.learners import Learners


class PosteriorChecks:
    """A posterior may span several windows of days. What it has learned so far is carried from one to the next."""

    def __init__(
        self, log: Log, hindsight: Hindsight, windows: Windows, findings: Findings, population: Callable[[int], Floats]
    ) -> None:
        self._log, self._hindsight, self._windows = log, hindsight, windows
        self._findings, self._population = findings, population
        self._carried: dict[int, Floats] = {}
        rows = self._rows = log.posteriors[:]
        rows.index, rows.base = np.arange(len(rows)), _bases(rows)
        rows.first_day = np.where(rows.base == NULL, 0, rows.last_day[rows.base] + 1)
        rows.first_window = windows.of(np.minimum(rows.first_day, rows.last_day))
        rows.last_window = windows.of(rows.last_day)

    def check_links(self) -> None:
        """All that needs neither contexts nor numbers."""
        rows, findings = self._rows, self._findings
        # A paused date can become a study day later on, so the calendar may now have more days than it had.
        last_day = self._log.days_before(rows.owner, rows.last_date + 1) - 1
        findings.compare(rows, "last day", rows.last_day, last_day, among=(rows.last_day > last_day) & ~rows.void)
        rows, bases = rows[rows.base != NULL], rows[rows.base[rows.base != NULL]]
        findings.compare(rows, "study version of its base", bases.study_version, rows.study_version)
        findings.note(
            rows,
            self._hindsight.had_news(rows.owner, bases.covered_revision, rows.covered_revision, bases.last_day),
            lambda row: f"it goes on from posterior {bases.version[row]}, which lacks a late or corrected outcome",
        )

    def within(self, window: int) -> Columns:
        """The posteriors that cover days of a window, each with its `index` and that of its `base`."""
        return self._rows[(self._rows.first_window <= window) & (window <= self._rows.last_window)]

    def check(
        self, models: Learners, window: int, rows: Columns, points: Columns, arrays: Callable[[Array], Columns]
    ) -> None:
        """Take one study version's posteriors through a window, and compare those that end in it.

        `points` are the window's decisions, decoded under that version, and `arrays` gives stored ones by index.
        """
        states = np.tile(models.untaught, (len(rows), 1))
        on_base = (rows.first_window == window) & (rows.base != NULL)
        states[on_base] = float_rows(models.stored_state(arrays(rows.base[on_base])), len(models.untaught))[0]
        for row in np.flatnonzero(rows.first_window < window):
            states[row] = self._carried.pop(rows.index[row])

        ending, width = rows.last_window == window, self._windows.width
        first_day = np.maximum(rows.first_day, window * width)
        last_day = np.where(ending, rows.last_day, (window + 1) * width - 1)
        owner, facts = self._hindsight.taught(rows.owner, first_day, last_day, rows.covered_revision)
        needed = Columns(**{name: getattr(points, name) for name in _LEARNED_FROM})
        taught = needed[np.searchsorted(points.index, facts.decision)]
        taught.owner, taught.outcome = owner, facts.outcome
        states[owner[taught.damaged]] = np.nan
        states = models.advance(states, first_day, last_day, taught[taught.available & ~taught.damaged])
        self._carried.update(zip(rows.index[~ending], states[~ending], strict=True))
        self._compare(models, rows[ending], states[ending], arrays(rows.index[ending]))

    def _compare(self, models: Learners, rows: Columns, states: Floats, stored: Columns) -> None:
        numbers = np.empty((len(rows), len(models.prior)))
        for version in np.unique(rows.population_version).tolist():
            own = rows.population_version == version
            numbers[own] = models.posteriors(states[own], None if version == NULL else self._population(version))
        if models.pools:
            self._compare_arrays(rows, "statistics", stored.statistics, states)
        self._compare_arrays(rows, "numbers", stored.numbers, numbers)

    def _compare_arrays(self, rows: Columns, name: str, blobs: Array, recomputed: Floats) -> None:
        stored, whole = float_rows(blobs, recomputed.shape[1])
        gap = (np.abs(stored - recomputed) / (1 + np.abs(recomputed))).max(axis=1, initial=0)
        damaged = ~whole | np.isnan(recomputed).any(axis=1)
        self._findings.note(rows, damaged, DAMAGED)
        self._findings.note(
            rows,
            ~(gap <= TOLERANCE) & ~damaged,
            lambda row: f"its {name} differ by up to {gap[row]:.2g} from what the log gives",
        )


_LEARNED_FROM = ("component", "day", "slot", "available", "sources", "action", "chances", "damaged")


def _bases(rows: Columns) -> Array:
    """The index of the posterior that each went on from, or −1 for the prior."""
    versions, wanted = pair(rows.owner, rows.version), pair(rows.owner, rows.base_version)
    found = np.minimum(np.searchsorted(versions, wanted), np.arange(len(rows)))
    lost = (rows.base_version != 0) & ((versions[found] != wanted) | (rows.base_version >= rows.version))
    if lost.any():
        raise Damaged(f"a damaged row: posterior {rows.version[lost][0]} goes on from one that is not before it")
    return np.where(rows.base_version == 0, NULL, found)
