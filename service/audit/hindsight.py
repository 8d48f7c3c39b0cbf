"""What the log held at each revision, worked out from its rows alone."""

import numpy as np

from policy import Component
from policy.algorithm import Floats, Integers, Settings
from policy.compiling import compiled
from policy.history import recall
from service.audit.log import Log, pair
from service.storage.columns import NULL, Array, Columns
from service.trial.standing import point_numbers

FOREVER = 1 << 30  # a revision, or a number of days


class Hindsight:
    """`facts` has a row for each state that a decision point has been in, in order of participant and time.

    A fact holds `since` the revision of a decision, a fallback report or an outcome, `until` that of the point's next.
    It has the index of the `decision` that then stood, and the `outcome` that was then known.
    """

    def __init__(self, log: Log) -> None:
        self._log = log
        decisions, outcomes = log.decisions, log.outcomes
        point = np.concatenate([point_numbers(rows.owner, rows) for rows in (decisions, outcomes)])
        since = np.concatenate([decisions.revision, outcomes.revision])
        order = np.lexsort([since, point])
        point, since, is_decision = point[order], since[order], order < len(decisions)
        continues = np.diff(point, prepend=-1) == 0
        first_of_point, latest_decision, latest_outcome = map(_latest_marked, (~continues, is_decision, ~is_decision))

        values = np.concatenate([np.full(len(decisions), np.nan), outcomes.value])[order]
        outcome = np.where(latest_outcome >= first_of_point, values[latest_outcome], np.nan)
        facts = Columns(
            decision=order[latest_decision],
            since=since,
            until=np.where(np.roll(continues, -1), np.roll(since, -1), FOREVER),
            outcome=outcome,
            is_news=~np.isnan(outcome) | (continues & ~np.isnan(np.roll(outcome, 1))),  # a retraction is news too
        )
        is_decided = latest_decision >= first_of_point
        self.outcomes_without_decision = outcomes[order[~is_decided] - len(decisions)]
        facts = facts[is_decided]
        facts.owner, facts.day = decisions.owner[facts.decision], decisions.day[facts.decision]
        self.facts = facts[facts.day != NULL]
        self._by_day = pair(self.facts.owner, self.facts.day)
        # Where each decision's own fact is. Before it come the facts of earlier points.
        self._own_fact = np.full(len(decisions), len(self.facts))
        np.minimum.at(self._own_fact, self.facts.decision, np.arange(len(self.facts)))

    def posteriors_in_force(self) -> Integers:
        """For each decision, the index of the newest posterior of its study version that covered only earlier days."""
        decisions, posteriors = self._log.decisions, self._log.posteriors
        bounds = np.searchsorted(posteriors.owner, np.arange(len(self._log.participants) + 1))
        asked = np.column_stack([decisions.revision, decisions.study_version, decisions.day])
        usable = np.where(posteriors.void, NULL, posteriors.study_version)
        stored = np.column_stack([posteriors.revision, usable, posteriors.last_day])
        return _in_force(decisions.owner, asked, bounds, stored)

    def recall(self, component: Component, rows: Columns, inputs: dict[str, Floats]) -> Columns:
        """`history`, `dosage`, `spent` and `capped` for some of a component's decisions, which have their `index`.

        `inputs` has the values at every decision so far of those inputs that a history follows.
        """
        days = FOREVER if component.memory.days is None else component.memory.days
        first, stop = self._between(rows.owner, np.maximum(rows.day - days, 0), rows.day + days)
        by_release = rows.revision <= self._log.column("upgrade_revision")[rows.owner]
        stop = np.where(by_release, self._own_fact[rows.index], stop)  # 0.1.0 counted no sends at later points

        offset = first.min(initial=len(self.facts))
        facts = self.facts[offset : stop.max(initial=0)]
        decisions = self._log.decisions
        columns = (decisions.component, decisions.day, decisions.slot, decisions.action, decisions.probability)
        followed = (inputs[name][facts.decision] for name in component.memory.inputs)
        log = component.memory.as_log(
            np.column_stack([*(c[facts.decision] for c in columns), facts.outcome, *followed])
        )
        asked = np.column_stack([first - offset, stop - offset, rows.revision, rows.day, rows.slot])
        keys = (component.settings, component.history_recipes, component.memory.slots, component.index)
        history, counts = _recall_each(*keys, log, facts.since, facts.until, asked)
        return Columns(history=history, dosage=counts[:, 0].astype(int), spent=counts[:, 1], capped=counts[:, 2] > 0)

    def taught(self, owner: Array, first_day: Array, last_day: Array, revision: Array) -> tuple[Integers, Columns]:
        """The facts with an outcome that held at each revision over each run of days, and the run that each is of."""
        runs, found = _expand(*self._between(owner, first_day, last_day))
        facts = self.facts[found]
        holds = (facts.since <= revision[runs]) & (revision[runs] < facts.until) & ~np.isnan(facts.outcome)
        return runs[holds], facts[holds]

    def had_news(self, owner: Array, after: Array, through: Array, last_day: Array) -> Array:
        """Whether an outcome up to each day came, changed or went after one revision and through another."""
        news = self.facts[self.facts.is_news].sorted_by("owner", "since")
        by_revision = pair(news.owner, news.since)
        runs, found = _expand(*(np.searchsorted(by_revision, pair(owner, end), "right") for end in (after, through)))
        return np.asarray(np.bincount(runs[news.day[found] <= last_day[runs]], minlength=len(owner)) > 0)

    def _between(self, owner: Array, first_day: Array, last_day: Array) -> tuple[Array, Array]:
        first = np.searchsorted(self._by_day, pair(owner, first_day))
        return first, np.searchsorted(self._by_day, pair(owner, last_day), "right")


