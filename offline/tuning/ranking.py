"""The result of `compare`: the variants in order of regret, and whether to change to one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from offline.replay import wording
from offline.replay.differences import Difference, difference
from offline.replay.runs import Run, average
from offline.replay.variants import Variant
from offline.results import Result, Section, Table
from offline.results.content import Plots
from offline.results.numbers import number
from offline.tuning.changes import PARAMETERS, edges
from offline.tuning.experiment import FOLD_GLOSS, INTERVALS, Plan
from offline.tuning.parameters import Parameters
from offline.tuning.search import Sweep
from policy import Study
lazy from offline.replay.quality_plots import quality_figures
lazy from offline.replay.regret_plots import differences_figure, leading_figures, spread_figures
lazy from offline.tuning.plots import sweep_figures

SIDES = ("test", "train")


class Entry(NamedTuple):
    """One variant on one fold."""

    variant: Variant
    parameters: dict[str, float]
    sweeps: list[Sweep]
    train: dict[str, Any]
    test: dict[str, Any]
    run: Run  # the test


@dataclass(repr=False)
class Comparison(Result):
    title = "Which variant of the sampler should the study use?"
    study: Study
    plan: Plan
    held_out: list[list[str]]
    entries: dict[str, list[Entry]]

    @cached_property
    def averages(self) -> dict[str, dict[str, Any]]:
        """Each variant's `test` and `train` figures over the folds, from least held-out regret to most."""
        averages = {
            name: {side: average([getattr(entry, side) for entry in entries]) for side in SIDES}
            for name, entries in self.entries.items()
        }
        return dict(sorted(averages.items(), key=lambda item: item[1]["test"]["muer"]["mean"]))

    @cached_property
    def own(self) -> str:
        """The variant that the study file describes."""
        return Variant.deployed(self.study).name(self.study)

    @cached_property
    def differences(self) -> dict[str, Difference]:
        """Each other variant's held-out regret, less that of the study's own."""
        return {name: difference(self._runs(name), self._runs(self.own)) for name in self.averages if name != self.own}

    @cached_property
    def rivals(self) -> list[str]:
        """Those that could take its place, best first. Where nobody tires, regret cannot judge dosage feedback."""
        own, tires = self.entries[self.own][0].variant, self.plan.scenario.fatigue.matters

        def could_replace(variant: Variant) -> bool:
            keeps_feedback = ("fc" in variant.parts) == ("fc" in own.parts)
            return variant.fixed is not None or ("pc" in variant.parts and (tires or keeps_feedback))

        return [name for name in self.differences if could_replace(self.entries[name][0].variant)]

    @property
    def recommended(self) -> str:
        return next((name for name in self.rivals if self.differences[name].is_gain), self.own)

    @property
    def conclusion(self) -> str:
        keep = self.recommended == self.own
        rival = self.rivals[0] if keep else self.recommended
        regrets = [number(self.averages[name]["test"]["muer"]["mean"]) for name in (rival, self.own)]
        if keep:
            opening = (
                "Keep the study's own variant, since none that could replace it is clearly better. "
                f"The nearest, “{self._words(rival)}”,"
            )
        else:
            opening = f"Change to “{self._words(rival)}”, which"
        return (
            f"{opening} has a regret of {regrets[0]} a decision point on held-out participants, against {regrets[1]} "
            f"for the study's own “{self._words(self.own)}” ({self.differences[rival]}). "
            f"{wording.unit_sentence(self.study)}"
        )

    def to_dict(self) -> dict[str, Any]:
        def folds(name: str) -> list[dict[str, Any]]:
            return [{"parameters": e.parameters, "train": e.train, "test": e.test} for e in self.entries[name]]

        return {
            "recommended": self.recommended,
            "differences": {name: found._asdict() for name, found in self.differences.items()},
            "folds": [{"held_out": ids} for ids in self.held_out],
            "variants": {name: sides | {"folds": folds(name)} for name, sides in self.averages.items()},
        }

    def sections(self) -> Iterator[Section]:
        yield Section(
            "On held-out participants",
            "Each variant was tuned without a fold of participants, and then tested on that fold.",
            self._results({self.own, *self.rivals}, "Variants that could run"),
            self._leading_plots,
        )
        yield Section(
            "Variants that are not recommended on regret alone",
            "One without clipping can have a regret below 0, but cannot be served, since nobody could analyse its "
            "trial. Where nobody tires, regret cannot say whether to have dosage feedback.",
            self._results(self.entries.keys() - {self.own, *self.rivals}, "The other variants"),
            folded=True,
        )
        yield Section(
            "How evenly users fare",
            f"Tables 6.1 and 6.2 of {wording.THESIS}, for this trial.",
            [self._variances("muer", "6.1"), self._variances("muar", "6.2")],
            self._spread_plots,
            folded=True,
        )
        text = f"Table B.1 of {wording.THESIS}, for this trial, and the sweeps of the study's own variant."
        yield Section("The search", text, [self._by_fold()], self._sweep_plots, folded=True)
        text = f"The quality metrics of Table 5.1 in {wording.THESIS}, on held-out participants."
        yield Section("The study's own variant in detail", text, plots=self._quality_plots, folded=True)

    def _results(self, names: set[str], caption: str) -> list[Table]:
        tests = {self._words(name): sides["test"] for name, sides in self.averages.items() if name in names}
        pairs = {(self._words(name), "the study's own"): one for name, one in self.differences.items() if name in names}
        gaps = wording.differences_table(pairs)
        return [
            wording.policies_table(f"{caption}, averaged over the folds", tests, self.study),
            replace(gaps, caption=f"{caption}. {gaps.caption}"),
        ]

    def _words(self, name: str) -> str:
        return self.entries[name][0].variant.in_words + ", pooled" * name.endswith("pooled")

    def _runs(self, name: str) -> list[Run]:
        return [entry.run for entry in self.entries[name]]

    def _variances(self, kind: str, table: str) -> Table:
        rows = [
            ({"variant": name, "batch": side}, sides[side][kind])
            for side in SIDES
            for name, sides in self.averages.items()
        ]
        rows.sort(key=lambda row: (row[0]["batch"], row[1]["sd"]))
        return wording.variances_table(f"Variance of {kind.upper()} (Table {table})", rows)

    def _by_fold(self) -> Table:
        frame = pd.DataFrame(
            {"variant": name, "fold": fold + 1}
            | dict.fromkeys(Parameters._fields, float("nan"))
            | entry.parameters
            | {f"{side}_{key}": getattr(entry, side)["muer"][key] for side in SIDES for key in ("mean", "sd")}
            for name, entries in self.entries.items()
            for fold, entry in enumerate(entries)
        )
        headers = {name: name.replace("_", " ").capitalize().replace("sd", "SD") for name in frame}
        return Table("Tuned parameters and MUER by fold (Table B.1)", frame, headers)

    def _leading_plots(self) -> Plots:
        rivals = {self._words(name): self.differences[name] for name in self.rivals}
        yield differences_figure(rivals, "the study's own variant", self.study)
        shown = dict.fromkeys([self.own, self.rivals[0], self.recommended, list(self.entries)[-1]])
        yield from leading_figures({self._words(name): self._runs(name) for name in shown})

    def _spread_plots(self) -> Plots:
        return spread_figures({name: self._runs(name) for name in self.entries})

    def _sweep_plots(self) -> Plots:
        return sweep_figures(self.entries[self.own][0].sweeps, "without the first fold")

    def _quality_plots(self) -> Plots:
        return quality_figures(self._runs(self.own))

    def notes(self) -> list[str]:
        ends = [edges(entry.sweeps) for entry in self.entries[self.recommended]]
        return [
            *(
                f"In every fold the search ended on the {end} value that it tries for the {PARAMETERS[name]}."
                for name, end in ends[0].items()
                if all(other.get(name) == end for other in ends)
            ),
            *wording.world_notes(self.entries[self.own][0].run.users),
        ]

    @property
    def methods(self) -> str:
        return (
            f"{len(self.entries) - 1} variants of the sampler of the study {self.study.name!r} were each tuned by "
            f"replaying a past trial. {self.plan.in_words(self.study)} Each of {len(self.held_out)} "
            f"folds of participants was held out in turn, to test them beside fixed randomization. {INTERVALS}"
        )

    def glosses(self) -> dict[str, str]:
        codes = "Short for centering, feedback, clipping, and the Small model, which has fewer of the HeartSteps terms."
        fatigue = wording.FATIGUE_GLOSSES if self.plan.scenario.fatigue.matters else {}
        return wording.GLOSSES | wording.VARIANT_GLOSSES | fatigue | FOLD_GLOSS | {"ac, fc, pc, small": codes}
