"""`effect` in sentences: its conclusion, notes and paragraph of methods."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from offline.inference.design.missing import NOTHING, SENT
from offline.inference.effect.findings import Averages, Findings
from offline.inference.effect.sample import BY_MODERATORS
from offline.inference.effect.units import Units
from offline.inference.intervals import holm
from offline.inference.scale import scale_name
from offline.results.labels import a_send, sends
from offline.results.numbers import Format, interval, joined, number, p_text, percent
from stepcue.output import counted
lazy from offline.inference.effect.result import Effect

LEVEL = 0.05
NAMED_OPTIONS = 4  # a conclusion lists each option's effect if there are no more than these


def shown(result: Effect) -> tuple[Findings, Units]:
    """The findings on the scale that was chosen."""
    units = Units.of_ratio(result) if result.ratios else Units.of(result)
    return result.ratios or result.differences, units


def moderator_label(result: Effect, name: str) -> str:
    """With its unit, for a header or an axis."""
    label, unit = _moderator_words(result, name)
    return f"{label} ({unit})" if unit else label


def _moderator_words(result: Effect, name: str) -> tuple[str, str | None]:
    study, variable = result.study, result.differences.terms.variables[name]
    if study is None or (name not in study.features and name not in study.sources):
        return result.sample.labels.get(name, name), None
    # A feature is shown at its input's values. A label such as "log steps" or "evening" does not describe those.
    reshaped = name in study.features and (study.features[name].transform != "none" or variable.source == "slot")
    label = study.label(variable.source if reshaped and not variable.levels else name)
    source = None if variable.levels else study.sources.get(variable.source)
    return label, source.unit if source and source.unit and source.unit not in label.split() else None


def value_text(value: Any) -> str:
    """A moderator's level, or its value."""
    return value if isinstance(value, str) else f"{value:,.0f}" if value == round(value) else number(value)


def rate_format(result: Effect) -> Format:
    return percent if result.sample.binary else number


def later_table(findings: Findings) -> pd.DataFrame:
    """Every lag and sum, by `kind` and `points`, with p adjusted for their number."""
    asked = {"lags": findings.lags, "sums": findings.sums}
    rows = [
        {"kind": kind, "points": points, **averages.overall, "rows": averages.estimate.rows}
        for kind, each in asked.items()
        for points, averages in each.items()
    ]
    return pd.DataFrame(rows).assign(p_adjusted=holm([row["p"] for row in rows]))


def later_name(kind: str, points: int) -> str:
    if kind == "sums":
        return f"summed over {counted(points, 'point')}"
    return f"{counted(points, 'point')} later" if points else "at the same point"


def conclusion(result: Effect) -> str:
    doubt = "This may be wrong, since the sends did not occur at the logged probabilities." if result.warning else ""
    return " ".join(filter(None, [doubt, *(_estimated(result) if result.bounds is None else _bounded(result))]))


def _bounded(result: Effect) -> Iterator[str]:
    assert result.bounds is not None
    units, bounds = Units.of(result), result.bounds.iloc[0]
    yield result.missing.sentence
    verdict = "may be 0" if bounds["low"] <= 0 <= bounds["high"] else "is not 0, whichever outcomes are missing"
    yield (
        f"So the effect can only be bounded: {a_send(result.study)} changed {units.outcome} by between "
        f"{units.text(bounds['lower'])} and {units.amount(bounds['upper'])} "
        f"({interval(bounds['low'], bounds['high'], units.text)}), and the effect {verdict}."
    )
    if result.sample.weight_missing:
        findings, units = shown(result)
        yield (
            f"If the controls explain which outcomes are missing, it {units.verb} {units.outcome} by "
            f"{units.with_interval(findings.averages.overall, p=True)}."
        )


def _estimated(result: Effect) -> Iterator[str]:
    findings, units = shown(result)
    average, send = findings.averages.overall, a_send(result.study)
    verdict = "more than chance explains" if average["p"] < LEVEL else "which chance could explain"
    yield f"On average {send} {units.verb} {units.outcome} by {units.with_interval(average, p=True)}, {verdict}."
    if result.rates is not None:
        after, without = map(rate_format(result), result.rates[[SENT, NOTHING]])
        yield f"The {'rate' if result.sample.binary else 'mean'} was {after} after {send} and {without} without."
    yield from _options(findings.averages, units)
    yield from _moderation(result, findings, units)
    yield from _later(result, findings, units)


def _options(averages: Averages, units: Units) -> Iterator[str]:
    if averages.by_option.empty:
        return
    if len(averages.by_option) <= NAMED_OPTIONS:
        each = (f"{units.with_interval(row)} for {name}" for name, row in averages.by_option.iterrows())
        yield f"Against nothing, the {'ratio' if units.null else 'change'} was {joined(each)}."
    if averages.p_options >= LEVEL:
        yield f"The options did not clearly differ ({p_text(averages.p_options)})."
        return
    pairs = averages.pairs[averages.pairs["p_adjusted"] < LEVEL].nsmallest(NAMED_OPTIONS, "p")
    clear = [
        "{} gave more than {}".format(*(pair.option, pair.against)[:: 1 if pair.estimate > 0 else -1])
        for pair in pairs.itertuples()
    ]
    yield f"The options differed ({p_text(averages.p_options)}){f': {joined(clear)}' if clear else ''}."


