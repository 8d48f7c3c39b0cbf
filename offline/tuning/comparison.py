"""`compare`: the thesis's experiment, in which every variant is tuned and tested on every fold."""

from collections.abc import Iterable, Sequence

import pandas as pd

from offline.replay.pilot import checked_pilot
from offline.replay.runs import Run, summarize
from offline.replay.scenario import Scenario
from offline.replay.truth import Shape
from offline.replay.variants import Variant, fixed_baseline, with_pooling_switched
from offline.results import recorded
from offline.reward.model import SMALL_TERMS, prior_parts
from offline.tuning.experiment import Plan, experiment, make_folds, require_learning
from offline.tuning.ranking import Comparison, Entry
from offline.tuning.training import PriorMean
from policy import Study

# Table B.1's, with the whole algorithm first.
VARIANTS = ("ac fc pc", "none", "small", "pc", "fc", "fc pc", "fc pc small", "ac", "ac pc", "ac fc", "ac fc pc small")


@recorded
def compare(
    trial: pd.DataFrame,
    study: Study | None = None,
    *,
    component: str | None = None,
    participants: Iterable[str] | None = None,
    folds: int | Sequence[Iterable[str]] = 3,
    cycles: int = 4,
    values: int = 160,
    sd_cutoff: float | None = None,
    prior: PriorMean = "split",
    scheduler: str | None = None,
    users: int = 2500,
    update_every: int = 1,
    truth: Shape = "linear",
    cohort: int | None = None,
    heterogeneity: float = 0.0,
    effects: Sequence[float] | None = None,
    burden: float = 0.0,
    habituation: float = 0.0,
    decay: float = 0.95,
    days: int | None = None,
    seed: int = 0,
) -> Comparison:
    """Tune and test the eleven variants of the thesis's Table B.1, and fixed randomization, on every fold.

    The parameters are those of `tune`. With `cohort`, the study's own variant runs both with and without pooling.

    Examples
    --------
    >>> from offline import sample_trial
    >>> len(compare(sample_trial(participants=8), folds=2, users=32, cycles=1, values=2).averages)
    12
    """
    scenario = Scenario(
        users, update_every, truth, cohort, heterogeneity, seed, burden, habituation, decay, days, effects
    )
    plan = Plan(scenario, cycles, values, sd_cutoff, prior)
    trial, study = checked_pilot(trial, study, component, participants)
    require_learning(study)
    parts = make_folds(trial, folds, seed)
    has_small = all(set(SMALL_TERMS[part]) <= set(terms) for part, terms in prior_parts(study).items())
    possible = {"ac": True, "pc": True, "fc": study.policy.allocation.rule != "budget", "small": has_small}
    contenders = [(variant, study) for variant in map(Variant.parse, VARIANTS) if all(map(possible.get, variant.parts))]
    if cohort:
        contenders.append((Variant.deployed(study), with_pooling_switched(study)))

    fixed = fixed_baseline(study)
    entries: dict[str, list[Entry]] = {variant.name(own): [] for variant, own in [*contenders, (fixed, study)]}
    with experiment(trial, study, plan, scheduler, len(parts) * len(contenders), "compare") as lab:
        for fold in parts:
            held_out = lab.held_out(fold, study)
            for variant, own in contenders:
                tuned = lab.tune(fold.training, own, variant, tune_dosage="fc" in variant.parts)
                train, test = tuned.training.runs(tuned.best), Run.of(held_out, variant.policy(tuned.study))
                entry = Entry(variant, tuned.parameters, tuned.sweeps, summarize(train), summarize([test]), test)
                entries[variant.name(own)].append(entry)
            train = [Run.of(world, fixed.policy(study)) for world, _ in tuned.training.worlds]
            test = Run.of(held_out, fixed.policy(study))
            entries[str(fixed)].append(Entry(fixed, {}, [], summarize(train), summarize([test]), test))
    return Comparison(study, plan, [fold.ids for fold in parts], entries)
