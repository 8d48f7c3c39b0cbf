"""Simulated users, and what happens to them under a policy."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property

import joblib
import numpy as np

from offline.replay.engine import CHANNELS, NO_PROBE, TOTALS, Rules, play_alone, play_together
from offline.replay.tape import FEATURES, TIME, Tape
from policy.algorithm import Floats, Integers, Settings
from policy.lanes import WIDTH
from stepcue.progress import progress

GROUP = 1024  # users that a thread takes at a time


@dataclass(frozen=True)
class Trace:
    """Every decision of some users: user by user in the order of `users`, and then by time."""

    users: Integers  # the user who made each decision
    time: Integers
    channels: dict[str, Floats]  # see `engine.CHANNELS`; `estimate` and `variance` are the posterior's, of the effect
    coefficients: Floats  # (decisions, terms): the posterior means behind each decision, effect terms first


@dataclass(frozen=True)
class Crowd:
    """Users drawn from a tape's participants. Every policy that plays meets the same users and random numbers."""

    tape: Tape
    sources: Integers  # for each user, the index of the participant whose contexts and rewards they have
    seed: int = 0
    cohort: int | None = None  # under pooling, how many consecutive users learn together; the tape must be a pooled one
    update_every: int = 1  # days
    limits: tuple[float, float] = (0.0, 1.0)  # of the best policy, against which regret is counted
    deviations: Floats = field(default_factory=lambda: np.zeros(0))  # see `Rules`
    logged: bool = False
    own_dosage: bool = False
    probe: int = NO_PROBE

    @cached_property
    def decisions(self) -> Integers:
        """Each user's available decision points."""
        return self.tape.decisions[self.sources]

    def groups(self, size: int) -> Iterator[Integers]:
        """The users in groups of about `size` that can be played apart."""
        size = max(size // self.cohort, 1) * self.cohort if self.cohort else size
        return (self._order[first : first + size] for first in range(0, len(self.sources), size))

    def play(self, settings: Settings, users: Integers | None = None, out: Floats | None = None) -> Floats:
        """Each user's sums of `engine.TOTALS`. Given one of `groups`, fills only those users' rows of `out`."""
        out = np.zeros((len(self.sources), len(TOTALS))) if out is None else out
        for together in self._cohorts(self._order if users is None else users):
            self._run(settings, together, out, rows=0)
        return out

    def play_on_every_core(self, settings: Settings) -> Floats:
        """`play` for all users, with progress."""
        totals, groups = np.zeros((len(self.sources), len(TOTALS))), list(self.groups(GROUP))
        with progress("Replaying", len(groups)) as advance:
            threads = ThreadPoolExecutor(joblib.cpu_count())
            try:
                for _ in threads.map(lambda users: self.play(settings, users, totals), groups):
                    advance(1)
            finally:
                threads.shutdown(cancel_futures=True)
        return totals

    def trace(self, settings: Settings, users: Integers | None = None) -> Trace:
        """Play users (by default all; under pooling, whole cohorts) and keep every decision, 400 bytes each."""
        users = np.arange(len(self.sources)) if users is None else np.asarray(users, dtype=np.int64)
        steps, width = self.tape.cells.shape[1], len(CHANNELS) + len(settings.terms)
        totals, values, owners, times = np.empty((len(self.sources), len(TOTALS))), [], [], []
        decided = self.tape.decided
        for together in self._cohorts(users):
            traced = self._run(settings, together, totals, rows=steps * width).reshape(-1, steps, width, WIDTH)
            seat, step = np.nonzero(decided[self.sources[together]])
            values.append(traced[seat // WIDTH, step, :, seat % WIDTH])
            owners.append(together[seat])
            times.append(self.tape.cells[self.sources[owners[-1]], step, TIME].astype(np.int64))
        columns = np.concatenate(values)
        channels = dict(zip(CHANNELS, columns.T, strict=False))
        return Trace(np.concatenate(owners), np.concatenate(times), channels, columns[:, len(CHANNELS) :])

    @cached_property
    def _order(self) -> Integers:
        if self.cohort:
            return np.arange(len(self.sources))
        return np.lexsort((self.sources, self.tape.lengths[self.sources]))  # so that a batch's lanes end together

    @cached_property
    def _rules(self) -> Rules:
        if not 0 <= self.sources.min() <= self.sources.max() < len(self.tape.cells):
            raise ValueError("a user's source is not on the tape")
        deviations = np.zeros(self.tape.cells.shape[2] - FEATURES)
        deviations[: len(self.deviations)] = self.deviations
        period = self.update_every * self.tape.slots_per_day
        low, high = map(float, self.limits)
        return Rules(
            self.seed, period, bool(self.cohort), low, high, deviations, self.logged, self.own_dosage, self.probe
        )

    def _cohorts(self, users: Integers) -> list[Integers]:
        size = self.cohort or len(users)
        return [users[first : first + size] for first in range(0, len(users), size)]

    def _run(self, settings: Settings, users: Integers, totals: Floats, rows: int) -> Floats:
        trace = np.empty((-(-len(users) // WIDTH), rows, WIDTH))
        decays = settings.gamma ** np.arange(self.tape.earliest.shape[1], dtype=float)
        decays[decays < 1e-100] = 0.0  # subnormal numbers are a hundred times slower
        kernel = play_together if self.cohort else play_alone
        kernel(settings, self.tape, self._rules, users, self.sources, decays, totals, trace)
        return trace
