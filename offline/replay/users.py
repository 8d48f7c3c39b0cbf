"""Simulated users, and what happens to them under a policy."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import joblib
import numpy as np
from numpy.typing import ArrayLike, NDArray

from offline.replay.kernel.point import CHANNELS
from offline.replay.kernel.recorder import CHANCES, NO_PROBE, OUTCOME, OUTCOMES, TOTALS
from offline.replay.memory import require_memory
from offline.replay.playing import Histories, Player, Recording, Rules, play
from offline.replay.world import World
from policy import Component
from policy.algorithm import ALONE, Floats, Integers
from policy.lanes import WIDTH
from stepcue.progress import progress

GROUP = 4096  # users that a thread takes at a time
GROUP_NUMBERS = 1 << 20  # or fewer, where their state would hold more numbers than this
Totals = dict[str, Floats]


@dataclass(frozen=True)
class Trace:
    """Every available point of some users: user by user in the order asked for, and then by time."""

    users: Integers  # the user at each point
    time: Integers
    channels: dict[str, Floats]  # see `kernel.point.CHANNELS`
    chances: Floats  # (points, options)
    coefficients: Floats  # (points, terms): the posterior means behind each decision, effect terms first


@dataclass(frozen=True, eq=False)
class SimulatedUsers:
    """Users drawn from a world's participants. Every policy that plays meets the same users and random numbers.

    Each of `totals`, `moments` and `trace` plays a policy with one kind of recorder. By default they play everybody, on
    every core. Given `users`, they play only those, on the calling thread; under pooling those make up the cohorts.

    Parameters
    ----------
    sources
        For each user, the index of the participant whose contexts and rewards they have.
    cohort
        How many consecutive users learn together under a policy that pools. By default all do.
    update_every
        Days between batch updates.
    others
        The worlds of other components that a history counts. They play beside the policy, as its study has them.
    logged
        Take the logged actions and probabilities, and only report what the policy would have done.
    own_dosage
        With `logged`, the policy's dosage, cap and histories of sends count its own draws, not the logged actions.
    """

    world: World
    sources: Integers
    seed: int = 0
    cohort: int | None = None
    update_every: int = 1
    others: Sequence[World] = ()
    logged: bool = False
    own_dosage: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.sources.min() <= self.sources.max() < len(self.world.participants):
            raise ValueError("a user's source is not in the world")

    @cached_property
    def decisions(self) -> Integers:
        """Each user's available decision points."""
        return self.world.decisions[self.sources]

    def totals(
        self,
        policy: Component,
        users: ArrayLike | None = None,
        probe: int | None = None,
        *,
        threshold: float = math.nan,
    ) -> Totals:
        """Each user's sums of `kernel.recorder.TOTALS`. `probe` and `threshold` are as in the kernel's states."""
        sums, _ = self._play(policy, users, Recording(NO_PROBE if probe is None else probe), threshold)
        return dict(zip(TOTALS, sums.T, strict=True))

    def moments(self, policy: Component, terms: Sequence[str], users: ArrayLike | None = None) -> tuple[Totals, Floats]:
        """What a weighted regression needs of each user's randomized points with an outcome.

        With z the `terms` and then the transformed outcome, the array has Σ z zᵀ / P(a) over the points with action a,
        at [user, a]. Over the same points, the totals gain `outcomes`, the sum `outcome`, and each option's `chances`.
        """
        sums, _ = self._play(policy, users, Recording(moments=terms))
        options, size = policy.settings.options, len(terms) + 1
        totals = dict(zip(TOTALS, sums.T, strict=False)) | {"outcomes": sums[:, OUTCOMES], "outcome": sums[:, OUTCOME]}
        triangle = np.zeros((size, size), np.int64)
        triangle[np.tril_indices(size)] = np.arange(size * (size + 1) // 2)
        products = sums[:, CHANCES + options :].reshape(len(sums), options + 1, -1)
        return totals | {"chances": sums[:, CHANCES : CHANCES + options]}, products[
            ..., np.maximum(triangle, triangle.T)
        ]

    def trace(self, policy: Component, users: ArrayLike | None = None, *, threshold: float = math.nan) -> Trace:
        """Every decision, at about 200 bytes each."""
        _, trace = self._play(policy, users, Recording(traced=True), threshold)
        users = np.arange(len(self.sources)) if users is None else np.asarray(users)
        values, chances, means = np.split(trace, np.cumsum([len(CHANNELS), policy.settings.options]), axis=1)
        channels = dict(zip(CHANNELS, values.T, strict=True))
        time = channels.pop("time").astype(np.int64)
        return Trace(np.repeat(users, self.decisions[users]), time, channels, chances, means)

    def _play(
        self, policy: Component, chosen: ArrayLike | None, recording: Recording, threshold: float = math.nan
    ) -> tuple[Floats, Floats]:
        """The recorder's sums for each user, and its trace."""
        users = np.arange(len(self.sources)) if chosen is None else np.asarray(chosen, dtype=np.int64)
        players = self._players(policy, recording, threshold)
        histories = Histories(players)
        cohort = min(self.cohort or len(users), len(users)) if any(player.pools for player in players) else None
        held = histories.rows_held + sum(player.rows_held for player in players)
        groups = self._groups(users, cohort, min(GROUP, GROUP_NUMBERS // held))

        lengths = self.decisions[users] if recording.traced else np.zeros(1, np.int64)
        traced = (int(lengths.sum()), len(CHANNELS) + policy.settings.options + len(policy.terms))
        cores = 1 if chosen is not None else min(len(groups), joblib.cpu_count())
        numbers = len(users) * players[0].sums + math.prod(traced) + cores * len(groups[0]) * held
        require_memory(8 * numbers, f"replaying {len(users):,} users")
        sums, trace, starts = np.empty((len(users), players[0].sums)), np.empty(traced), np.cumsum(lengths) - lengths

        def play_group(group: Integers) -> None:
            seats, taken, members = _seats(group, cohort or len(group))
            cursors = np.where(taken, starts[seats], -1) if recording.traced else seats
            drawn = self.sources[users[seats]]
            seated = [
                player.seat(users[seats], same[drawn], history, trace if player is players[0] else trace[:0], cursors)
                for player, same, history in zip(players, self._same_people, histories.start(len(seats)), strict=False)
            ]
            play(seated, members)
            sums[group] = seated[0].recorder.sums.transpose(0, 2, 1)[taken]

        if chosen is not None:
            for group in groups:
                play_group(group)
            return sums, trace
        with progress("Replaying", len(groups)) as advance:
            threads = ThreadPoolExecutor(cores)
            try:
                for _ in threads.map(play_group, groups):
                    advance(1)
            finally:
                threads.shutdown(cancel_futures=True)
        return sums, trace

    def _players(self, policy: Component, recording: Recording, threshold: float) -> list[Player]:
        """The policy, then the other components if it or the recorder reads a history."""
        reads = policy.settings.learns or recording != Recording()
        recalls = reads and math.isnan(threshold) and bool(self.world.study.history)
        if self.world.stored_history:
            recalls = recalls and (self.own_dosage or not self.logged)
        others = self.others if recalls else ()
        on_grid = recalls or policy.settings.pooling != ALONE or self.world.fatigue.matters
        rules = Rules(self.seed, self.update_every, self.logged, self.own_dosage, on_grid, recalls, bool(others))
        return [
            Player(self.world, policy, rules, recording, threshold),
            *(
                Player(world, Component(policy.study.focus(world.study.component)), rules, Recording())
                for world in others
            ),
        ]

    def _groups(self, users: Integers, cohort: int | None, size: int) -> list[Integers]:
        """Places in `users`, in groups of about `size` that can be played apart."""
        if cohort:
            order, size = np.arange(len(users)), max(size // (-(-cohort // WIDTH) * WIDTH), 1) * cohort
        else:  # a batch is quickest if its users are drawn from one participant, or at least end together
            order, size = np.argsort(self._ranks[self.sources[users]], kind="stable"), max(size // WIDTH, 1) * WIDTH
        return [order[first : first + size] for first in range(0, len(users), size)]

    @cached_property
    def _ranks(self) -> Integers:
        """Each participant's place by number of decisions, in the smallest type, which sorts fastest."""
        ranks = np.argsort(np.argsort(self.world.decisions, kind="stable"))
        return ranks.astype(np.min_scalar_type(len(ranks)))

    @cached_property
    def _same_people(self) -> list[Integers]:
        """For each world, where it has each participant of the first. -1 is somebody with no rows."""
        people = self.world.participants
        return [np.arange(len(people)), *(world.participants.get_indexer(people) for world in self.others)]


def _seats(group: Integers, cohort: int) -> tuple[Integers, NDArray[np.bool_], Integers]:
    """A group in batches, each cohort starting a new one: who is in each lane, which lanes count, each cohort's size.

    Spare lanes repeat their cohort's last user.
    """
    firsts = np.arange(0, len(group), cohort)
    members = np.minimum(len(group) - firsts, cohort)
    lanes = np.arange(-(-cohort // WIDTH) * WIDTH)
    seats = group[firsts[:, None] + np.minimum(lanes, members[:, None] - 1)].reshape(-1, WIDTH)
    taken = (lanes < members[:, None]).reshape(-1, WIDTH)
    return seats[taken[:, 0]], taken[taken[:, 0]], members
