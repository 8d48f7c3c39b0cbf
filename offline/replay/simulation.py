"""`simulate`: how a study file would have done on a past trial."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from offline.replay import wording
from offline.replay.differences import Difference, difference
from offline.replay.pilot import checked_pilot
from offline.replay.runs import Run, summarize
from offline.replay.scenario import Scenario
from offline.replay.stress import Stress, stress_test
from offline.replay.truth import Shape
from offline.replay.variants import Variant, fixed_baseline, with_pooling_switched
from offline.results import Result, Section, recorded
from offline.results.content import Plots
from offline.results.labels import scale_label
from offline.results.numbers import number, signed
from offline.tables.trial import select_participants
from policy import Component, Study
lazy from offline.replay import quality_plots, regret_plots

AS_WRITTEN = "the study as written"


@dataclass(repr=False)
class Simulation(Result):
    """The policy that was asked for, and after it those it is set beside."""

    title = "How would this study do?"
    study: Study
    scenario: Scenario
    runs: dict[str, Run]  # by the names that JSON has
    words: dict[str, str]  # what a reader sees for each
    fixed: str | None  # the run with fixed randomization, if the policy learns
    switched: str | None  # the run with pooling switched on or off

    @cached_property
    def summaries(self) -> dict[str, dict[str, Any]]:
        return {name: summarize([run]) for name, run in self.runs.items()}

    @cached_property
    def differences(self) -> dict[str, Difference]:
        """The policy's regret less each other one's."""
        (_, own), *others = self.runs.items()
        return {name: difference([own], [other]) for name, other in others}

    @property
    def users(self) -> pd.DataFrame:
        """Each simulated user's regret and suggestions."""
        run = self.runs[self._own]
        columns = {"decisions": run.users.decisions, "sent": run.totals["sent"].astype(int)}
        return pd.DataFrame(columns | {"muer": run.muer, "muar": run.muar})

    @property
    def _own(self) -> str:
        return next(iter(self.runs))

    @property
    def _one_participant(self) -> bool:
        return len(self.runs[self._own].users.world.participants) == 1

    @property
    def conclusion(self) -> str:
        own, subject = self.summaries[self._own], self.words[self._own]
        sending = f"sends {own['suggestions_per_day']:.2f} times a day"
        if self.fixed is None:
            return (
                f"In this replay {subject} {sending}, which adds {signed(own['gain'])} to {scale_label(self.study)} at "
                f"an average decision point. Its regret, {number(own['muer']['mean'])}, is the most that learning "
                "whom to send to, and when, could add to that."
            )
        found = self.differences[self.fixed]
        if self._one_participant:
            advice = "One participant cannot show which policy to prefer"
        elif found.is_gain:
            advice = "Prefer learning to fixed randomization"
        elif found.is_loss:
            advice = "Think again before deploying this, since fixed randomization does better here"
        else:
            advice = "Learning shows no clear gain over fixed randomization"
        return (
            f"{advice}: {subject} has a regret of {number(own['muer']['mean'])} a decision point, against "
            f"{number(self.summaries[self.fixed]['muer']['mean'])} for {self.words[self.fixed]} ({found}). "
            f"It {sending}.{self._pooling_advice} {wording.unit_sentence(self.study)}"
        )

    @property
    def _pooling_advice(self) -> str:
        if self.switched is None:
            return ""
        found, now, other = (
            self.differences[self.switched],
            *(("on", "off") if self.study.policy.pooling else ("off", "on")),
        )
        regret = number(self.summaries[self.switched]["muer"]["mean"])
        advice = f"Turn pooling {other}" if found.is_loss else f"Keep pooling {now}"
        return f" {advice}: with it {other}, regret is {regret}."

    def to_dict(self) -> dict[str, Any]:
        (name, own), *others = self.summaries.items()
        differences = {other: found._asdict() for other, found in self.differences.items()}
        return {"variant": name, **own, "beside": dict(others), "differences": differences}

    def sections(self) -> Iterator[Section]:
        own = self.summaries[self._own]
        in_words = {self.words[name]: summary for name, summary in self.summaries.items()}
        tables = [wording.policies_table(f"Over {own['users']:,} simulated users", in_words, self.study)]
        pairs = {(self.words[self._own], self.words[name]): found for name, found in self.differences.items()}
        allowed = "for which participants the trial happened to have, and for chance in the replay"
        if self._one_participant:
            allowed = "only for chance in the replay"
        yield Section(
            "Regret by policy",
            f"Intervals allow {allowed}. They take the fitted effects to be the truth." * bool(pairs),
            [*tables, wording.differences_table(pairs)] if pairs else tables,
            lambda: self._plots("leading"),
        )
        spread = [({"regret": kind.upper()}, own[kind]) for kind in ("muer", "muar")]
        yield Section(
            "How evenly users fare",
            tables=[wording.variances_table(f"Spread across users, over {own['decisions']:,} decisions", spread)],
            plots=lambda: self._plots("spread"),
            folded=True,
        )
        yield Section(
            "The policy in detail",
            f"The quality metrics of Table 5.1 in {wording.THESIS}, for {self.words[self._own]}.",
            plots=lambda: self._plots("quality"),
            folded=True,
        )

    def _plots(self, which: str) -> Plots:
        if which == "quality":
            return quality_plots.quality_figures([self.runs[self._own]])
        draw = regret_plots.leading_figures if which == "leading" else regret_plots.spread_figures
        return draw({self.words[name]: [run] for name, run in self.runs.items()})

    def notes(self) -> list[str]:
        notes = list(wording.world_notes(self.runs[self._own].users))
        if self.fixed:
            notes.append(
                "If the study's prior was fitted on these participants, it starts out knowing the answer and looks "
                "better than it is. `tune` reports on held-out participants."
            )
        return notes

    @property
    def methods(self) -> str:
        users = self.runs[self._own].users
        together = f", in cohorts of {users.cohort:,} under pooling" if (users.cohort or 1) > 1 else ""
        return (
            f"The study {self.study.name!r} was replayed on {len(users.sources):,} simulated users{together}, made "
            f"from {len(users.world.participants):,} participants of a past trial. "
            f"{wording.world_in_words(self.scenario, self.study)} Intervals for differences in regret are clustered by "
            "participant, and by cohort under pooling."
        )

    def glosses(self) -> dict[str, str]:
        parts = wording.VARIANT_GLOSSES if self.words[self._own] != AS_WRITTEN and self.fixed else {}
        return wording.GLOSSES | parts | (wording.FATIGUE_GLOSSES if self.scenario.fatigue.matters else {})


