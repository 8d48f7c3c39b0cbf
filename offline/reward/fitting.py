"""Regression tables for the reward model, and a study file made from pilot data."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from offline.inference.intervals import t_table
from offline.inference.scale import require_variation
from offline.results.result import Result
from offline.reward.model import Moments, Solution, informative, prior_parts, regression_rows, small_model
from offline.tables.features import feature_table
from offline.tables.trial import as_trial, select_participants
from policy import Study, load_study, revise_study
from policy.features import transform_outcome
from stepcue.errors import StepcueError
from stepcue.progress import progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIGNIFICANCE = 0.05
DIGITS = 6


def fit(
    trial: pd.DataFrame,
    study: Study | None = None,
    *,
    participants: Iterable[object] | None = None,
    model: Literal["full", "small", "stepwise"] = "full",
) -> "Fit":
    """Fit the outcome to the study's baseline and effect terms by least squares, on available rows with an outcome.

    Parameters
    ----------
    trial
        A trial table.
    study
        By default, the built-in HeartSteps study.
    participants
        Use only these.
    model
        Every term of the study's prior; those of the thesis's Small model; or those that backward selection keeps.

    Examples
    --------
    >>> from offline import sample_trial
    >>> result = fit(sample_trial(participants=100))
    >>> result.baseline["estimate"]["steps_prev_30min"].round().item()
    1.0
    >>> ready = result.to_study()
    """
    if model not in ("full", "small", "stepwise"):
        raise StepcueError(f"model is {model!r}; expected full, small or stepwise")
    study = study or load_study()
    trial = select_participants(as_trial(trial, study), participants)
    study = small_model(study) if model == "small" else study
    with progress("Fitting"):
        moments = Moments.of(trial, study)
    require_variation(trial["outcome"].to_numpy()[informative(trial)])
    terms = [(part, term) for part, priors in prior_parts(study).items() for term in priors]
    dropped = _backward_selection(moments, terms)
    kept = [index for index in range(len(terms)) if model != "stepwise" or index not in dropped]
    if model == "stepwise":
        prior = {
            part: {t: c for t, c in priors.items() if terms.index((part, t)) in kept}
            for part, priors in study.prior.model_dump(include={"baseline", "effect"}).items()
        }
        study = revise_study(study, prior=prior)
        moments = moments.subset(kept)
    stepwise = pd.DataFrame([(*terms[index], p) for index, p in dropped.items()], columns=["part", "term", "p"])
    return Fit(trial, study, moments.solve(), stepwise)


def _backward_selection(moments: Moments, terms: list[tuple[str, str]]) -> dict[int, float]:
    """The terms dropped, in order, with their p then. Intercepts stay, and so does the baseline of an effect term."""
    dropped: dict[int, float] = {}
    while True:
        kept = [index for index in range(len(terms)) if index not in dropped]
        p = _table(moments.solve(kept))["p"].fillna(1.0)
        names = [terms[index] for index in kept]
        free = [
            index
            for index, (part, term) in zip(kept, names, strict=True)
            if term != "intercept"
            and sum(other == part for other, _ in names) > 1
            and (part == "effect" or ("effect", term) not in names)
        ]
        if not free or p[free].max() < SIGNIFICANCE:
            return dropped
        dropped[int(p[free].idxmax())] = float(p[free].max())


def _table(solution: Solution) -> pd.DataFrame:
    return t_table(solution.coefficients, solution.standard_errors, solution.rows - solution.rank)


@dataclass(repr=False)
class Fit(Result):
    """A fitted reward model. `stepwise` lists the terms that backward selection drops, in order."""

    title = "Reward model"
    trial: pd.DataFrame
    study: Study
    solution: Solution
    stepwise: pd.DataFrame

    @cached_property
    def baseline(self) -> pd.DataFrame:
        """`estimate`, `se`, `low`, `high`, `t` and `p`, by term."""
        terms = list(self.study.prior.baseline)
        return _table(self.solution).head(len(terms)).set_axis(terms)

    @cached_property
    def effect(self) -> pd.DataFrame:
        """The same for what a suggestion adds."""
        terms = list(self.study.prior.effect)
        return _table(self.solution).tail(len(terms)).set_axis(terms)

    @cached_property
    def statistics(self) -> dict[str, float]:
        rows, rank, squares = self.solution.rows, self.solution.rank, self.solution.residual_squares
        used = informative(self.trial)
        total = float(transform_outcome(self.study, self.trial["outcome"][used]).var()) * rows
        return {
            "rows": rows,
            "participants": self.trial["participant"][used].nunique(),
            "noise_variance": self.solution.noise_variance,
            "r_squared": 1 - squares / total,
            "adjusted_r_squared": 1 - squares / total * (rows - 1) / (rows - rank),
        }

    def diagnostics(self) -> str:
        """The full summary of statsmodels, with likelihood, information criteria and tests of the residuals."""
        from statsmodels.regression.linear_model import OLS

        rows = regression_rows(self.trial, self.study)
        names = [f"{part} {term}" for part, terms in prior_parts(self.study).items() for term in terms]
        design = pd.DataFrame(rows[:, :-1], columns=names).loc[:, ~np.isnan(self.solution.standard_errors)]
        return str(OLS(rows[:, -1], design).fit().summary(yname="outcome"))

    def to_study(self) -> Study:
        """The study with this trial's scales, prior and noise variance.

        Features are standardized on the trial and the model is fitted again. Each prior variance is that of the
        coefficient as one participant's data would give it, so the prior counts about as much as one participant.
        """
        features = self.study.model_dump()["features"]
        used = {*self.study.prior.baseline, *self.study.prior.effect} - {"intercept"}
        for name in used:
            recorded = self.trial[self.trial[features[name]["input"]].notna()]
            values = feature_table(recorded, self.study, [name])[name] * features[name]["sd"] + features[name]["mean"]
            if values.max() > values.min():
                features[name] |= {"mean": _rounded(values.mean()), "sd": _rounded(values.std())}
        study = revise_study(self.study, features=features)
        solution = Moments.of(self.trial, study).solve()
        if solution.noise_variance <= 1e-20 * solution.coefficients.dot(solution.coefficients):
            raise StepcueError("the model fits the outcome exactly, which leaves no noise variance for a study file")
        prior = study.prior.model_dump(include={"baseline", "effect"})
        coefficients = (coefficient for terms in prior.values() for coefficient in terms.values())
        for coefficient, mean, se in zip(coefficients, solution.coefficients, solution.standard_errors, strict=True):
            coefficient["mean"] = _rounded(mean)
            if not math.isnan(se):
                coefficient["variance"] = _rounded(se**2 * self.statistics["participants"])
        return revise_study(study, prior=prior, policy={"noise_variance": _rounded(solution.noise_variance)})

    @property
    def conclusion(self) -> str:
        explained = (
            f"The model explains {self.statistics['r_squared']:.0%} of the outcome's variance over "
            f"{self.solution.rows:,} decision points"
        )
        if "intercept" not in self.effect.index:
            return f"{explained}."
        estimate, se = self.effect.loc["intercept", ["estimate", "se"]]
        return f"{explained}, and with every feature at 0 a suggestion adds {estimate:.3g} (SE {se:.2g})."

    def to_dict(self) -> dict[str, Any]:
        parts = {"baseline": self.baseline.to_dict("index"), "effect": self.effect.to_dict("index")}
        return {**self.statistics, **parts, "stepwise": self.stepwise.to_dict("records")}

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {
            "Effect: what a suggestion adds": self.effect.reset_index(names="term"),
            "Baseline: the outcome without a suggestion": self.baseline.reset_index(names="term"),
            "Fit": pd.DataFrame([self.statistics]),
        }
        caption = f"Terms that backward selection drops, in order, until the rest have p < {SIGNIFICANCE}"
        return tables | ({caption: self.stepwise} if len(self.stepwise) else {})

    def notes(self) -> list[str]:
        notes = ["These standard errors treat rows as independent. To test whether suggestions work, use `effect`."]
        for part, table in (("baseline", self.baseline), ("effect", self.effect)):
            if len(unknown := table.index[table["se"].isna()]):
                notes.append(f"Set to 0, being constant here or a mix of earlier terms: {part} {', '.join(unknown)}.")
        return notes

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from offline.inference.plots import intervals

        yield "What a suggestion adds, with 95% intervals.", intervals(self.effect, "Coefficient", "Effect term")
        others = self.baseline.drop(index="intercept", errors="ignore")
        if len(others):
            yield "What predicts the outcome, with 95% intervals.", intervals(others, "Coefficient", "Baseline term")


def _rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")
