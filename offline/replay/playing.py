"""Setting up the kernel for a group of users, and calling it in the order in which a trial's points and nights come."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from offline.replay.kernel import engine
from offline.replay.kernel.history import HistoryState, rows_for
from offline.replay.kernel.point import REWARD, Point
from offline.replay.kernel.policy import COUNTERS, PolicyState, pool
from offline.replay.kernel.recorder import CHANCES, NO_PROBE, TOTALS, RecorderState
from offline.replay.kernel.world import BINARY, CONTINUOUS, COUNT, WorldState, draw_users
from offline.replay.layout import Places
from offline.replay.world import World
from policy import Component
from policy.algorithm import ALONE, BUDGET, Floats, Integers, row
from policy.allocation import room_to_decide
from policy.features import transform_code
from policy.history import ACTION, OF, WINDOW
from policy.lanes import WIDTH, batches
from stepcue.errors import StepcueError

_KINDS = {"continuous": CONTINUOUS, "binary": BINARY, "count": COUNT}
_MAX_FEATURES = 512  # keeps the options' streams of random numbers apart


class Recording(NamedTuple):
    """What to keep beside the totals. See `RecorderState`."""

    probe: int = NO_PROBE
    moments: Sequence[str] | None = None
    traced: bool = False

    @property
    def reads_beliefs(self) -> bool:
        return self.traced or self.probe != NO_PROBE


class Rules(NamedTuple):
    """What holds for every component in a replay. See `SimulatedUsers`."""

    seed: int
    update_every: int
    logged: bool
    own_dosage: bool
    on_grid: bool  # see `lay_out`
    recalls: bool  # whether histories are kept
    shared: bool  # whether several components take turns


class Seated(NamedTuple):
    """The arguments of `engine.play`."""

    world: WorldState
    history: HistoryState
    policy: PolicyState
    recorder: RecorderState
    point: Point
    steps: Integers


@dataclass
class Player:
    """One component's policy in its world. It can seat any number of groups, on any threads."""

    world: World
    policy: Component
    rules: Rules
    recording: Recording
    threshold: float = math.nan  # see `PolicyState`

    def __post_init__(self) -> None:
        study, settings = self.world.study, self.policy.settings
        if (list(study.features), study.option_count) != (self.policy.features.names[1:], settings.options):
            raise ValueError("the policy and the world have different features or options")
        self.layout = self.world.layout(self.rules.on_grid, self.rules.logged)
        self.places = Places(study)
        self.learns = settings.learns or (self.recording.reads_beliefs and math.isnan(self.threshold))
        self.pools = settings.pooling != ALONE
        self.interrupted = self.pools or self.rules.shared
        self.wanted = len(settings.terms) if self.recording.traced else settings.needed
        self.moments = self._moments()
        size, options = len(self.moments), settings.options
        self.sums = CHANCES + options + (options + 1) * size * (size + 1) // 2 if size else len(TOTALS)
        self.ring = self.layout.ring(settings.window) if settings.strength else 1
        self.window_starts = self.layout.window_starts(settings.window) if settings.strength else np.zeros(0)
        self.decays = settings.gamma ** np.arange(self.layout.longest_gap + 1.0)
        self.decays[self.decays < 1e-100] = 0.0  # subnormal numbers are a hundred times slower
        self.loads = self._loads()
        self.varied = np.array([self.policy.features.names.index(term) for term in self.world.deviations], np.int64)

    @property
    def rows_held(self) -> int:
        """About how many numbers are held for each user in play."""
        policy = len(self.policy.prior) * (1 + self.pools) + row(self.wanted) + self.ring + COUNTERS
        return self.sums + policy * self.interrupted

    def seat(
        self, users: Integers, sources: Integers, history: HistoryState, trace: Floats, cursors: Integers
    ) -> Seated:
        """Start users, who come in whole batches, each drawn from one of the world's participants."""
        settings, count = self.policy.settings, len(users)
        recorder = RecorderState(
            *self.world.limits, self.recording.probe, self.moments, trace, batches(count, self.sums), cursors
        )
        room = max(room_to_decide(settings), len(settings.terms), len(self.moments))
        return Seated(
            self._world(users, sources),
            history,
            self._policy(count if self.interrupted else 1),
            recorder,
            self.places.new_point(len(settings.terms), room),
            self.layout.steps[sources].max(axis=1),
        )

    def _world(self, users: Integers, sources: Integers) -> WorldState:
        world, options, count = self.world, self.policy.settings.options, len(users)
        sds = np.array(list(world.deviations.values()) * options, dtype=float)
        streams = (self.varied + _MAX_FEATURES * np.arange(options)[:, None]).ravel()
        keys, deviations, spans = np.empty_like(users), batches(count, len(sds)), batches(count, 2)
        draw_users(self.rules.seed ^ self.policy.index, users, sds, streams, keys, deviations)
        spans[:, 0], spans[:, 1] = self.layout.first[sources], self.layout.steps[sources]
        burden, habituation, decay, onset = map(float, world.fatigue)
        return WorldState(
            self.layout.cells,
            self.loads,
            self.varied,
            np.require(world.noise, float, ["C", "W"]),
            _KINDS[world.kind],
            float(world.study.outcome.range[1]),
            self.policy.settings.floor,
            burden,
            habituation,
            decay,
            onset,
            keys,
            spans,
            (sources == sources[:, :1]).all(axis=1),
            deviations,
            batches(count, 1),
        )

    def _policy(self, blocks: int) -> PolicyState:
        settings, slots = self.policy.settings, self.world.study.slots_per_day
        return PolicyState(
            settings,
            self.learns,
            slots,
            self.rules.update_every * slots,
            self.wanted,
            self.decays,
            self.window_starts,
            self.threshold,
            self.rules.logged,
            self.rules.own_dosage,
            batches(blocks, (len(settings.prior) + 1) * self.learns),
            batches(blocks, row(self.wanted)),
            batches(blocks, self.ring),
            batches(blocks, COUNTERS),
        )

    def _moments(self) -> Integers:
        if self.recording.moments is None:
            return np.zeros(0, np.int64)
        known = {name: self.places.sources[name] for name in ("day", "slot")} | self.places.features
        if unknown := [name for name in self.recording.moments if name not in known]:
            raise StepcueError(f"a simulated trial has no {unknown[0]}; expected one of {', '.join(known)}")
        return np.array([*(known[name] for name in self.recording.moments), REWARD])

    def _loads(self) -> Integers:
        """The columns that this policy and recorder read, each with its place. Reading is much of a step's cost."""
        settings, places = self.policy.settings, self.places
        read = {*self.moments, *(places.features[term] for term in self.world.deviations)}
        if self.learns or self.rules.recalls:
            read.update(places.features.values())
        if settings.warm_up_days or settings.rule == BUDGET or self.rules.recalls:
            read.update(places.sources.values())
        first = places.features["intercept"]
        read.discard(first)  # it is 1 from the start
        return np.array([pair for pair in enumerate(self.layout.places) if pair[1] < first or pair[1] in read])


