"""Many simulated trials of one size: played by the real sampler, and tested as the real one would be."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtri, stdtr

from offline.inference.evaluation.arms import welch
from offline.inference.least_squares import Floats
from offline.replay.users import SimulatedUsers
from offline.sizing import truth
from offline.sizing.noncentral import f_power
from offline.sizing.testing import Tested, effect_tests
from policy import Component, Study
from stepcue.errors import StepcueError


class Played(NamedTuple):
    """Each has the axes (trials, participants) first."""

    moments: Floats
    chances: Floats  # summed over the points with an outcome
    outcomes: Floats  # how many
    mean_outcome: Floats  # over all of a participant's points, available or not
    gain: Floats  # at an available point, against never sending

    def first(self, count: int) -> Played:
        return Played(*(values[:, :count] for values in self))


def _joined(parts: list[Played]) -> Played:
    return parts[0] if len(parts) == 1 else Played(*(np.concatenate(each, axis=1) for each in zip(*parts, strict=True)))


@dataclass(frozen=True)
class Run:
    """The `tests` of many trials, each of so many `participants`."""

    participants: int
    tests: dict[str, Tested]
    gain: float
    level: float

    def power(self, test: str) -> float:
        return float(np.mean(self.tests[test].p < self.level))

    def se(self, test: str) -> float:
        """The Monte Carlo error of `power`. Two imaginary trials keep it above 0 where all agree."""
        trials = len(self.tests[test].p)
        share = (self.power(test) * trials + 1) / (trials + 2)
        return float(np.sqrt(share * (1 - share) / trials))

    def predicted(self, test: str, participants: int, factor: float = 1.0) -> float:
        """The power with other participants or `factor` times the effect, if the noncentrality grows in step."""
        tested, growth = self.tests[test], participants / self.participants
        freedom = tested.degrees_of_freedom * growth
        return f_power(tested.terms, freedom, self._noncentralities[test] * growth * factor**2, self.level)

    @cached_property
    def _noncentralities(self) -> dict[str, float]:
        """From the mean F statistic, which unlike the power still tells much when nearly all trials agree."""
        found = {}
        for name, (p, terms, freedom) in self.tests.items():
            statistics = fdtri(terms, freedom, 1 - p.clip(1e-15))
            found[name] = max(terms * (float(statistics.mean()) * max(freedom - 2, 0.5) / freedom - 1), 0.0)
        return found


@dataclass
class Trials:
    """Simulates `count` trials of a study among `users`, for any number of participants."""

    users: SimulatedUsers
    study: Study
    moderators: list[str]
    controls: list[str]
    count: int
    level: float
    _alone: dict[str | None, Played] = field(default_factory=dict, init=False)

    @property
    def as_ratio(self) -> bool:
        return self.users.world.kind != "continuous" and not self.moderators and not self.controls

    @cached_property
    def fewest(self) -> int:
        """The least participants with whom every test can be made."""
        terms = 1 + len(self.moderators)
        needed = terms * (1 + self.study.option_count) + len(self.controls) + 1
        return next(
            size
            for size in range(needed, 10**6)
            for sizes in [self._sizes(size)]
            if sum(sizes[arm] for arm in self._sending) >= needed and min(sizes.values()) >= 2
        )

    def run(self, participants: int) -> Run:
        if participants < self.fewest:
            raise StepcueError(f"this analysis needs at least {self.fewest} participants")
        sizes = self._sizes(participants)
        # The arms that follow the study's own policy learn together.
        own = [arm for arm in sizes if arm is None or self.study.arms[arm].probability is None]
        arms = {arm: self._played(arm, size) for arm, size in sizes.items() if arm not in own}
        if own:
            edges = np.cumsum([sizes[arm] for arm in own])
            parts = (np.split(values, edges[:-1], axis=1) for values in self._played(None, int(edges[-1])))
            arms |= {arm: Played(*values) for arm, values in zip(own, zip(*parts, strict=True), strict=True)}

        sent = _joined([arms[arm] for arm in self._sending])
        chances = sent.chances.sum(axis=1) / sent.outcomes.sum(axis=1).clip(1)[:, None]
        tests = effect_tests(sent.moments, chances.clip(1e-12), self.study.options, self.moderators, self.as_ratio)
        for earlier, later in combinations(sizes, 2):
            difference, se, freedom = welch(arms[later].mean_outcome, arms[earlier].mean_outcome)
            with np.errstate(divide="ignore", invalid="ignore"):
                p = np.nan_to_num(2 * stdtr(freedom, -np.abs(difference / se)), nan=1)
            tests[f"arm {later} against {earlier}"] = Tested(p, 1, float(np.nanmean(np.append(freedom, 1))))
        gain = np.mean(_joined([arms[arm] for arm in own]).gain if own else sent.gain)
        return Run(participants, tests, float(gain), self.level)

    @cached_property
    def _sending(self) -> list[str | None]:
        arms: list[str | None] = [name for name, arm in self.study.arms.items() if arm.probability != 0]
        if self.study.arms and not arms:
            raise StepcueError("no arm of the study is ever sent anything")
        return arms or [None]

    def _sizes(self, participants: int) -> dict[str | None, int]:
        """As near to the arms' shares as can be, which is what permuted blocks give."""
        if not self.study.arms:
            return {None: participants}
        shares = np.cumsum([0, *(arm.share for arm in self.study.arms.values())])
        return dict(
            zip(self.study.arms, np.diff(np.rint(participants * shares / shares[-1]).astype(int)).tolist(), strict=True)
        )

    def _played(self, arm: str | None, size: int) -> Played:
        """Participants who learn alone are the same in a trial of any size, so a larger one only adds more of them."""
        study = self.study.in_arm(arm)
        if any(study.focus(name).policy.pooling for name in study.names):
            return self._play(arm, size, 0)
        known = [self._alone[arm]] if arm in self._alone else []
        if (have := known[0].gain.shape[1] if known else 0) < size:
            self._alone[arm] = _joined([*known, self._play(arm, size - have, have)])
        return self._alone[arm].first(size)

    def _play(self, arm: str | None, size: int, part: int) -> Played:
        random = np.random.default_rng([self.users.seed, [None, *self.study.arms].index(arm), part])
        seed, sources = (
            int(random.integers(2**63)),
            random.integers(len(self.users.world.participants), size=self.count * size),
        )
        users = replace(self.users, seed=seed, sources=sources, cohort=size)
        totals, moments = users.moments(Component(self.study, arm), ["intercept", *self.moderators, *self.controls])
        # The replay draws no outcome where nothing could be sent, so those points' sum is drawn here as a whole.
        points, usual = (values[sources] for values in self._everyday)
        others = (points - totals["outcomes"]).clip(0)
        rest = random.normal(others * usual, np.sqrt(others * truth.noise_variance(users.world)))
        mean = (totals["outcome"] + rest) / points.clip(1)
        columns = (moments, totals["chances"], totals["outcomes"], mean, totals["gain"] / users.decisions)
        return Played(*(values.reshape(self.count, size, *values.shape[1:]) for values in columns))

    @cached_property
    def _everyday(self) -> tuple[Floats, Floats]:
        """Each of the world's participants' points with an outcome, and their mean at the unavailable ones."""
        world = self.users.world
        owner, means = pd.factorize(world.rows["participant"])[0], pd.Series(truth.means(world))
        idle = means.where(world.rows["available"].to_numpy() == 0).groupby(owner).mean()
        return means.groupby(owner).count().to_numpy(), idle.fillna(means.groupby(owner).mean()).fillna(0).to_numpy()
