"""A participant's week as a few counts for each date, which is all that the weekly checks need."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from policy import Study
from service.trial.trial import StudyVersion

DAYS = 7
MAX_NAMED_SLOTS = 24  # an app with more slots than this is not expected to ask at each
EVERY_SLOT = np.iinfo(np.uint32).max
FEW_VALUES = 5  # a range no wider than this is taken for a short scale
NO_STUDY_DAY, FIRST_WEEK, LATER = range(3)
VARIED = np.inf

Weeks = NDArray[np.void]  # records of `Layout.dtype`, of shape (DAYS, participants), with the oldest date first


class Points(NamedTuple):
    """Decision points, in any order. Each field has a row for each."""

    owner: ArrayLike  # the participant's index in the batch
    date: ArrayLike  # as an ordinal
    component: ArrayLike  # the index in `study.names`
    slot: ArrayLike
    study_version: ArrayLike
    available: ArrayLike
    capped: ArrayLike
    fallback: ArrayLike
    sent: ArrayLike
    probability: ArrayLike
    outcome: ArrayLike  # NaN if there is none
    inputs: ArrayLike  # shape (points, inputs): a level as its index, and NaN where missing


class Measure(NamedTuple):
    """A component's outcome, or an input."""

    name: str  # as staff are told it
    is_coarse: bool  # it has so few values that it often repeats by chance


class Layout:
    """What is counted for a study. Its measures are each component's outcome, and then the inputs."""

    def __init__(self, study: Study) -> None:
        self.study, self.components = study, [study.focus(name) for name in study.names]
        self.measures = [
            Measure(f"the {self.prefix(index)}outcome", part.outcome.kind != "continuous" or _is_short(part.outcome))
            for index, part in enumerate(self.components)
        ] + [Measure(name, _is_short(spec)) for name, spec in study.inputs.items()]
        self.outcomes, self.inputs = slice(len(self.components)), slice(len(self.components), None)
        self.expects = np.array(  # whether each component wants each input
            [[name in wanted_inputs(part) for name in study.inputs] for part in self.components], bool
        )
        count = np.min_scalar_type(sum(part.slots_per_day for part in self.components))
        components, measures = (len(self.components),), (len(self.measures),)
        self.dtype = np.dtype(
            [
                ("stage", np.uint8),  # NO_STUDY_DAY, FIRST_WEEK or LATER
                *((name, count, components) for name in ("asked", "available", "capped", "fallbacks")),
                *((name, count, components) for name in ("sent", "unshown", "off_limits")),
                ("probabilities", np.float32, components),  # their sum
                ("slots", np.uint32, components),  # a bit for each that was asked; all, before the component was added
                ("wanted", count, measures),  # points that should have had a value
                ("missing", count, measures),  # those of them that had none
                ("values", count, measures),  # how many came, at unavailable points too
                ("value", np.float32, measures),  # the one that they all were, or VARIED
            ]
        )

    def prefix(self, component: int) -> str:
        """What goes before a noun to say which component it belongs to. With only one, that is nothing."""
        return f"{self.study.names[component]} " if len(self.components) > 1 else ""

    def unpack(self, stored: Iterable[bytes | None]) -> Weeks:
        """A week that is absent, or was counted for a study of another shape, comes back empty."""
        empty = bytes(DAYS * self.dtype.itemsize)
        joined = b"".join(week if week and len(week) == len(empty) else empty for week in stored)
        return np.frombuffer(joined, self.dtype).reshape(-1, DAYS).T

    def pack(self, weeks: Weeks) -> list[bytes]:
        packed: list[bytes] = np.frombuffer(as_bytes(weeks).T.tobytes(), f"V{DAYS * self.dtype.itemsize}").tolist()
        return packed

    def count(self, points: Points, last_dates: NDArray[np.int64], versions: Sequence[StudyVersion]) -> Weeks:
        """The weeks that end at `last_dates`. Each point is judged by the one of the `versions` that decided it."""
        people, components = len(last_dates), len(self.components)
        owner = np.asarray(points.owner, np.int64)
        place = np.asarray(points.date, np.int64) - last_dates[owner] + DAYS - 1
        recent = np.flatnonzero(place >= 0)
        inputs = np.asarray(points.inputs, float).reshape(len(owner), len(self.study.inputs))[recent]
        component, slot, version = (np.asarray(column, np.int64)[recent] for column in points[2:5])
        available, capped, fallback, sent = (np.asarray(column, bool)[recent] for column in points[5:9])
        probability, outcome = (np.asarray(column, float)[recent] for column in points[9:11])
        cell = (place * people + owner)[recent]
        weeks = np.zeros(DAYS * people, self.dtype)

        wanted, allowed = np.zeros(inputs.shape, bool), np.zeros(len(cell), bool)
        for decider in versions:
            study = decider.study
            for index, name in enumerate(study.names):
                here = (version == decider.number) & (component == index)
                wanted |= here[:, None] & np.isin(list(self.study.inputs), wanted_inputs(study.focus(name)))
                for arm in study.arms or [None]:
                    least, greatest = decider.component(index, arm).limits
                    allowed |= here & (probability >= least - 1e-9) & (probability <= greatest + 1e-9)
        sums = {
            "asked": None,
            "available": available,
            "capped": capped,
            "fallbacks": fallback,
            "sent": sent,
            "off_limits": available & ~allowed,
            "probabilities": probability,
            "slots": np.where(slot <= MAX_NAMED_SLOTS, 1 << (slot - 1).clip(max=MAX_NAMED_SLOTS), 0),
        }
        own_cell = cell * components + component
        for name, weights in sums.items():
            weeks[name] = np.bincount(own_cell, weights, len(weeks) * components).reshape(-1, components)

        for decider in versions:
            if (existing := len(decider.study.names)) < components:
                weeks["slots"][cell[version == decider.number], existing:] = EVERY_SLOT

        wanted &= (available | capped)[:, None]
        outcomes = [
            (np.where(component == n, outcome, np.nan), available & (component == n)) for n in range(components)
        ]
        for index, (values, is_wanted) in enumerate([*outcomes, *zip(inputs.T, wanted.T, strict=True)]):
            known = ~np.isnan(values)
            where, value = cell[known], np.zeros(len(weeks))
            value[where] = values[known]
            value[where[value[where] != values[known]]] = VARIED
            weeks["value"][:, index] = value
            for name, cells in (("wanted", cell[is_wanted]), ("missing", cell[is_wanted & ~known]), ("values", where)):
                weeks[name][:, index] = np.bincount(cells, minlength=len(weeks))
        return weeks.reshape(DAYS, people)


