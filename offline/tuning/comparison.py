"""`compare`: the thesis's experiment, in which every variant is tuned and tested on every fold."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from offline.replay.runs import Run, as_row, as_variances, average, summarize
from offline.replay.scenario import Scenario
from offline.replay.truth import Shape
from offline.replay.variants import Variant, fixed_baseline, with_pooling_switched
from offline.results.result import Result
from offline.reward.model import SMALL_TERMS, prior_parts
from offline.tables.trial import as_trial, select_participants
from offline.tuning.experiment import Plan, experiment, make_folds
from offline.tuning.parameters import Parameters
from offline.tuning.search import Sweep
from offline.tuning.training import PriorMean
from policy import Study, load_study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Table B.1's, with the whole algorithm first.
VARIANTS = ("ac fc pc", "none", "small", "pc", "fc", "fc pc", "fc pc small", "ac", "ac pc", "ac fc", "ac fc pc small")
SIDES = ("test", "train")


class Entry(NamedTuple):
    """One variant on one fold."""

    parameters: dict[str, float]
    sweeps: list[Sweep]
    train: dict[str, Any]
    test: dict[str, Any]
    run: Run  # the test


@dataclass(repr=False)
class Comparison(Result):
    title = "Variants of the sampler"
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

    @property
    def conclusion(self) -> str:
        muer = {name: sides["test"]["muer"] for name, sides in self.averages.items()}
        best, fixed = (next(name for name in muer if name.startswith("fixed") == wanted) for wanted in (False, True))
        return (
            f"On held-out participants the variant with the least expected regret is “{best}”, at "
            f"{muer[best]['mean']:.3g} (SD {muer[best]['sd']:.2g} across users), against {muer[fixed]['mean']:.3g} "
            f"(SD {muer[fixed]['sd']:.2g}) for {fixed}."
        )

    def to_dict(self) -> dict[str, Any]:
        def folds(name: str) -> list[dict[str, Any]]:
            return [{"parameters": e.parameters, "train": e.train, "test": e.test} for e in self.entries[name]]

        variants = {name: sides | {"folds": folds(name)} for name, sides in self.averages.items()}
        return {"folds": [{"held_out": ids} for ids in self.held_out], "variants": variants}

    def tables(self) -> dict[str, pd.DataFrame]:
        def variances(kind: str) -> pd.DataFrame:
            rows = [(side, name, sides[side][kind]) for side in SIDES for name, sides in self.averages.items()]
            rows.sort(key=lambda row: (row[0], row[2]["sd"]))
            return pd.DataFrame({"variant": name, "batch": side} | as_variances(regret) for side, name, regret in rows)

        by_fold = pd.DataFrame(
            {"variant": name, "fold": fold}
            | dict.fromkeys(Parameters._fields)
            | {key: f"{value:.4g}" for key, value in entry.parameters.items()}
            | {f"{side} {key}": getattr(entry, side)["muer"][key] for side in SIDES for key in ("mean", "sd")}
            for name, entries in self.entries.items()
            for fold, entry in enumerate(entries)
        )
        return {
            "Held-out results, averaged over the folds": pd.DataFrame(
                {"variant": name} | as_row(sides["test"]) for name, sides in self.averages.items()
            ),
            "Variance of MUER (Table 6.1)": variances("muer"),
            "Variance of MUAR (Table 6.2)": variances("muar"),
            "Tuned parameters and MUER by fold (Table B.1)": by_fold.rename(columns=lambda c: c.replace("_", " ")),
        }

    def notes(self) -> list[str]:
        return [
            "ac is action centering, fc dosage feedback, pc clipping, and small the Small model, which only a study "
            "with the HeartSteps terms has. Regret is counted against the best policy within the study's clip limits, "
            "so a variant without pc can go below zero; it cannot be served, as its trial could not be analysed."
        ]

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from offline.replay.quality_plots import quality_figures
        from offline.replay.regret_plots import regret_figures
        from offline.tuning.plots import sweep_figures

        runs = {name: [entry.run for entry in entries] for name, entries in self.entries.items()}
        whole = next(iter(runs))
        yield from regret_figures(runs)
        yield from sweep_figures(self.entries[whole][0].sweeps, f"for {whole} on fold 0")
        yield from ((f"{caption} ({whole}, held out.)", figure) for caption, figure in quality_figures(runs[whole]))


def compare(
    trial: pd.DataFrame,
    study: Study | None = None,
    *,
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
    seed: int = 0,
) -> Comparison:
    """Tune and test the eleven variants of the thesis's Table B.1, and fixed randomization, on every fold.

    The parameters are those of `tune`. With `cohort`, the whole algorithm runs both with and without pooling.

    Examples
    --------
    >>> from offline import sample_trial
    >>> len(compare(sample_trial(participants=8), folds=2, users=32, cycles=1, values=2).averages)
    12
    """
    study = study or load_study()
    plan = Plan(Scenario(users, update_every, truth, cohort, heterogeneity, seed), cycles, values, sd_cutoff, prior)
    trial = select_participants(as_trial(trial, study), participants)
    parts = make_folds(trial, folds, seed)
    has_small = all(set(SMALL_TERMS[part]) <= set(terms) for part, terms in prior_parts(study).items())
    contenders = [(Variant.parse(name), study) for name in VARIANTS if has_small or "small" not in name]
    if cohort:
        contenders.append((contenders[0][0], with_pooling_switched(study)))

    fixed = fixed_baseline(study)
    entries: dict[str, list[Entry]] = {variant.name(own): [] for variant, own in [*contenders, (fixed, study)]}
    with experiment(trial, study, plan, scheduler, len(parts) * len(contenders), "compare") as lab:
        for fold in parts:
            for variant, own in contenders:
                tuned = lab.tune(fold.training, own, variant, tune_dosage="fc" in variant.parts)
                train, test = tuned.training.runs(tuned.best), lab.test(fold, own, variant, tuned.study)
                entry = Entry(tuned.parameters, tuned.sweeps, summarize(train), summarize([test]), test)
                entries[variant.name(own)].append(entry)
            train = [Run.of(world, fixed.policy(study)) for world, _ in tuned.training.worlds]
            test = lab.test(fold, study, fixed, study)
            entries[str(fixed)].append(Entry({}, [], summarize(train), summarize([test]), test))
    return Comparison([fold.ids for fold in parts], entries)
