"""`tune`: a study file tuned on a past trial, and how such tuning does on participants it has not seen."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import pandas as pd

from offline.replay.pilot import checked_pilot
from offline.replay.runs import Run
from offline.replay.scenario import Scenario
from offline.replay.truth import Shape
from offline.replay.variants import Variant, fixed_baseline, with_pooling_switched
from offline.results import recorded
from offline.tuning.experiment import Plan, experiment, make_folds, require_learning
from offline.tuning.parameters import with_prior
from offline.tuning.recommendation import Tuning
from offline.tuning.training import PriorMean
from policy import Study


@recorded
def tune(
    trial: pd.DataFrame,
    study: Study | None = None,
    *,
    component: str | None = None,
    participants: Iterable[str] | None = None,
    tune_dosage: bool = False,
    adopt_tuned: bool = False,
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
) -> Tuning:
    """Tune a study on every participant, and estimate by cross-validation how well that does.

    The result's `study` keeps the given settings unless a change is a clear gain on held-out participants. An
    interrupted call resumes when it is repeated. Parameters that are not explained here are those of `simulate`.

    Parameters
    ----------
    participants
        Use only these.
    tune_dosage
        Also tune the dosage window, target and strength. Without `burden` or `habituation`, regret tends to switch
        that protection off.
    adopt_tuned
        Give the tuned study even where its gain is not clear.
    folds
        How many folds to deal at random, or each fold's held-out ids.
    cycles, values
        How often to sweep the parameters in turn, and how many values of each to try.
    sd_cutoff
        Algorithm 3: consider only values whose SD of MUER is within this multiple of the least. The thesis uses 1.1.
    prior
        The prior mean while tuning: ``split`` fits it on half the training participants and replays the other half,
        each in turn; ``zero`` is the thesis's choice.
    scheduler
        The address of a Dask scheduler, over whose workers each sweep is spread.

    Examples
    --------
    >>> from offline import sample_trial
    >>> result = tune(sample_trial(participants=12), users=64, cycles=1, values=4)
    >>> list(result.final.parameters), result.study.policy.dosage.target
    (['noise_multiplier', 'gamma', 'prior_variance'], 14)
    """
    scenario = Scenario(
        users, update_every, truth, cohort, heterogeneity, seed, burden, habituation, decay, days, effects
    )
    plan = Plan(scenario, cycles, values, sd_cutoff, prior)
    trial, study = checked_pilot(trial, study, component, participants)
    require_learning(study)
    parts = make_folds(trial, folds, seed)
    deployed = Variant.deployed(study)
    variant = Variant(deployed.parts | {"fc"}) if tune_dosage else deployed

    runs: dict[str, list[Run]] = defaultdict(list)
    found = []
    with experiment(trial, study, plan, scheduler, len(parts) + 1, "tune", tune_dosage) as lab:
        for fold in parts:
            tuned = lab.tune(fold.training, study, variant, tune_dosage)
            found.append((fold.ids, tuned.parameters))
            refitted = with_prior(study, tuned.training.fit)
            policies = {"tuned": variant.policy(tuned.study), "refitted": deployed.policy(refitted)}
            if cohort:
                other = with_pooling_switched(refitted)
                policies["refitted_pooled" if other.policy.pooling else "refitted_unpooled"] = deployed.policy(other)
            policies |= {"untuned": deployed.policy(study), "fixed": fixed_baseline(study).policy(study)}
            held_out = lab.held_out(fold, study)
            for name, policy in policies.items():
                runs[name].append(Run.of(held_out, policy))
        return Tuning(study, plan, lab.tune(trial, study, variant, tune_dosage), found, dict(runs), adopt_tuned)
