"""The result of `tune`: which study to run, and how sure that is."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from offline.replay import wording
from offline.replay.differences import Difference, difference
from offline.replay.runs import Run, average, summarize
from offline.results import Result, Section, Table
from offline.results.content import Plots
from offline.results.numbers import number
from offline.tuning.changes import PARAMETERS, changed_values, edges
from offline.tuning.experiment import FOLD_GLOSS, INTERVALS, Plan, Tuned
from offline.tuning.parameters import with_prior
from policy import Study, write_study
lazy from offline.replay.quality_plots import quality_figures
lazy from offline.replay.regret_plots import differences_figure, leading_figures, spread_figures
lazy from offline.tuning.plots import sweep_figures

_WORDS = {
    "tuned": "tuned settings and refitted prior means",
    "refitted": "your settings with refitted prior means",
    "refitted_pooled": "the same with pooling",
    "refitted_unpooled": "the same without pooling",
    "untuned": "your study as written",
    "fixed": "fixed randomization",
}
_PAIRS = (("tuned", "untuned"), ("refitted", "untuned"), ("tuned", "refitted"), ("untuned", "fixed"))


@dataclass(repr=False)
class Tuning(Result):
    title = "Should the study's settings change?"
    given: Study
    plan: Plan
    final: Tuned  # on every participant
    folds: list[tuple[list[str], dict[str, float]]]  # who was held out, and the parameters found without them
    runs: dict[str, list[Run]]  # each policy on each fold's held-out participants
    adopt_tuned: bool = False
    written: Path | None = None

    @cached_property
    def held_out(self) -> dict[str, dict[str, Any]]:
        return {name: average([summarize([run]) for run in runs]) for name, runs in self.runs.items()}

    @cached_property
    def differences(self) -> dict[tuple[str, str], Difference]:
        return {(one, other): difference(self.runs[one], self.runs[other]) for one, other in _PAIRS}

    @property
    def recommended(self) -> str:
        """`untuned`, `refitted` or `tuned`. Each step away from the team's file must be a clear gain."""
        choice = "refitted" if self.differences["refitted", "untuned"].is_gain else "untuned"
        return "tuned" if self.differences["tuned", choice].is_gain else choice

    @property
    def study(self) -> Study:
        """The recommended study or, with `adopt_tuned`, the tuned one. It is ready for `policy.write_study`."""
        if self.adopt_tuned or self.recommended == "tuned":
            return self.final.study
        return with_prior(self.given, self.final.training.fit) if self.recommended == "refitted" else self.given

    def write(self, path: str | Path) -> None:
        """Write `study`, and have the conclusion name the file."""
        write_study(self.study, path)
        self.written = Path(path)

    @property
    def conclusion(self) -> str:
        choice, muer = self.recommended, {name: number(one["muer"]["mean"]) for name, one in self.held_out.items()}
        advice = {
            "untuned": "Keep your study as it is, since tuning brings no clear gain",
            "refitted": "Refit the prior means, and keep your other settings",
            "tuned": "Use the tuned settings",
        }[choice]
        rival = "tuned" if choice == "untuned" else choice
        holds = {"untuned": "your study unchanged", "refitted": "the refitted means", "tuned": "the tuned values"}
        holding = "the tuned values all the same, as asked" if self.adopt_tuned and choice != "tuned" else holds[choice]
        return (
            f"{advice}. On held-out participants, regret a decision point is {muer[rival]} for {_WORDS[rival]}, "
            f"against {muer['untuned']} for {_WORDS['untuned']} ({self.differences[rival, 'untuned']}). "
            + wording.unit_sentence(self.given)
            + (f" The file {self.written.name} has {holding}." if self.written else "")
        )

    def to_dict(self) -> dict[str, Any]:
        folds = [
            {"held_out": ids, "parameters": parameters, **summarize([run])}
            for (ids, parameters), run in zip(self.folds, self.runs["tuned"], strict=True)
        ]
        pairs = [
            {"policy": one, "against": other, **found._asdict()} for (one, other), found in self.differences.items()
        ]
        return {
            "recommended": self.recommended,
            "written": self.written and self.written.name,
            "changes": changed_values(self.given, self.study).to_dict("records"),
            "differences": pairs,
            "parameters": self.final.parameters,
            "edges": edges(self.final.sweeps),
            "held_out": self.held_out,
            "folds": folds,
        }

    def sections(self) -> Iterator[Section]:
        in_words = {_WORDS[name]: summary for name, summary in self.held_out.items()}
        pairs = {(_WORDS[one], _WORDS[other]): found for (one, other), found in self.differences.items()}
        yield Section(
            "On held-out participants",
            "Each fold of participants was kept out of the tuning, and then used to test it. A change is recommended "
            "only where its whole interval is below 0.",
            [wording.policies_table("Averaged over the folds", in_words, self.given), wording.differences_table(pairs)],
            self._leading_plots,
        )
        kept = self.study is self.given
        changes = changed_values(self.given, self.final.study if kept else self.study)
        file = self.written.name if self.written else "the study file"
        yield Section(
            "What tuning would change" if kept else f"What changed in {file}",
            "These values were not adopted. To write them all the same, give --adopt-tuned." * kept,
            [Table("Old and new values", changes, {"key": "Key", "old": "Yours", "new": "Tuned" if kept else "New"})],
            folded=kept,
        )
        yield Section(
            "The search",
            "Values that differ much from fold to fold are not pinned down by this trial.",
            [self._parameters_table()],
            self._sweep_plots,
            folded=True,
        )
        text = f"The quality metrics of Table 5.1 in {wording.THESIS} are for the tuned settings."
        yield Section("The policies in detail", text, plots=self._detailed_plots, folded=True)

    def _parameters_table(self) -> Table:
        last = {sweep.parameter: sweep for sweep in self.final.sweeps}
        frame = pd.DataFrame(
            {"parameter": PARAMETERS[name], "lowest": last[name].values[0], "highest": last[name].values[-1]}
            | {"on everyone": value}
            | {f"without fold {index + 1}": found[name] for index, (_, found) in enumerate(self.folds)}
            for name, value in self.final.parameters.items()
        )
        return Table(
            "The range of each parameter, and the value found", frame, {name: name.capitalize() for name in frame}
        )

    def _leading_plots(self) -> Plots:
        others = {
            _WORDS[name]: difference(runs, self.runs["untuned"])
            for name, runs in self.runs.items()
            if name != "untuned"
        }
        yield differences_figure(others, _WORDS["untuned"], self.given)
        yield from leading_figures({_WORDS[name]: runs for name, runs in self.runs.items()})

    def _sweep_plots(self) -> Plots:
        return sweep_figures(self.final.sweeps, "on all participants")

    def _detailed_plots(self) -> Plots:
        yield from spread_figures({_WORDS[name]: runs for name, runs in self.runs.items()})
        yield from quality_figures(self.runs["tuned"])

    def notes(self) -> list[str]:
        notes = [
            f"The search ended on the {end} value that it tries for the {PARAMETERS[name]}, so the best may lie beyond."
            for name, end in edges(self.final.sweeps).items()
        ]
        kept = "clip limits" if self.final.training.tune_dosage else "clip limits and dosage feedback"
        notes.append(
            f"Tuning leaves your {kept} alone. If your prior was fitted on this trial, your study has seen the "
            "held-out answers, and the fair rival of the tuned settings is “your settings with refitted prior means”."
        )
        return [*notes, *wording.world_notes(self.runs["untuned"][0].users)]

    @property
    def methods(self) -> str:
        return (
            f"The study {self.given.name!r} was tuned by replaying a past trial. {self.plan.in_words(self.given)} "
            f"This was repeated with each of {len(self.folds)} folds of participants held out, and tested on them with "
            f"the truth fitted to them alone. {INTERVALS}"
        )

    def glosses(self) -> dict[str, str]:
        fatigue = wording.FATIGUE_GLOSSES if self.plan.scenario.fatigue.matters else {}
        return wording.GLOSSES | fatigue | FOLD_GLOSS