def _latest_marked(marked: Array) -> Array:
    """For each place, the last marked one up to it, or −1."""
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), -1))


def _expand(first: Array, stop: Array) -> tuple[Array, Array]:
    """The members of some ranges, one range after another: which range each is of, and the member."""
    sizes = np.maximum(stop - first, 0)
    runs = np.repeat(np.arange(len(sizes)), sizes)
    return runs, np.arange(len(runs)) + (first - np.cumsum(sizes) + sizes)[runs]


@compiled
def _in_force(owners: Integers, asked: Integers, bounds: Integers, stored: Integers) -> Integers:
    found = np.empty(len(owners), np.int64)
    for index, owner in enumerate(owners):
        revision, study_version, day = asked[index, 0], asked[index, 1], asked[index, 2]
        found[index], latest_day = -1, -1
        for posterior in range(bounds[owner], bounds[owner + 1]):
            last_day = stored[posterior, 2]
            if (
                stored[posterior, 0] < revision
                and stored[posterior, 1] == study_version
                and latest_day <= last_day < day
            ):
                found[index], latest_day = posterior, last_day
    return found


@compiled
def _recall_each(
    settings: Settings,
    recipes: Floats,
    slots: Integers,
    component: int,
    log: Floats,
    since: Integers,
    until: Integers,
    asked: Integers,
) -> tuple[Floats, Floats]:
    histories, counts, held = np.empty((len(asked), len(recipes))), np.empty((len(asked), 3)), np.empty_like(log)
    for index in range(len(asked)):
        revision, size = asked[index, 2], 0
        for fact in range(asked[index, 0], asked[index, 1]):
            if since[fact] < revision <= until[fact]:
                for column in range(log.shape[1]):
                    held[size, column] = log[fact, column]
                size += 1
        history, dosage, spent, capped = recall(
            settings, recipes, slots, component, held[:size], asked[index, 3], asked[index, 4]
        )
        counts[index, 0], counts[index, 1], counts[index, 2] = dosage, spent, capped
        for column, value in enumerate(history):
            histories[index, column] = value
    return histories, counts
