"""`effect`'s tables and plots. Effects come first, in a reader's units, and coefficients further down."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from offline.inference.design.missing import NOTHING, SENT
from offline.inference.effect import wording
from offline.inference.effect.findings import Findings
from offline.inference.effect.units import Units
from offline.results import Section, Table
from offline.results.content import Plots
from offline.results.labels import a_send, sends
from offline.results.numbers import percent
lazy from offline.inference.effect.result import Effect
lazy from offline.inference.plots import band, intervals

MAX_PLOTS, MAX_PAIRS = 12, 28
_LEFT_OUT = {
    "unavailable": "not available",
    "not_randomized": "not randomized",
    "no_outcome_after_suggestion": "no outcome, after a send",
    "no_outcome_without_suggestion": "no outcome, with nothing sent",
    "no_moderator": "a moderator is missing",
}


def sections(result: Effect) -> Iterator[Section]:
    findings, units = wording.shown(result)
    if result.bounds is not None:
        yield _bounds(result, result.bounds)
    yield _average(result, findings, units)
    if len(findings.averages.pairs):
        yield _pairs(findings, units)
    if findings.settings:
        yield _moderation(result, findings, units)
    if findings.lags or findings.sums:
        yield _later(result, findings, units)
    if findings.asked:
        frame = findings.contrasts.reset_index(names="contrast")
        yield Section("Contrasts", tables=[units.table("Each contrast", frame, {"contrast": "Contrast"})])
    if len(findings.averages.pairs) and (findings.settings or findings.lags or findings.sums):
        yield _each_option(result, findings, units)
    yield _coefficients(result)
    yield _points(result)


def _intervals(caption: str, frame: pd.DataFrame, units: Units, y_label: str = "") -> Plots:
    yield caption, intervals(units.plotted(frame), units.header, y_label, units.null)


def _sent(result: Effect) -> list[str]:
    options = list(result.differences.averages.by_option.index)
    return [f"any {sends(result.study)}" if options else a_send(result.study), *options]


def _missing(result: Effect) -> Table:
    headers = {"action": "Action", "points": "Randomized points", "missing": "With no outcome", "share": "Share"}
    frame = result.missing.table.assign(p=pd.Series([result.missing.p]))
    return Table("Missing outcomes, and the test that their shares are equal", frame, headers, {"share": percent})


def _bounds(result: Effect, bounds: pd.DataFrame) -> Section:
    units, frame = Units.of(result), bounds.set_axis(_sent(result))
    table = units.table(f"{units.header}: bounds", frame.reset_index(names="sent"), {"sent": "Sent"})
    caption = "The thick bar runs between the bounds, and the thin one covers their 95% interval."
    return Section(
        "Bounds on the effect",
        "Outcomes go missing more often after one action than another, so the recorded ones may not be alike.",
        [table, _missing(result)],
        partial(_intervals, caption, frame, units),
    )


def _average(result: Effect, findings: Findings, units: Units) -> Section:
    averages = findings.averages
    frame = pd.concat([averages.overall.to_frame().T, *([averages.by_option] if len(averages.pairs) else [])])
    frame = frame.set_axis(_sent(result))
    tables = [units.table("The average effect, against nothing", frame.reset_index(names="sent"), {"sent": "Sent"})]
    if result.rates is not None:
        rates = result.rates.set_axis([NOTHING, *_sent(result)]).rename_axis("sent").reset_index(name="rate")
        headers = {
            "sent": "Sent",
            "rate": f"{'Rate of' if result.sample.binary else 'Mean'} {result.outcome_label}",
        }
        tables.append(Table("The outcome after each action", rates, headers, {"rate": wording.rate_format(result)}))
    plots = partial(_intervals, "The average effect, with its 95% interval. The grey line is no effect.", frame, units)
    if result.bounds is None:
        return Section("The average effect", "", tables, plots)
    assumed = (
        "the controls explain which are missing" if result.sample.weight_missing else "the missing ones are like them"
    )
    text = f"From here on, estimates use the recorded outcomes alone, and are right only if {assumed}."
    return Section("The effect among recorded outcomes", text, tables, plots)


def _pairs(findings: Findings, units: Units) -> Section:
    pairs = findings.averages.pairs
    test = pd.DataFrame({"options": [len(findings.averages.options)], "p": findings.averages.p_options})
    headers = {"option": "Option", "against": "Against"}
    named = pairs.set_axis(pairs["option"] + " against " + pairs["against"]).nsmallest(MAX_PAIRS, "p")
    return Section(
        "The options against each other",
        tables=[
            Table("The test that all options have the same effect", test, {"options": "Options"}),
            units.table("Each pair of options", pairs, headers),
        ],
        plots=partial(_intervals, "Pairs of options, the clearest first, with 95% intervals.", named, units),
    )


def _moderation(result: Effect, findings: Findings, units: Units) -> Section:
    labels = {name: wording.moderator_label(result, name) for name in findings.settings}
    tests = findings.moderation.rename(index=labels).reset_index(names="moderator")
    tests = tests if len(tests) > 1 else tests.drop(columns="p_adjusted")
    headers = {"moderator": "Moderator", "terms": "Terms tested", "p_adjusted": "Adjusted p"}
    tables = [Table("Does the effect differ at all? One joint test for each moderator", tests, headers)]
    tables += [
        units.table(f"The effect by {label}", findings.levels(name), {"value": label}, value=wording.value_text)
        for name, label in labels.items()
    ]

    def plots() -> Plots:
        for name, label in list(labels.items())[:MAX_PLOTS]:
            frame = findings.levels(name, curve=True)
            if findings.settings[name][1]:
                figure = band(frame["value"], units.plotted(frame), label, units.header, units.null)
                yield f"The effect by {label}, with a 95% band.", figure
            else:
                frame = frame.set_axis(frame["value"].map(wording.value_text))
                yield from _intervals(f"The effect by {label}, with 95% intervals.", frame, units, label)

    text = "Each row is the whole effect there, and its p tests that against no effect, not against the other rows."
    others = " The other moderators are averaged over the whole trial." if len(labels) > 1 else ""
    return Section("What the effect depends on", text + others, tables, plots)


def _later(result: Effect, findings: Findings, units: Units) -> Section:
    frame = wording.later_table(findings)
    keys = list(zip(frame.pop("kind"), frame.pop("points"), strict=True))
    frame = frame.set_axis([wording.later_name(*key) for key in keys])
    if result.unevenly_later:
        frame["missing_unevenly"] = [key in result.unevenly_later for key in keys]
    headers = {"outcome": "Outcome", "rows": "Decision points", "missing_unevenly": "Missing unevenly"}
    return Section(
        "The effect on later outcomes",
        "Later points count even if the participant was not available. A sum starts with the send's own outcome.",
        [units.table("The effect of one send, over time", frame.reset_index(names="outcome"), headers)],
        partial(_intervals, "The effect of one send on later outcomes, with 95% intervals.", frame, units),
    )


def _each_option(result: Effect, findings: Findings, units: Units) -> Section:
    tables = []
    for name in findings.settings:
        label = wording.moderator_label(result, name)
        frame = pd.concat(
            {option: findings.levels(name, option) for option in findings.averages.options}, names=["option"]
        )
        headers = {"option": "Option", "value": label}
        tables.append(units.table(f"Each option by {label}", frame.reset_index(0), headers, value=wording.value_text))
    asked = {"lags": findings.lags, "sums": findings.sums}
    if later := {wording.later_name(k, n): a.by_option for k, each in asked.items() for n, a in each.items()}:
        frame = pd.concat(later, names=["outcome", "option"]).reset_index()
        tables.append(units.table("Each option, over time", frame, {"outcome": "Outcome", "option": "Option"}))
    return Section("Each option in detail", tables=tables, folded=True)


def _coefficients(result: Effect) -> Section:
    scales = {
        "the log of the ratio": result.ratios,
        f"the difference in {result.scale_label}": result.differences,
    }
    tables = []
    for scale, findings in scales.items():
        if findings:
            frame = findings.coefficients().reset_index(names="term")
            if options := list(findings.averages.by_option.index):
                each = dict(zip(_sent(result), map(findings.coefficients, [None, *options]), strict=True))
                frame = pd.concat(each, names=[SENT, "term"]).reset_index()
            tables.append(Table(f"Coefficients of {scale}", frame, {SENT: "Sent", "term": "Term"}))
    text = (
        "The intercept is the effect where every moderator is 0, or at a category's first level. The other terms are "
        "differences from it, and a study's features count in their standard units."
    )
    return Section("Coefficients", text if result.differences.settings else "", tables, folded=True)


def _points(result: Effect) -> Section:
    counts = {"analysed": result.rows} | {_LEFT_OUT[why]: rows for why, rows in result.left_out.items() if rows}
    frame = pd.DataFrame({"kind": list(counts), "rows": counts.values()})
    caption = f"Decision points; the analysed ones are of {result.participants:,} participants"
    tables = [Table(caption, frame, {"kind": "Kind", "rows": "Decision points"})]
    if result.bounds is None and result.missing.table["missing"].any():
        tables.append(_missing(result))
    return Section("What was analysed", tables=tables, folded=True)
