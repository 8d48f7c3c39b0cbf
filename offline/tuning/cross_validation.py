"""`tune`: a study file tuned on a past trial, and how such tuning does on participants it has not seen."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from offline.replay.runs import Run, as_row, average, summarize
from offline.replay.scenario import Scenario
from offline.replay.truth import Shape
from offline.replay.variants import Variant, fixed_baseline, with_pooling_switched
from offline.results.result import Result
from offline.tables.trial import as_trial, select_participants
from offline.tuning.experiment import Plan, Tuned, experiment, make_folds
from offline.tuning.parameters import with_prior
from offline.tuning.training import PriorMean
from policy import Study, load_study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(repr=False)
class Tuning(Result):
    title = "Tuning"
    final: Tuned  # on every participant
    folds: list[tuple[list[str], dict[str, float]]]  # who was held out, and the parameters found without them
    runs: dict[str, list[Run]]  # each policy on each fold's held-out participants

    @property
    def study(self) -> Study:
        """The tuned study, ready for `policy.write_study`."""
        return self.final.study

    @cached_property
    def held_out(self) -> dict[str, dict[str, Any]]:
        return {name: average([summarize([run]) for run in runs]) for name, runs in self.runs.items()}

    @property
    def conclusion(self) -> str:
        muer = {name: summary["muer"]["mean"] for name, summary in self.held_out.items()}
        verdict = "lowered" if muer["tuned"] < muer["refitted"] else "did not lower"
        return (
            f"On held-out participants tuning {verdict} mean expected regret: {muer['tuned']:.3g}, against "
            f"{muer['refitted']:.3g} for the study's own settings with the same prior mean, {muer['untuned']:.3g} for "
            f"the study as written and {muer['fixed']:.3g} for fixed randomization."
        )

    def to_dict(self) -> dict[str, Any]:
        folds = [
            {"held_out": ids, "parameters": parameters, **summarize([run])}
            for (ids, parameters), run in zip(self.folds, self.runs["tuned"], strict=True)
        ]
        return {"parameters": self.final.parameters, "held_out": self.held_out, "folds": folds}

    def tables(self) -> dict[str, pd.DataFrame]:
        found = [{"tuned on": f"all but fold {index}"} | fold[1] for index, fold in enumerate(self.folds)]
        return {
            f"Held-out results, averaged over {len(self.folds)} folds": pd.DataFrame(
                {"policy": name} | as_row(summary) for name, summary in self.held_out.items()
            ),
            "Parameters": pd.DataFrame([*found, {"tuned on": "everyone"} | self.final.parameters]),
        }

    def notes(self) -> list[str]:
        kept = "clip limits" if self.final.training.tune_dosage else "clip limits and dosage feedback"
        return [
            "The policy “refitted” is the study with only its prior mean fitted on the training participants. It is "
            "the fair comparison: a study file that was fitted on this trial has seen the held-out answers. "
            f"Fixed randomization sends with probability {self.runs['fixed'][0].policy.settings.low:g}.",
            f"The tuned study keeps your {kept}.",
        ]

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from offline.replay.quality_plots import quality_figures
        from offline.replay.regret_plots import regret_figures
        from offline.tuning.plots import sweep_figures

        yield from regret_figures(self.runs)
        yield from sweep_figures(self.final.sweeps, "on all participants")
        yield from quality_figures(self.runs["tuned"])


def tune(
    trial: pd.DataFrame,
    study: Study | None = None,
    *,
    participants: Iterable[str] | None = None,
    tune_dosage: bool = False,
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
    seed: int = 0,
) -> Tuning:
    """Tune a study on every participant, and estimate by cross-validation how well that does.

    An interrupted call resumes when it is repeated. The last six parameters are those of `simulate`.

    Parameters
    ----------
    participants
        Use only these.
    tune_dosage
        Also tune the dosage window, target and strength. Regret alone tends to switch that protection off.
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
    study = study or load_study()
    plan = Plan(Scenario(users, update_every, truth, cohort, heterogeneity, seed), cycles, values, sd_cutoff, prior)
    trial = select_participants(as_trial(trial, study), participants)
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
            runs["tuned"].append(lab.test(fold, study, variant, tuned.study))
            runs["refitted"].append(lab.test(fold, study, deployed, refitted))
            if cohort:
                other = with_pooling_switched(refitted)
                name = "refitted_pooled" if other.policy.pooling else "refitted_unpooled"
                runs[name].append(lab.test(fold, other, deployed, other))
            runs["untuned"].append(lab.test(fold, study, deployed, study))
            runs["fixed"].append(lab.test(fold, study, fixed_baseline(study), study))
        return Tuning(lab.tune(trial, study, variant, tune_dosage), found, dict(runs))