@recorded
def simulate(
    trial: pd.DataFrame,
    study: Study | None = None,
    *,
    component: str | None = None,
    participants: Iterable[str] | None = None,
    truth_from: Iterable[str] | None = None,
    variant: str | float | None = None,
    stress: bool = False,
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
) -> Simulation | Stress:
    """Run a study file, as it would be deployed, on simulated users drawn from a past trial.

    Parameters
    ----------
    component
        Whose regret is counted; by default the first's. Components that its histories count are played beside it.
    participants
        Whose contexts, availability and residuals the users get. By default everyone's.
    truth_from
        On whom the true reward model is fitted. By default on `participants`.
    variant
        Keep only the named ones of ``ac`` (action centering), ``fc`` (dosage feedback) and ``pc`` (clipping). Also
        takes ``small`` for the Small model, ``none``, or a fixed probability.
    stress
        Run it through six worlds in which people tire of what is sent, or form a habit.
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
        The SD of each user's own deviation in each effect coefficient. `fit` estimates it.
    effects
        The true average effect in place of the fitted one: one number, or one for each option.
    burden, habituation, decay
        With x the sum of earlier sends, shrinking by `decay` at each decision point, the reward changes by
        `burden` × x and a send's effect by `habituation` × x.
    days
        Repeat each participant's contexts to this many days, and resample the residuals.

    Examples
    --------
    >>> from offline import sample_trial
    >>> result = simulate(sample_trial(participants=12), users=100).to_dict()
    >>> result["muer"]["mean"] < result["beside"]["fixed 0.6"]["muer"]["mean"]
    True
    """
    scenario = Scenario(
        users, update_every, truth, cohort, heterogeneity, seed, burden, habituation, decay, days, effects
    )
    trial, study = checked_pilot(trial, study, component, None)
    deployed = Variant.deployed(study)
    chosen = deployed if variant is None else Variant.parse(variant)
    replayed = select_participants(trial, participants)
    fitted_on = replayed if truth_from is None else select_participants(trial, truth_from)
    subject = AS_WRITTEN if chosen == deployed else chosen.in_words
    if stress:
        return stress_test(scenario, replayed, fitted_on, study, chosen.policy(study), subject)

    policies = {chosen.name(study): (subject, chosen.policy(study))}
    switched = fixed = None
    if chosen.fixed is None and cohort and study.learns:
        other = with_pooling_switched(study)
        switched = chosen.name(other)
        policies[switched] = (f"the same with{'' if other.policy.pooling else 'out'} pooling", chosen.policy(other))
    if chosen.fixed is None and study.policy.allocation.rule != "fixed":
        baseline = fixed_baseline(study)
        policies[str(baseline)] = (baseline.in_words, baseline.policy(study))
        fixed = str(baseline) if study.learns else None
    for name, arm in study.arms.items():
        if arm.probability is not None:
            policies[f"arm {name}"] = (f"the arm {name}", Component(study, name))

    drawn = scenario.draw(replayed, study, fitted_on)
    runs = {name: Run.of(drawn, policy) for name, (_, policy) in policies.items()}
    return Simulation(study, scenario, runs, {name: words for name, (words, _) in policies.items()}, fixed, switched)
