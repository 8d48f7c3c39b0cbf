"""A participant's state and changes, and times and numbers, as staff read them."""

import json
import re
from datetime import UTC, date, datetime
from typing import Any

from markupsafe import Markup, escape

from service.trial.calendar import Calendar, Span
from stepcue.output import counted


def time_ago(then: float | None, now: float) -> str:
    if then is None:
        return "never"
    for unit, seconds in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if (count := int((now - then) // seconds)) >= (2 if unit == "day" else 1):
            return f"{counted(count, unit)} ago"
    return "just now"


def utc(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


def share(part: float, whole: float) -> str:
    """A percentage that says 0% or 100% only when that is exact."""
    if not whole:
        return "–"
    exact = part <= 0 or part >= whole * (1 - 1e-9)
    return f"{part / whole if exact else min(max(part / whole, 0.01), 0.99):.0%}"


def whole(number: float) -> str:
    return f"{round(number):,}"


def plain_number(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"


def whole_dates(text: str) -> Markup:
    """Escaped text in which no line breaks within a date."""
    return Markup(re.sub(r"\d{4}-\d\d-\d\d", r"<time>\g<0></time>", str(escape(text))))


def booked(calendar: Calendar, today: date) -> list[Span]:
    """The pauses that are yet to start."""
    return [] if calendar.withdrawal else [pause for pause in calendar.pauses if pause.start > today]


def state_in_words(calendar: Calendar, today: date) -> str:
    """Such as "Active. A pause is booked from 2031-03-10, back on 2031-03-17." """
    match calendar.refusal(today):
        case "withdrawn":
            return f"Withdrew on {calendar.withdrawal}."
        case "ended":
            return f"Finished on {calendar.end}."
        case "not_started":
            now = f"Starts on {calendar.start}."
        case "paused":
            now = next(f"Paused since {_dates(pause)}." for pause in calendar.pauses if pause.holds(today))
        case _:
            now = "Active."
    return " ".join([now, *(f"A pause is booked from {_dates(pause)}." for pause in booked(calendar, today))])


def state_in_brief(calendar: Calendar, today: date) -> str:
    """For a table's cell."""
    state = (calendar.refusal(today) or "active").replace("_", " ")
    if state == "paused" and (back := next(pause.stop for pause in calendar.pauses if pause.holds(today))):
        return f"paused, back {back}"
    coming = booked(calendar, today) if state != "ended" else []
    return f"{state}, pause from {coming[0].start}" if coming else state


def event_in_words(event: Any) -> str:
    """What a row of `events` did. It never names the arm."""
    said = json.loads(event.details)
    pauses = [Span(*dates) for dates in json.loads(said.get("pauses", "[]"))]
    made_on = str(datetime.fromtimestamp(event.created_at, UTC).date())
    match event.kind:
        case "enrolment":
            end = f" and end on {said['end_date']}" if said.get("end_date") else ""
            return f"Enrolled in {said['timezone']}, to start on {said['start_date']}{end}"
        case "pause" if pauses:
            is_booking = str(pauses[-1].start) > made_on and said.get("date", True)
            return f"{'Booked a pause' if is_booking else 'Paused'} from {_dates(pauses[-1])}"
        case "resumption":
            back = said.get("date", pauses[-1].stop if pauses else None)  # 0.1.0 logged only the pauses
            return f"Booked the return for {back}" if back and back > made_on else "Resumed"
        case "cancellation":
            return f"Cancelled the pause booked from {said['date']}"
        case "dates":
            changed = [
                f"the {name} date to {said[f'{name}_date'] or 'none'}"
                for name in ("start", "end")
                if f"{name}_date" in said
            ]
            return f"Changed {' and '.join(changed)}"
        case "timezone":
            return f"Changed the time zone to {said['timezone']}"
    return {"withdrawal": "Withdrawn", "token": "Replaced the token"}.get(event.kind) or str(event.kind).capitalize()


def _dates(pause: Span) -> str:
    return f"{pause.start}, back on {pause.stop}" if pause.stop else f"{pause.start}, with no return booked"


FILTERS = {one.__name__: one for one in (time_ago, utc, share, whole, plain_number, whole_dates, event_in_words)}
