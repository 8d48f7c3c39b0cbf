"""What `tune` and `compare` share: folds of participants, and a variant tuned on some and tested on the rest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from offline.replay.scenario import Scenario
from offline.replay.users import SimulatedUsers
from offline.replay.variants import Variant
from offline.replay.wording import THESIS, world_in_words
from offline.tables.trial import select_participants
from offline.tuning.parameters import Parameters, search_space
from offline.tuning.search import Sweep, search
from offline.tuning.training import PriorMean, Training, fingerprint, split
from offline.tuning.workers import Scorer, workers
from policy import Study
from stepcue.errors import StepcueError
from stepcue.progress import progress

MIN_TRAINING = 2
FOLD_GLOSS = {"Fold": "A part of the participants that is held out together."}
INTERVALS = "Differences in regret have t intervals over the folds, or clustered by participant where those are wider."


class Fold(NamedTuple):
    training: pd.DataFrame
    held_out: pd.DataFrame

    @property
    def ids(self) -> list[str]:
        return list(self.held_out["participant"].unique())


class Tuned(NamedTuple):
    """A search's outcome. `study` has its prior centred on the fit to all the training participants."""

    study: Study
    parameters: dict[str, float]  # the free ones
    sweeps: list[Sweep]
    training: Training
    best: Parameters


def require_learning(study: Study) -> None:
    if not study.learns:
        learning = [name for name, keys in study.components.items() if keys.learns]
        advice = f"choose {' or '.join(learning)} with --component" if learning else "`simulate` shows how it would do"
        raise StepcueError(f"the {study.policy.allocation.rule} rule learns nothing to tune; {advice}")


def make_folds(trial: pd.DataFrame, folds: int | Sequence[Iterable[str]], seed: int) -> list[Fold]:
    count = trial["participant"].nunique()
    if isinstance(folds, int) and not 2 <= folds <= count:
        raise StepcueError(f"folds is {folds}; expected at least 2 and at most the {count} participants")
    made = []
    for ids in split(trial, folds, seed) if isinstance(folds, int) else folds:
        held_out = select_participants(trial, ids)
        made.append(Fold(trial[~trial["participant"].isin(held_out["participant"].unique())], held_out))
        if (left := made[-1].training["participant"].nunique()) < MIN_TRAINING:
            raise StepcueError(
                f"a fold leaves {left} of the {count} participants to tune on; expected {MIN_TRAINING} or more"
            )
    if not made:
        raise StepcueError("the list of folds is empty")
    return made


@dataclass(frozen=True)
class Plan:
    """How to search. `tune` explains each field."""

    scenario: Scenario
    cycles: int
    values: int
    sd_cutoff: float | None
    prior: PriorMean

    def __post_init__(self) -> None:
        for name, low, high in [("cycles", 1, 100), ("values", 2, 10_000), ("sd_cutoff", 1, 1000)]:
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise StepcueError(f"{name} is {value}; expected {low} to {high:,}")

    def in_words(self, study: Study) -> str:
        """For a paragraph of methods."""
        fair = f", among values whose SD was within {self.sd_cutoff:g} times the least" if self.sd_cutoff else ""
        mean = "fitted on the half of the participants not being replayed" if self.prior == "split" else "0"
        return (
            f"{world_in_words(self.scenario, study)} Each parameter in turn was swept over up to {self.values} values, "
            f"for {self.cycles} cycle{'s' * (self.cycles > 1)}, to minimize the mean expected regret of "
            f"{self.scenario.users:,} users{fair} (Algorithm {3 if fair else 2} of {THESIS}). In the search, prior "
            f"means were {mean}."
        )


@dataclass(frozen=True)
class Experiment:
    plan: Plan
    score: Scorer
    advance: Callable[[float], None]

    def tune(self, trial: pd.DataFrame, study: Study, variant: Variant, tune_dosage: bool) -> Tuned:
        plan = self.plan
        training = Training.of(trial, study, variant, tune_dosage, plan.prior, plan.scenario)
        start, grids = search_space(study, training.fit.noise_variance, plan.values, tune_dosage)
        best, sweeps = search(partial(self.score, training), start, grids, plan.cycles, plan.sd_cutoff, self.advance)
        free = {name: getattr(best, name) for name in grids}
        return Tuned(training.study_for(best, training.fit), free, sweeps, training, best)

    def held_out(self, fold: Fold, study: Study) -> SimulatedUsers:
        """Those on whom every policy of a fold is tested. The truth has the terms of `study`, and is fitted on them."""
        return self.plan.scenario.draw(fold.held_out, study)


@contextmanager
def experiment(
    trial: pd.DataFrame, study: Study, plan: Plan, scheduler: str | None, searches: int, *details: Any
) -> Iterator[Experiment]:
    """Set up workers and a progress bar for a number of searches."""
    if study.policy.pooling and not plan.scenario.cohort:  # the whole trial's size, not a fold's
        plan = replace(plan, scenario=replace(plan.scenario, cohort=trial["participant"].nunique()))
    with (
        progress("Tuning", searches) as advance,
        workers(fingerprint(trial, study, study.component, plan, details), scheduler) as score,
    ):
        yield Experiment(plan, score, advance)
