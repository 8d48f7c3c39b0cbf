"""What `counterfactuals` returns."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from offline.counterfactual.cells import CellEstimates
from offline.counterfactual.logged import ACTIONS
from offline.counterfactual.neighbourhood import Neighbourhood, check_focus, thinned_neighbourhood
from offline.counterfactual.tuning import BASELINES, METHODS, in_words
from offline.inference.premises import Premises
from offline.results import Result, Section, Table
from offline.results.content import Plots
from offline.results.labels import a_send, scale_label, sends
from offline.results.numbers import interval, signed
from offline.results.provenance import Call
from policy import Study
lazy from offline.counterfactual.plots import average_plots, heat_map, timeline, trajectories, tuning_plots
lazy from offline.inference.plots import intervals


@dataclass(frozen=True)
class Subject:
    """What was analysed, as far as a report needs to say."""

    study: Study | None = None
    option: str | None = None
    premises: Premises | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Counterfactuals(CellEstimates, Result):
    """Mean outcomes under both actions for every participant and time.

    `cells` is the table and `matrix` any column of it as a participant × time array. `participants` has each one's
    average effect, and `errors` each method's held-out error.
    """

    automatic: bool
    seed: int
    subject: Subject = Subject()
    focus_row: int | None = None
    neighbourhoods: dict[str, Neighbourhood] = field(default_factory=dict)
    call: Call | None = None

    @property
    def title(self) -> str:
        return f"What did each {sends(self.subject.study)} do for each person?"

    @property
    def finding(self) -> Literal["individual", "context", "none"]:
        """Whether effects clearly differ between participants, or only with the context and time, or not at all."""
        gains = self.estimates.gains
        return "none" if not gains.constant.low > 0 else "individual" if gains.shared.low > 0 else "context"

    @property
    def supports_individual_effects(self) -> bool:
        """Whether, on held-out cells, the estimated effects clearly beat any one effect that everybody shares."""
        return self.finding == "individual"

    @property
    def focus_id(self) -> Any:
        """The participant whose timeline the report shows: by default, the one with the most outcomes."""
        row = self.participants["rows"].argmax() if self.focus_row is None else self.focus_row
        return self.logged.participants[row]

    def focus(self, participant: object, trajectories: int = 0) -> Self:
        """The same result, with this participant's timeline in its report.

        With `trajectories`, their neighbourhood under each action is also thinned to that many representatives,
        which the report shows and `neighbourhoods` holds.
        """
        row = check_focus(self.logged, participant, trajectories)
        neighbourhoods = {
            ACTIONS[action]: thinned_neighbourhood(self.logged, action, under.estimate, row, trajectories, self.seed)
            for action, under in enumerate(self.estimates.actions)
            if trajectories
        }
        return replace(self, focus_row=row, neighbourhoods=neighbourhoods)

    @property
    def conclusion(self) -> str:
        constant, shared = (
            f" (gain {signed(gain.estimate)}, {interval(gain.low, gain.high)})" * bool(np.isfinite(gain.estimate))
            for gain in (self.estimates.gains.constant, self.estimates.gains.shared)
        )
        found = {
            "individual": "The data support individual effects: on held-out outcomes, each person's own estimates do "
            f"clearly better than one shared effect, even one that depends on context and time{shared}.",
            "context": "The effect depends on context or time, but the data cannot support individual effects: on "
            f"held-out outcomes the estimates beat one constant effect{constant}, but do not clearly beat one effect "
            f"that everybody shares in the same context and at the same time{shared}.",
            "none": "The data cannot support individual effects: on held-out outcomes, the estimates do not clearly "
            f"beat one effect for everyone at all times{constant}, so their differences may be noise.",
        }
        premises = self.subject.premises
        first = premises.warnings("Every effect below may be off by what went unrecorded.") if premises else []
        return " ".join([*first, found[self.finding]])

    def notes(self) -> list[str]:
        cells = [under.tuned[self.method].cells for under in self.estimates.actions]
        errors = self.errors.set_index("method").pow(2).dot(cells)
        baseline, notes = errors[errors.index.isin(BASELINES)].idxmin(), list(self.subject.notes)
        if self.method != baseline and errors[baseline]:
            change = np.sqrt(errors[self.method] / errors[baseline]) - 1
            notes.append(
                f"The estimates come from {in_words(self.method)}. Their held-out error is {abs(change):.1%} "
                f"{'below' if change < 0 else 'above'} that of the best plain baseline, {in_words(baseline)}."
            )
        if share := self._share_without_neighbours():
            notes.append(f"{share:.1%} of cells have no neighbours under an action, and hold a plain mean for it.")
        if self.logged.context is None:
            notes.append(
                "No context was used, so participants may seem to differ only because their circumstances do. A study "
                "file adds a regression on its features, which often helps most."
            )
        return [
            *notes,
            "The 95% intervals of the cells hold on average over cells, not for each one. Participants' averages are "
            "corrected by their own randomized outcomes, so they differ from the mean of their cells.",
        ]

    def glosses(self) -> dict[str, str]:
        return {
            "Cell": "One participant at one decision point.",
            "Gain": "How much closer the estimated effects come to the truth than a simpler effect does, in mean "
            "squared error. Above 0, the extra detail is real; below 0, it is mostly noise.",
            "Neighbours": "Other participants, or other times, whose outcomes have been alike.",
            "Latent factors": "A few unseen traits of participants and of times, whose products fit the outcomes.",
            "Error": "The root of the mean squared miss in predicting an outcome. Lower is better.",
        }

    @property
    def methods(self) -> str:
        people, times = self.logged.outcome.shape
        chosen = f", which had the lowest held-out error of {len(self.errors)} methods" * self.automatic
        return (
            f"For {people:,} participants at {times:,} times, the mean {scale_label(self.subject.study)} with and "
            f"without {self._sent} was estimated by {in_words(self.method)}{chosen}. Settings were tuned by holding "
            f"out a fifth of the outcomes at a time (seed {self.seed}). The estimated effects were compared, on doubly "
            "robust scores of the held-out outcomes, with one constant effect and with their own projection on the time"
            f"{' and splines in the context' * (self.logged.context is not None)}; intervals were clustered by "
            "participant. Each participant's average effect was corrected by their own outcomes, weighted by inverse "
            "probability."
        )

    def to_dict(self) -> dict[str, Any]:
        numbers = {
            "method": self.method,
            "rows": self.logged.outcome.size,
            "option": self.subject.option,
            "finding": self.finding,
            "supports_individual_effects": self.supports_individual_effects,
            "gain": asdict(self.estimates.gains.constant),
            "gain_over_shared": asdict(self.estimates.gains.shared),
            "share_without_neighbours": self._share_without_neighbours(),
            **{action: self._settings(index) for index, action in enumerate(ACTIONS)},
            "errors": self.errors.to_dict("records"),
            "participants": len(self.participants),
            "participant_effects": self.participants.to_dict("records"),
            "design": self.subject.premises and self.subject.premises.to_dict(),
            "assumptions": self.notes(),
        }
        if self.neighbourhoods:
            numbers |= {"participant": self.focus_id, "representatives": self._representatives().to_dict("records")}
        return numbers

    def sections(self) -> Iterator[Section]:
        scale = scale_label(self.subject.study)
        gains = Table(
            "Gain of the estimated effects over a simpler one, on held-out outcomes",
            self._gains().drop(columns="se").reset_index(names="against"),
            {"against": "Against", "estimate": "Gain"},
        )
        yield Section("Do effects differ from person to person?", tables=[gains], plots=self._gain_plots)
        averages = Table(
            f"Each participant's average effect of {self._sent} on {scale}",
            self.participants,
            {"participant": "Participant", "estimate": "Effect", "rows": "Outcomes"},
        )
        yield Section("Each participant's average effect", tables=[averages], plots=self._average_plots)
        representatives = Table(
            f"Representatives of participant {self.focus_id}'s neighbourhood",
            self._representatives(),
            {"action": "Action", "participant": "Participant", "distance": "Distance", "neighbours": "Neighbours"}
            | {"mean_outcome": f"Mean {scale}"},
        )
        yield Section("Over time", tables=[representatives] * bool(self.neighbourhoods), plots=self._time_plots)
        errors = Table(
            f"Held-out error of each method, in {scale}",
            self.errors.assign(meaning=self.errors["method"].map(in_words), used=self.errors["method"] == self.method),
            {"method": "Method", "control_rmse": "Nothing sent", "treated_rmse": "Sent", "meaning": "What it is"}
            | {"used": "Used"},
        )
        settings = pd.DataFrame([{"action": action, **self._settings(index)} for index, action in enumerate(ACTIONS)])
        headers = {name: name.replace("_", " ").capitalize() for name in settings} | {"noise_sd": "SD of the noise"}
        tables = [errors, Table(f"Settings of {self.method}", settings, headers)]
        yield Section("How the method was chosen", tables=tables, plots=self._tuning_plots, folded=True)
        if self.subject.premises:
            yield self.subject.premises.section()

    @property
    def _sent(self) -> str:
        return f"the option {self.subject.option}" if self.subject.option else a_send(self.subject.study)

    def _gains(self) -> pd.DataFrame:
        against = ["one effect for everyone at all times", "one shared effect that depends on context and time"]
        return pd.DataFrame(asdict(self.estimates.gains).values(), against)

    def _gain_plots(self) -> Plots:
        yield (
            "Effects are individual only if both 95% intervals lie wholly to the right of the line.",
            intervals(self._gains(), "Gain on held-out outcomes", "Against"),
        )

    def _average_plots(self) -> Plots:
        return average_plots(self, self.subject.study, self._sent)

    def _time_plots(self) -> Plots:
        yield heat_map(self, self.subject.study, noise=not self.supports_individual_effects)
        yield timeline(self, self.subject.study, self.focus_id)
        for action, near in self.neighbourhoods.items():
            yield trajectories(self, self.subject.study, near, str(self.focus_id), action)

    def _tuning_plots(self) -> Plots:
        return tuning_plots(self)

    def _settings(self, action: int) -> dict[str, Any]:
        under = self.estimates.actions[action]
        tuned = under.tuned[self.method]
        setting = dict(zip(METHODS[self.method].estimator.parameters, tuned.setting, strict=True))
        return {**setting, "noise_sd": under.noise_sd, "held_out_cells": tuned.cells}

    def _share_without_neighbours(self) -> float:
        return float(self.matrix("no_neighbours").mean())

    def _representatives(self) -> pd.DataFrame:
        return pd.DataFrame(
            [
                (action, one, near.distance[one], near.neighbours.loc[one].mean(), len(near.neighbours))
                for action, near in self.neighbourhoods.items()
                for one in near.representatives
            ],
            columns=["action", "participant", "distance", "mean_outcome", "neighbours"],
        )
