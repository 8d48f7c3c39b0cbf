"""The dashboard's charts."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from policy import Study
from policy.features import transform_outcome
from service.monitoring.canvas import Canvas, noon, round_numbers
from service.monitoring.checks import planned_per_day
from service.monitoring.history import Course, Trend
from service.trial.log import Point

WIDE = 1160
_PERCENT = [(share, f"{share:.0%}") for share in (0, 0.25, 0.5, 0.75, 1)]


def trend_charts(study: Study, trend: Trend) -> list[Canvas]:
    span, days = (trend.first, trend.last), trend.days
    points = Canvas("Decision points", "points a day", *span, 0, max(day.points for day in days))
    points.bars("unavailable", "unavailable", ((day.date, day.points) for day in days))
    points.bars("unsent", "not sent", ((day.date, day.available) for day in days))
    points.bars("sent", "sent", ((day.date, day.sent) for day in days))

    days = [day for day in days if day.available]
    probability = Canvas("Probability of sending", "mean", *span, 0, 1)
    probability.levels("clip limits", *study.policy.clip)
    probability.line("sent", "mean over available points", ((noon(day.date), day.probability) for day in days))

    outcomes = Canvas("Outcomes received", "of available", *span, 0, 1, ticks=_PERCENT)
    outcomes.bars("unsent", "received so far", ((day.date, day.outcomes / day.available) for day in days))
    return [points, probability, outcomes]


def course_charts(study: Study, course: Course) -> list[Canvas]:
    return [_probabilities(study, course), _actions(study, course), _outcomes(study, course)]


def effect_charts(study: Study, course: Course) -> Iterator[Canvas]:
    """For each effect term, its posterior mean and 95% interval, night by night."""
    times = [noon(when) for when in course.learned_dates]
    means, deviations = course.effect
    for term, mean, deviation in zip(study.prior.effect, means.T, deviations.T, strict=True):
        lower, upper = mean - 1.96 * deviation, mean + 1.96 * deviation
        extent = np.nan_to_num([0, *lower, *upper], posinf=0, neginf=0).clip(-1e100, 1e100)
        chart = Canvas(term, "coefficient", course.first, course.last, extent.min(), extent.max(), width=275)
        chart.band("unsent", "95% interval", [*zip(times, lower, strict=True)], [*zip(times, upper, strict=True)])
        chart.levels("", 0)
        chart.line("sent", "mean", zip(times, mean, strict=True))
        yield chart


def _probabilities(study: Study, course: Course) -> Canvas:
    chart = Canvas("Probability at each decision point", "probability", course.first, course.last, 0, 1, WIDE)
    chart.levels("clip limits", *study.policy.clip)
    for style, label, points in _kinds(course):
        chart.dots(style, label, ((_time(study, point), point.probability) for point in points))
    return chart


def _actions(study: Study, course: Course) -> Canvas:
    chart = Canvas("Actions each day", "decision points", course.first, course.last, 0, study.slots_per_day, WIDE)
    available = [point for point in course.points if point.available]
    sent = [point for point in available if point.action]
    chart.bars("unavailable", "unavailable", Counter(point.date for point in course.points).items())
    chart.bars("unsent", "not sent", Counter(point.date for point in available).items())
    chart.bars("sent", "sent", Counter(point.date for point in sent).items())
    chart.bars("unshown", "sent but never shown", Counter(when for when, _ in course.unshown).items())
    if plan := planned_per_day(study):
        chart.levels("dosage target", min(plan, study.slots_per_day))
    return chart


def _outcomes(study: Study, course: Course) -> Canvas:
    """On the scale on which they are learned, labelled with untransformed values."""
    lowest, highest = study.outcome.range
    observed = {p: p.outcome for p in course.points if p.outcome is not None and lowest <= p.outcome <= highest}
    least, most = min(observed.values(), default=lowest), max(observed.values(), default=highest)
    most = most if most > least else least + max(abs(least), 1)
    labelled = round_numbers(least, most)
    if study.outcome.transform == "log" and most > 100 * (least + 0.5):
        labelled = [value for value in (0, *(10.0**power for power in range(1, 16))) if least <= value <= most]
    low, high, *places = transform_outcome(study, [least, most, *labelled])
    ticks = [(place, f"{value:,g}") for place, value in zip(places, labelled, strict=True)]
    unit = "outcome" if study.outcome.transform == "none" else f"outcome, {study.outcome.transform} scale"
    chart = Canvas("Outcomes", unit, course.first, course.last, low, high, WIDE, ticks)
    learned = dict(zip(observed, transform_outcome(study, list(observed.values())), strict=True))
    for style, label, points in _kinds(course):
        chart.dots(style, label, ((_time(study, point), learned[point]) for point in points if point in learned))
    return chart


def _kinds(course: Course) -> list[tuple[str, str, list[Point]]]:
    available = [point for point in course.points if point.available]
    return [
        ("unavailable", "unavailable", [point for point in course.points if not point.available]),
        ("fallback", "by fallback", [point for point in available if point.fallback]),  # a halo behind the others
        ("unsent", "not sent", [point for point in available if not point.action]),
        ("sent", "sent", [point for point in available if point.action]),
    ]


def _time(study: Study, point: Point) -> float:
    return point.date.toordinal() + (point.slot - 0.5) / study.slots_per_day
