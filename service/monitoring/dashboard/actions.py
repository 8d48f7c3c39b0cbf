"""What a coordinator can do. Each action is a form in front of the function that the API calls."""

from collections.abc import Callable
from datetime import date
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import available_timezones

from flask import abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select

from service.api.access import current_service, current_trial
from service.monitoring.as_of import AsOf
from service.monitoring.dashboard import forms
from service.monitoring.dashboard.login import current_staff
from service.monitoring.dashboard.pages import find_row
from service.monitoring.words import state_in_words
from service.storage.schema import events, participants
from service.trial import lifecycle
from service.trial.calendar import Calendar
from service.trial.events import By, latest_event
from service.trial.refusals import Conflict, Refusal
from service.trial.trial import Trial


class Action(NamedTuple):
    title: str
    consequence: str
    form: type[forms.Change]
    make: Callable[[Trial, By, str, Any], str | None]  # given the id and the form; it may return a token


ACTIONS = {
    "pause": Action(
        "Pause",
        "Nothing is sent during a pause. This takes the place of anything booked from the same day on.",
        forms.Pause,
        lambda trial, by, id, form: lifecycle.pause(trial, by, id, form.date.data, form.until.data),
    ),
    "resume": Action(
        "Resume",
        "This ends the pause, and calls off any pause booked from the first day back on.",
        forms.Resumption,
        lambda trial, by, id, form: lifecycle.resume(trial, by, id, form.date.data),
    ),
    "cancel": Action(
        "Cancel the booked pause",
        "Other bookings stay as they are.",
        forms.Cancellation,
        lambda trial, by, id, form: lifecycle.cancel_pause(trial, by, id, form.date.data),
    ),
    "note": Action(
        "Add a note",
        "A note cannot be edited or removed.",
        forms.Note,
        lambda trial, by, id, form: lifecycle.add_note(trial, by, id),
    ),
    "timezone": Action(
        "Change the time zone",
        "The time zone says when the participant's day begins and ends.",
        forms.Move,
        lambda trial, by, id, form: lifecycle.move(trial, by, id, form.timezone.data),
    ),
    "dates": Action(
        "Correct the dates",
        "Nothing is sent before the first day or after the last.",
        forms.Dates,
        lambda trial, by, id, form: lifecycle.correct_dates(
            trial, by, id, start_date=form.start_date.data, end_date=form.end_date.data
        ),
    ),
    "token": Action(
        "Replace the token",
        "For a lost or new phone. The old one may still show what is left of its offline schedule. "
        "The new token is shown once, on the next page.",
        forms.NewToken,
        lambda trial, by, id, form: lifecycle.replace_token(trial, by, current_service().admin_token, id),
    ),
    "withdraw": Action(
        "Withdraw",
        "Nothing more is ever sent. The data so far is kept; only the admin can erase it. For a break, pause instead.",
        forms.Withdrawal,
        lambda trial, by, id, form: lifecycle.withdraw(trial, by, id),
    ),
}
_zones = cache(lambda: sorted(zone for zone in available_timezones() if "/" in zone or zone == "UTC"))


def act(id: str, name: str) -> ResponseReturnValue:
    action, trial = ACTIONS.get(name) or abort(404, "There is no such page."), _as_coordinator()
    with trial.database.reading() as connection:
        row, as_of = find_row(connection, id), AsOf(trial, connection)
    calendar = Calendar.of(row)
    booking = request.args.get("date", type=date.fromisoformat)
    form = action.form(date=booking, timezone=row.timezone, start_date=row.start_date, end_date=row.end_date)
    if forms.is_submitted(form):
        by = form.by(current_staff().name)
        try:
            token = action.make(trial, by, id, form)
        except Refusal as refusal:
            form.refuse(str(refusal), refusal.faults)
        else:
            if action.form is forms.NewToken:
                return render_template("token.html", id=id, token=token, title=f"{id} has a new token")
            return redirect(
                url_for(".participant", id=id, done="saved" if _is_logged(trial, row.key, by) else "same"), 303
            )
    state = state_in_words(calendar, as_of.today(row.timezone))
    return _form_page(form, title=action.title, id=id, state=state, consequence=action.consequence)


def enrol() -> ResponseReturnValue:
    trial, staff = _as_coordinator(), current_staff()
    with trial.database.reading() as connection:
        as_of = AsOf(trial, connection)
        usual_zone = connection.scalar(select(participants.c.timezone).order_by(participants.c.key.desc()).limit(1))
    form, arms = forms.Enrolment(timezone=usual_zone, start_date=as_of.date), as_of.study.arms
    form.arm.choices = [("", "Draw it at random"), *((arm, f"{arm}, which was drawn elsewhere") for arm in arms)]
    if staff.blinded or not arms:
        del form.arm
    if not arms:
        del form.stratum
    if forms.is_submitted(form):
        id, by = form.id.data, form.by(staff.name)
        details = {
            name: form[name].data or None
            for name in ("timezone", "start_date", "end_date", "stratum", "arm")
            if name in form
        }
        try:
            token = _enrol(trial, by, id, details)
        except Refusal as refusal:
            form.refuse(str(refusal), refusal.faults)
        else:
            return render_template("token.html", id=id, token=token, title=f"{id} is enrolled")
    return _form_page(form, title="Enrol", consequence="The participant's token is shown once, on the next page.")


def _enrol(trial: Trial, by: By, id: str, details: dict[str, Any]) -> str | None:
    """The API gives a token again to a repeat. Here only the form that made it can see it."""
    taken = Conflict(f"somebody is already enrolled as {id}. For a lost token, replace it on their page", "id")
    try:
        token, _ = lifecycle.enrol(trial, by, current_service().admin_token, id, **details)
    except Conflict:
        raise taken from None
    with trial.database.reading() as connection:
        key = find_row(connection, id).key
        event = latest_event(connection, key, "enrolment", "token")
    if not _is_logged(trial, key, by):
        raise taken
    return token if event and event.request == by.request else None


def _as_coordinator() -> Trial:
    if current_staff().role != "coordinator":
        abort(403, "Your account can only look. Ask a coordinator to make this change.")
    return current_trial()


def _is_logged(trial: Trial, key: int, by: By) -> bool:
    with trial.database.reading() as connection:
        query = select(events.c.revision).where(events.c.participant == key, events.c.request == by.request)
        return connection.scalar(query) is not None


def _form_page(form: forms.Change, **texts: str) -> ResponseReturnValue:
    page = render_template("action.html", form=form, zones=_zones() if "timezone" in form else (), **texts)
    return page, 422 if request.method == "POST" else 200