def _moderation(result: Effect, findings: Findings, units: Units) -> Iterator[str]:
    unclear = []
    for name, p in findings.moderation["p_adjusted"].items():
        label, unit = _moderator_words(result, name)
        if p >= LEVEL:
            unclear.append(f"{label} ({p_text(p)})")
            continue
        levels = findings.levels(name)
        ends = levels.loc[sorted({levels["estimate"].idxmin(), levels["estimate"].idxmax()})]
        each = (
            f"{units.amount(row.estimate)} where {subject} was {value_text(row.value)} {unit or ''}".strip()
            for subject, row in zip((label, "that"), ends.itertuples(), strict=False)
        )
        yield f"The effect differed by {label} ({p_text(p)}): it was {joined(each)}."
    if unclear:
        yield f"The effect did not clearly differ by {' or '.join(unclear)}."


def _later(result: Effect, findings: Findings, units: Units) -> Iterator[str]:
    if not findings.lags and not findings.sums:
        return
    clear, uneven = [], []
    for _, row in later_table(findings).iterrows():
        name = later_name(row["kind"], row["points"])
        if (row["kind"], row["points"]) in result.unevenly_later:
            uneven.append(name)
        elif row["p_adjusted"] < LEVEL:
            clear.append(f"by {units.with_interval(row)} {name}")
    if uneven:
        yield f"Outcomes {joined(uneven)} are missing at different rates after a send, so nothing is claimed of them."
    if clear:
        yield f"Over time, it {units.verb} {units.outcome} {joined(clear)}."
    elif len(uneven) < len(findings.lags) + len(findings.sums):
        yield f"It had no clear effect on {'the other ' * bool(uneven)}later outcomes."


def notes(result: Effect) -> Iterator[str]:
    sample = result.sample
    if result.warning:
        yield result.warning
    if not result.study:
        yield "Without a study file (--study), the outcome and columns are taken as they stand, untransformed."
    if sample.idle_arms:
        yield (
            f"Nothing was randomized in {joined(f'the arm {arm}' for arm in sample.idle_arms)}, whose participants "
            "take no part in this estimate. `stepcue evaluate` compares the arms."
        )
    if sample.reference_from not in (None, BY_MODERATORS):
        yield (
            f"If {sample.reference_from} varies with more than the moderators, this is an average that counts points "
            "the more, the nearer it is to a half."
        )
    if result.bounds is None and result.missing.table["missing"].any():
        assumed = "the controls explain which are" if sample.weight_missing else "a send does not change which are"
        yield f"{result.missing.sentence} Leaving them out assumes that {assumed} recorded."


def methods(result: Effect) -> str:
    return " ".join(_methods(result))


def _methods(result: Effect) -> Iterator[str]:
    sample, findings, label = result.sample, shown(result)[0], result.outcome_label
    moderators, controls = sample.formulas
    if result.ratios:
        how = f"{label}, as a ratio, with the estimator of the marginal excursion effect (Qian et al. 2021)"
    else:
        how = f"{scale_name(result.study).replace('outcome', label)} by weighted and centred least squares"
        how += " (Boruvka et al. 2018)"
    yield (
        f"We estimated the causal excursion effect of {a_send(result.study)} on {how}, from {result.rows:,} available, "
        f"randomized decision points of {result.participants:,} participants."
    )
    reference = {None: "of", BY_MODERATORS: "fitted to the moderators, with mean"}
    source = reference.get(sample.reference_from, f"given by {sample.reference_from}, with mean")
    yield f"Actions were centred on a reference probability {source} {number(sample.reference)}."
    yield (
        f"The controls were {joined(dict.fromkeys([*controls, *moderators]))}."
        if result.controls
        else "There were no controls."
    )
    if moderators:
        yield f"The effect was allowed to depend on {joined(moderators)}, with one joint F test for each moderator."
    if len(options := findings.averages.options) > 1:
        shares = joined(f"{name} {percent(s)}" for name, s in zip(options, findings.averages.shares, strict=True))
        yield f"Each option had its own effect, and that of any {sends(result.study)} is their average ({shares})."
    if findings.lags or findings.sums:
        yield "Effects on later outcomes were unmoderated, with the probabilities in between held at their mean."
    if len(options) > 1 or len(findings.settings) > 1 or len(findings.lags) + len(findings.sums) > 1:
        yield "Within each family of tests, p-values were also adjusted by Holm's method."
    yield (
        "Standard errors were clustered by participant with the small-sample correction of Mancl and DeRouen (2001), "
        f"and two-sided t tests had {result.degrees_of_freedom:,} degrees of freedom."
    )
    if missing := int(result.missing.table["missing"].sum()):
        weighted = ", and the rest weighted by a logistic model of being recorded" if sample.weight_missing else ""
        yield f"Points with no outcome ({missing:,}) were left out{weighted}."
    if lacking := result.left_out["no_moderator"]:
        yield f"Points with a missing moderator ({lacking:,}) were left out."
    if result.bounds is not None:
        yield "Since outcomes were missing at different rates by action, we bounded the effect by trimming (Lee 2009)."
    yield f"Sends {'did not agree' if result.warning else 'agreed'} with the logged probabilities in binomial tests."


def glosses(result: Effect) -> dict[str, str]:
    findings = shown(result)[0]
    found = {
        "Causal excursion effect": "What sending does to the outcome, on average over whatever came before.",
        "Control": "Something known beforehand that predicts the outcome. Allowing for it narrows the intervals.",
        "Reference probability": "Decision points are weighted to look as if all were randomized with this chance.",
    }
    if findings.settings or findings.lags or findings.sums or len(findings.averages.options) > 1:
        found["Adjusted p"] = "The p after allowing for how many such tests were made."
    if result.ratios:
        found["Ratio"] = "The mean outcome after a send over that without. 1 is no effect, and 1.3 is 30% more."
    if result.bounds is not None:
        found["Bounds"] = (
            "The least and the most that the effect can be, at the points whose outcome would be recorded either way. "
            "They assume only that a send moves recording in one direction."
        )
    return found