class Histories:
    """The histories that the components in play keep between them."""

    def __init__(self, players: Sequence[Player]) -> None:
        first, study = players[0], players[0].world.study
        recipes = np.stack([player.policy.history_recipes for player in players])
        kept = np.full(len(study.history), first.rules.recalls)
        if first.world.stored_history:
            kept &= recipes[0, :, OF] == ACTION
        self._recipes = np.ascontiguousarray(recipes[:, kept])
        longest = max(int(player.layout.steps.max()) for player in players) + 1
        self._recipes[:, :, WINDOW] = self._recipes[:, :, WINDOW].clip(max=longest)
        self._shape = (*self._recipes.shape[:2], rows_for(int(self._recipes[:, :, WINDOW].max(initial=0))))
        self.rows_held = math.prod(self._shape)

        names, sources = [name for name, wanted in zip(study.history, kept, strict=True) if wanted], list(study.sources)
        self._states = [
            HistoryState(
                self._recipes,
                np.array([player.world.study.slots_per_day for player in players]),
                own,
                player.policy.index,
                np.array([sources.index(name) for name in names], np.int64),
                np.array([sources.index(name) for name in player.policy.memory.inputs], np.int64),
                player.policy.features.recipes_from(names),
                player.world.stored_history,
                transform_code(player.world.study.outcome.transform),
                float(player.world.study.outcome.range[0]),
                float(player.world.study.outcome.range[1]),
                np.zeros(0),
            )
            for own, player in enumerate(players)
        ]

    def start(self, count: int) -> list[HistoryState]:
        """Each component's view of empty histories for so many batches."""
        kept = batches(count, self.rows_held).reshape(count, *self._shape, WIDTH)
        return [state._replace(kept=kept) for state in self._states]


def play(seated: Sequence[Seated], members: Integers) -> None:
    """Play components to the end. Where one pools, the batches hold cohorts with so many members."""
    observed = np.zeros((len(seated), len(members)))
    for index, first, stop in _turns(seated):
        policy = seated[index].policy
        if policy.settings.pooling != ALONE and first % policy.period == 0:
            pool(policy, members, observed[index])
        engine.play(*seated[index], first, stop)


def _turns(seated: Sequence[Seated]) -> Iterator[tuple[int, int, int]]:
    """Each component's place and the steps that it plays next. A lone component stops only to pool."""
    lengths = [int(one.steps.max()) for one in seated]
    if len(seated) == 1:
        policy = seated[0].policy
        stride = max(lengths[0], 1) if policy.settings.pooling == ALONE else policy.period
        yield from ((0, first, first + stride) for first in range(0, lengths[0], stride))
        return
    slots = [one.policy.slots for one in seated]
    a_day = sorted(
        (Fraction(2 * slot + 1, count), index, slot) for index, count in enumerate(slots) for slot in range(count)
    )
    for day in range(-(-lengths[0] // slots[0])):
        for _, index, slot in a_day:
            yield index, day * slots[index] + slot, day * slots[index] + slot + 1
