"""`simulate`: how a study file would have done on a past trial."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from offline.replay.runs import Run, as_row, as_variances, summarize
from offline.replay.scenario import Scenario
from offline.replay.truth import Shape
from offline.replay.variants import Variant, fixed_baseline, with_pooling_switched
from offline.results.result import Result
from offline.tables.trial import as_trial, select_participants
from policy import Study, load_study

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(repr=False)
class Simulation(Result):
    """The policy that was asked for, and after it those it is set beside."""

    title = "Replay"
    runs: dict[str, Run]

    @cached_property
    def summaries(self) -> dict[str, dict[str, Any]]:
        return {name: summarize([run]) for name, run in self.runs.items()}

    @property
    def users(self) -> pd.DataFrame:
        """Each simulated user's regret and suggestions."""
        run = next(iter(self.runs.values()))
        columns = {"decisions": run.users.decisions, "sent": run.totals["sent"].astype(int)}
        return pd.DataFrame(columns | {"muer": run.muer, "muar": run.muar})

    @property
    def conclusion(self) -> str:
        (name, own), *others = self.summaries.items()
        beside = " and ".join(f"{summary['muer']['mean']:.3g} for {other}" for other, summary in others)
        return (
            f"Over {own['users']:,} simulated users, {name} sends {own['suggestions_per_day']:.1f} suggestions a day "
            f"and has a mean expected regret of {own['muer']['mean']:.3g} a decision"
            f"{', against ' + beside if others else ''}."
        )

    def to_dict(self) -> dict[str, Any]:
        (name, own), *others = self.summaries.items()
        return {"variant": name, **own, "beside": dict(others)}

    def tables(self) -> dict[str, pd.DataFrame]:
        own = next(iter(self.summaries.values()))
        return {
            "Regret by policy": pd.DataFrame({"policy": name} | as_row(row) for name, row in self.summaries.items()),
            f"Spread across users, over {own['decisions']:,} decisions": pd.DataFrame(
                {"regret": kind.upper()} | as_variances(own[kind]) for kind in ("muer", "muar")
            ),
        }

    def notes(self) -> list[str]:
        return [
            "MUER and MUAR are a user's mean expected and actual regret, against the best policy within the study's "
            "clip limits. If the study's prior was fitted on these participants, it starts out knowing the answer: "
            "the tune command reports held-out results."
        ]

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from offline.replay.quality_plots import quality_figures
        from offline.replay.regret_plots import regret_figures

        yield from regret_figures({name: [run] for name, run in self.runs.items()})
        yield from quality_figures([next(iter(self.runs.values()))])


def simulate(
    trial: pd.DataFrame,
    study: Study | None = None,
    *,
    participants: Iterable[str] | None = None,
    truth_from: Iterable[str] | None = None,
    variant: str | float | None = None,
    users: int = 2500,
    update_every: int = 1,
    truth: Shape = "linear",
    cohort: int | None = None,
    heterogeneity: float = 0.0,
    seed: int = 0,
) -> Simulation:
    """Run a study file, as it would be deployed, on simulated users drawn from a past trial.

    Parameters
    ----------
    participants
        Whose contexts, availability and residuals the users get. By default everyone's.
    truth_from
        On whom the true reward model is fitted. By default on `participants`.
    variant
        Keep only the named ones of ``ac`` (action centering), ``fc`` (dosage feedback) and ``pc`` (clipping). Also
        takes ``small`` for the Small model, ``none``, or a fixed probability.
    users
        How many users to draw, with replacement; rounded up to whole cohorts.
    update_every
        Days between batch updates.
    truth
        ``nonlinear`` adds squares and products of features to the true effect, which the sampler cannot represent.
    cohort
        How many users learn together under pooling; by default as many as the trial has. When it is given, the result
        shows the study both with and without pooling.
    heterogeneity
        The SD of each user's own deviation in each effect coefficient.

    Examples
    --------
    >>> from offline import sample_trial
    >>> result = simulate(sample_trial(participants=12), users=100).to_dict()
    >>> result["muer"]["mean"] < result["beside"]["fixed 0.6"]["muer"]["mean"]
    True
    """
    study = study or load_study()
    chosen = Variant.deployed(study) if variant is None else Variant.parse(variant)
    scenario = Scenario(users, update_every, truth, cohort, heterogeneity, seed)
    trial = as_trial(trial, study)
    replayed = select_participants(trial, participants)
    fitted_on = replayed if truth_from is None else select_participants(trial, truth_from)

    world = scenario.draw(replayed, study, fitted_on)
    runs = {chosen.name(study): Run.of(world, chosen.policy(study))}
    if chosen.fixed is None:
        if cohort:
            other = with_pooling_switched(study)
            runs[chosen.name(other)] = Run.of(world, chosen.policy(other))
        baseline = fixed_baseline(study)
        runs[str(baseline)] = Run.of(world, baseline.policy(study))
    return Simulation(runs)
