"""The charts of the dashboard and the report."""

from collections import Counter
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import accumulate

import numpy as np

from policy import Study
from policy.features import transform_outcome
from service.monitoring.canvas import Canvas, noon, round_numbers
from service.monitoring.course import Course
from service.monitoring.health import Health
from service.monitoring.tallies import Period, Tally
from service.trial.learners import learners
from service.trial.log import Point
from service.trial.trial import StudyVersion, Trial

WIDE, NARROW = 1160, 340
MAX_EFFECT_CHARTS = 48
_PERCENT = [(share, f"{share:.0%}") for share in (0, 0.25, 0.5, 0.75, 1)]


def planned_per_day(study: Study) -> float | None:
    """The sends a day that a component's dosage rule or budget aims at, if it has either."""
    if (dosage := study.policy.dosage) and dosage.target:
        return dosage.target * study.slots_per_day / dosage.window
    return study.policy.allocation.per_day


def enrolment_chart(enrolled: Counter[date], withdrew: Counter[date], first: date, last: date) -> Canvas:
    chart = Canvas("Enrolment", "participants", first, last, 0, max(enrolled.total(), 5))
    dates = [first + timedelta(days=offset) for offset in range(chart.days)]
    for style, label, counts in (("unshown", "withdrawn so far", withdrew), ("sent", "enrolled so far", enrolled)):
        before = sum(count for when, count in counts.items() if when < first)
        totals = list(accumulate((counts[when] for when in dates), initial=before))[1:]
        chart.line(style, label, zip(map(noon, dates), totals, strict=True))
    return chart


def points_chart(period: Period, hides_sends: bool, first: date | None = None) -> Canvas:
    """All components together."""
    days: dict[date, Tally] = {}
    for (when, _), tally in period.dates.items():
        if when >= (first or period.first):
            days[when] = days.get(when, Tally()) + tally
    most = max([5, *(tally.asked for tally in days.values())])
    chart = Canvas("Decision points", "points a day", first or period.first, period.last, 0, most)
    chart.bars("unavailable", "unavailable", ((when, tally.asked) for when, tally in days.items()))
    chart.bars(
        "unsent", "available" if hides_sends else "not sent", ((when, tally.free) for when, tally in days.items())
    )
    if not hides_sends:
        chart.bars("sent", "sent", ((when, tally.sent) for when, tally in days.items()))
    return chart


def trend_charts(trial: Trial, period: Period, health: Health) -> Iterator[Canvas]:
    yield points_chart(period, health.hides_total_sends)
    span = period.first, period.last
    for index, name in enumerate(period.study.names):
        days = {
            when: tally for (when, component), tally in period.dates.items() if component == index and tally.available
        }
        if not health.hides_sends:
            chart = Canvas(_titled(period.study, name, "Probability of sending"), "mean", *span, 0, 1, ticks=_PERCENT)
            if not period.study.arms:  # each of which has its own limits
                _draw_limits(chart, trial, index, None, {when: period.versions[when] for when in days})
            means = ((noon(when), tally.expected / tally.available) for when, tally in days.items())
            chart.line("sent", "mean at available points", means)
            yield chart
        chart = Canvas(_titled(period.study, name, "Outcomes received"), "of available", *span, 0, 1, ticks=_PERCENT)
        chart.bars(
            "unsent", "received so far", ((when, tally.outcomes / tally.available) for when, tally in days.items())
        )
        yield chart


