"""The sections of a fit's report, and its paragraph of methods."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from offline.inference.effect.units import Units
from offline.results import Section, Table
from offline.results.content import Plots
from offline.results.labels import a_send, outcome_label, scale_label, sends
from offline.results.numbers import joined, number, percent, signed, signed_percent
from offline.reward.contexts import baseline_contrasts
from offline.reward.model import SIGNIFICANCE
from policy import Study
lazy from offline.inference.plots import intervals
lazy from offline.reward.result import Fit

_STATISTICS = {
    "rows": "Decision points",
    "participants": "Participants",
    "noise_variance": "Noise variance",
    "r_squared": "Variance explained",
    "adjusted_r_squared": "Adjusted for the number of terms",
}


def units_of(study: Study) -> Units:
    """The model is linear, so for a binary outcome it gives differences between chances."""
    label, scale = outcome_label(study), scale_label(study)
    if study.outcome.transform == "log":
        return Units(np.expm1, signed_percent, f"Change in {label} (%)", f"the {label}")
    if study.outcome.kind != "binary":
        return Units(np.positive, signed, f"Change in {scale}", f"the {scale}")
    chance = f"the chance of {'the outcome' if label == 'outcome' else label}"
    header = f"Change in {chance} (percentage points)"
    return Units(lambda change: 100 * change, signed, header, f"{chance} (in percentage points)")


def sections(fit: Fit) -> Iterator[Section]:
    study, units = fit.study, units_of(fit.study)
    effects = units.table(
        f"The effect of {a_send(study)} on {units.outcome}", fit.contexts, {"where": "Where", "estimate": "Change"}
    )
    shares = dict.fromkeys(["r_squared", "adjusted_r_squared"], percent)
    text = "Each context is taken at a low and a high value, with the others at their means."
    yield Section(
        f"What {a_send(study)} does",
        text * (len(fit.contexts) > 1 + len(fit.options)),
        [effects, Table("The fit", pd.DataFrame([fit.statistics]), _STATISTICS, shares)],
        lambda: _plot(effects.caption, fit.contexts.set_index("where"), study),
    )
    yield from _differences(fit)
    yield from _fatigue(fit)
    if len(contrasts := baseline_contrasts(fit.estimates)):
        caption = f"The change in {units.outcome} from a low to a high value of each context, with nothing sent"
        yield Section(
            "What predicts the outcome",
            tables=[units.table(caption, contrasts, {"between": "Compared", "estimate": "Change"})],
            plots=lambda: _plot(caption, contrasts.set_index("between"), study, ratios=True),
        )
    yield _coefficients(fit)


def methods(fit: Fit) -> str:
    study, statistics = fit.study, fit.statistics
    baseline, effect = (
        [study.label(term) for term in terms if term != "intercept"]
        for terms in (study.prior.baseline, study.prior.effect)
    )
    sent = f"whether {a_send(study)} was sent" if len(fit.options) < 2 else f"which {sends(study)} was sent"
    scale = scale_label(study)
    named = scale.removeprefix("outcome") if outcome_label(study) == "outcome" else f", {scale},"
    sentences = [
        f"The outcome{named} was regressed by least squares on {joined([*baseline, sent])}"
        + (f", and on the interactions of sending with {joined(effect)}" if effect else "")
        + f", over {statistics['rows']:,} randomized decision points of {statistics['participants']:,} participants."
    ]
    if fit.regression.is_weighted:
        sentences.append("Rows were weighted to a common probability of sending.")
    if fit.model == "stepwise":
        sentences.append(f"Terms were chosen by backward selection at p < {SIGNIFICANCE}.")
    if not np.isnan(fit.estimates.heterogeneity.sd):
        sentences.append(
            "Intervals of effects are clustered by participant, and variances between participants were estimated by "
            "the method of moments."
        )
    if len(fit.fatigue):
        sentences.append(
            f"Burden and habituation were estimated for a sum of earlier sends with decay {fit.decay:g}, with its "
            "randomized part as an instrument."
        )
    return " ".join(sentences)


def _differences(fit: Fit) -> Iterator[Section]:
    spread = fit.estimates.heterogeneity
    if not np.isnan(spread.sd):
        caption = f"How much participants' own effects on {scale_label(fit.study)} differ"
        yield Section(
            "How participants differ",
            f"For a cohort that differs as much, give `simulate` --heterogeneity {number(spread.sd_per_term, 2)}.",
            [Table(caption, pd.DataFrame([{"sd": spread.sd, "low": spread.low, "high": spread.high}]), {"sd": "SD"})],
        )


def _fatigue(fit: Fit) -> Iterator[Section]:
    if len(fit.fatigue):
        caption = f"The change in {scale_label(fit.study)} for each recent send"
        yield Section(
            "Do people tire of it?",
            f"A recent send counts as 1, and then shrinks by a factor of {fit.decay:g} at each decision point. "
            "`simulate` takes these as --burden, --habituation and --decay; try the ends of the intervals too.",
            [Table(caption, fit.fatigue.reset_index(names="term"), {"term": "Kind"})],
        )


def _coefficients(fit: Fit) -> Section:
    parts = {f"Effect of {option}": table for option, table in fit.options.items()}
    parts = (parts or {"Effect": fit.effect.join(fit.heterogeneity)}) | {"Baseline": fit.baseline}
    headers = {"term": "Term", "sd": "SD between participants"}
    tables = [
        Table(f"{name}, on {scale_label(fit.study)}", table.drop(columns="t").reset_index(names="term"), headers)
        for name, table in parts.items()
    ]
    if len(fit.stepwise):
        caption = f"Terms that backward selection drops, in order, until the rest have p < {SIGNIFICANCE}"
        tables.append(Table(caption, fit.stepwise, {"part": "Part", "term": "Term"}))
    text = "Terms are the study file's features, as it scales them. These standard errors treat rows as independent."
    return Section("Coefficients", text, tables, folded=True)


def _plot(caption: str, table: pd.DataFrame, study: Study, ratios: bool = False) -> Plots:
    """With `ratios`, a log outcome is drawn as multiples on a log axis, where one large change hides no others."""
    units = units_of(study)
    if ratios and study.outcome.transform == "log":
        multiples = np.exp(table[["estimate", "low", "high"]].clip(-20, 20))
        figure = intervals(multiples, f"Ratio of the {outcome_label(study)}", "", null=1)
        figure.axes[0].set_xscale("log", base=2)
        figure.axes[0].xaxis.set_major_formatter("{x:g}")
    else:
        figure = intervals(units.plotted(table), units.header, "")
    yield f"{caption}, with 95% intervals.", figure