def as_bytes(weeks: Weeks) -> NDArray[np.void]:
    """NumPy copies whole records many times faster when it does not know their fields."""
    return weeks.view(f"V{weeks.dtype.itemsize}")


def move_on(old: Weeks, new: Weeks, days: NDArray[np.int64], kept: NDArray[np.bool_]) -> Weeks:
    """`new`, but with the `kept` dates taken from `old`, which ends some `days` earlier for each participant."""
    place = np.arange(DAYS)[:, None] + days
    earlier = np.take_along_axis(as_bytes(old), place.clip(0, DAYS - 1), axis=0)
    return np.where(kept & (place >= 0) & (place < DAYS), earlier, as_bytes(new)).view(new.dtype)


def wanted_inputs(study: Study) -> list[str]:
    """The inputs that a phone should send with a component's requests: with several, those that it decides by."""
    if len(study.names) == 1:
        return list(study.inputs)

    def sources(term: str) -> Iterator[str | None]:
        if feature := study.features.get(term):
            yield feature.input
            for factor in feature.product or ():
                yield from sources(factor)

    terms = [*study.prior.baseline, *study.prior.effect, *study.policy.cost]
    used = {study.policy.allocation.remaining, *(source for term in terms for source in sources(term))}
    return [name for name in study.inputs if name in used]


def _is_short(spec: Any) -> bool:
    return spec.range is None or bool(spec.range[1] - spec.range[0] <= FEW_VALUES)