class CourseCharts:
    """One participant's charts for one component. Someone blinded gets none that compares outcomes by action."""

    def __init__(self, trial: Trial, study: Study, arm: str | None, course: Course, blinded: bool) -> None:
        self._trial, self._study, self._arm, self._course, self._blinded = trial, study, arm, course, blinded
        self._hides_sends = blinded and bool(study.arms)
        self._index = study.names.index(study.component)
        self._points = [point for point in course.points if point.component == self._index]

    def draw(self, width: int) -> list[Canvas]:
        drawings = [self._probabilities] * (not self._hides_sends) + [self._actions, self._outcomes]
        return [drawing(width) for drawing in drawings] if self._points else []

    def _canvas(
        self, title: str, unit: str, low: float, high: float, width: int, ticks: list[tuple[float, str]]
    ) -> Canvas:
        title = _titled(self._study, self._study.component, title)
        return Canvas(title, unit, self._course.first, self._course.last, low, high, width, ticks)

    def _probabilities(self, width: int) -> Canvas:
        chart = self._canvas("Probability at each decision point", "probability", 0, 1, width, _PERCENT)
        versions = {point.date: point.study_version for point in self._points}
        _draw_limits(chart, self._trial, self._index, self._arm, versions)
        for style, label, points in self._kinds():
            chart.dots(style, label, ((self._time(point), point.probability) for point in points))
        return chart

    def _actions(self, width: int) -> Canvas:
        slots, points = self._study.slots_per_day, self._points
        ticks = [(value, f"{value:g}") for value in round_numbers(0, slots) if value % 1 == 0]
        chart = self._canvas("Decision points each day", "points", 0, slots, width, ticks)
        free = Counter(point.date for point in points if point.available or point.capped)
        chart.bars("unavailable", "unavailable", Counter(point.date for point in points).items())
        chart.bars("unsent", "available" if self._hides_sends else "not sent", free.items())
        if not self._hides_sends:
            lost = Counter(point.date for point in points if point.revision in self._course.lost)
            chart.bars("sent", "sent", Counter(point.date for point in points if point.action).items())
            chart.bars("unshown", "sent but not shown", lost.items())
            versions = {point.date: point.study_version for point in points}
            plans = {when: planned_per_day(self._in_force(number)) for when, number in versions.items()}
            chart.levels("target", {when: [min(plan, slots)] for when, plan in plans.items() if plan})
        return chart

    def _outcomes(self, width: int) -> Canvas:
        """On the scale on which they are learned, labelled with untransformed values."""
        study, outcome = self._study, self._study.outcome
        lowest, highest = outcome.range
        observed = {p: p.outcome for p in self._points if p.outcome is not None and lowest <= p.outcome <= highest}
        least, most = min(observed.values(), default=lowest), max(observed.values(), default=highest)
        most = most if most > least else least + max(abs(least), 1)
        labelled = [0.0, 1.0] if outcome.kind == "binary" else round_numbers(least, most)
        if outcome.kind == "binary":
            least, most = 0, 1
        elif outcome.transform == "log" and most > 100 * (least + 0.5):
            labelled = [value for value in (0, *(10.0**power for power in range(1, 16))) if least <= value <= most]
        low, high, *places = transform_outcome(study, [least, most, *labelled])
        ticks = [(place, f"{value:,g}") for place, value in zip(places, labelled, strict=True)]
        unit = (outcome.unit or "outcome") + f", {outcome.transform} scale" * (outcome.transform != "none")
        chart = self._canvas(
            f"Outcomes: {outcome.label}" if outcome.label else "Outcomes", unit, low, high, width, ticks
        )
        learned = dict(zip(observed, transform_outcome(study, list(observed.values())), strict=True))
        for style, label, points in [("sent", "", self._points)] if self._blinded else self._kinds():
            chart.dots(style, label, ((self._time(point), learned[point]) for point in points if point in learned))
        return chart

    def _kinds(self) -> list[tuple[str, str, list[Point]]]:
        available = [point for point in self._points if point.available]
        unavailable = "unavailable or capped" if any(point.capped for point in self._points) else "unavailable"
        return [
            ("unavailable", unavailable, [point for point in self._points if not point.available]),
            ("fallback", "by fallback", [point for point in available if point.fallback]),  # a halo behind the others
            ("unsent", "not sent", [point for point in available if not point.action]),
            ("sent", "sent", [point for point in available if point.action]),
        ]

    def _in_force(self, version: int) -> Study:
        return self._trial.version(version).component(self._index, self._arm).study

    def _time(self, point: Point) -> float:
        return point.date.toordinal() + (point.slot - 0.5) / self._study.slots_per_day


def effect_charts(version: StudyVersion, arm: str | None, course: Course) -> Iterator[Canvas]:
    """For each effect term of each component that learns, its posterior mean and 95% interval, night by night."""
    study, stored = version.study, learners(version)
    nights = {when: numbers for when, numbers in course.posteriors.items() if len(numbers) == stored.prior.nbytes}
    times = list(map(noon, nights))
    for index, name in enumerate(study.names if nights else ()):
        if not (component := version.component(index, arm)).learns:
            continue
        with np.errstate(invalid="ignore"):  # a damaged posterior leaves a gap
            means, deviations = component.effect([stored.posterior(numbers, index) for numbers in nights.values()])
        terms = [term for term in component.terms if term.part == "effect"][:MAX_EFFECT_CHARTS]
        for term, mean, deviation in zip(terms, means.T, deviations.T, strict=False):
            lower, upper = mean - 1.96 * deviation, mean + 1.96 * deviation
            extent = np.nan_to_num([0, *lower, *upper], posinf=0, neginf=0).clip(-1e100, 1e100)
            title = _titled(study, name, ": ".join(filter(None, [term.option, term_label(study, term.name)])))
            chart = Canvas(title, "coefficient", course.first, course.last, extent.min(), extent.max(), width=275)
            chart.band("unsent", "95% interval", [*zip(times, lower, strict=True)], [*zip(times, upper, strict=True)])
            chart.levels("", dict.fromkeys(nights, (0,)))
            chart.line("sent", "mean", zip(times, mean, strict=True))
            yield chart


def term_label(study: Study, term: str) -> str:
    return "overall" if term == "intercept" else study.label(term)


def _draw_limits(chart: Canvas, trial: Trial, component: int, arm: str | None, versions: dict[date, int]) -> None:
    """Each date gets the limits of the study version that decided it."""
    limits = {when: trial.version(number).component(component, arm).limits for when, number in versions.items()}
    chart.levels("limits", limits)


def _titled(study: Study, component: str, title: str) -> str:
    return f"{component} · {title}" if len(study.names) > 1 else title
