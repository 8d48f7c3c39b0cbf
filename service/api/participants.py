"""Routes for a participant's life in the trial."""

from typing import Any

from service.api.models import Cancellation, Change, Correction, FromDate, Move, Note, PauseRequest
from service.api.routing import Call, Reply, Routes
from service.api.study_models import details, enrolled, enrolment
from service.trial import lifecycle
from service.trial.calendar import Calendar
from service.trial.events import By
from service.trial.participants import get_participant

route = Routes()
PARTICIPANT = "/v1/participants/<id>"
CHANGED = {200: details, 409: None}


@route(
    "PUT", PARTICIPANT, access="admin", scope="enrol", body=enrolment, replies={201: enrolled, 200: enrolled, 409: None}
)
def enrol(call: Call) -> Reply:
    """Enrol a participant

    A repeat gets 200 and the same token. Different details get 409, as does a named token that did not make the
    enrolment.
    """
    own_only = call.who != "admin"
    token, new = lifecycle.enrol(call.trial, _by(call), call.token, call.path.id, **_given(call), own_only=own_only)
    return 201 if new else 200, _details(call, enrolling=True) | {"token": token}


@route("GET", PARTICIPANT, access="own", replies={200: details})
def show_participant(call: Call) -> Reply:
    """Show a participant"""
    return 200, _details(call)


@route("POST", f"{PARTICIPANT}/pause", access="admin", body=PauseRequest, replies=CHANGED)
def pause(call: Call) -> Reply:
    """Pause a participant

    Suggestions stop at once, or on `date`, and sends already decided are cancelled. This replaces whatever was booked
    from then on. Paused dates leave the day count, so drift and dosage stand still.
    """
    lifecycle.pause(call.trial, _by(call), call.path.id, call.body.date, call.body.until)
    return 200, _details(call)


@route("POST", f"{PARTICIPANT}/resume", access="admin", body=FromDate, replies=CHANGED)
def resume(call: Call) -> Reply:
    """End a pause

    Today, or `date`, becomes the first date back. Pauses booked from then on are called off.
    """
    lifecycle.resume(call.trial, _by(call), call.path.id, call.body.date)
    return 200, _details(call)


@route("POST", f"{PARTICIPANT}/cancel-pause", access="admin", body=Cancellation, replies=CHANGED)
def cancel_pause(call: Call) -> Reply:
    """Call off one booked pause"""
    lifecycle.cancel_pause(call.trial, _by(call), call.path.id, call.body.date)
    return 200, _details(call)


@route("PATCH", PARTICIPANT, access="admin", body=Correction, replies=CHANGED)
def correct_dates(call: Call) -> Reply:
    """Correct a participant's dates"""
    lifecycle.correct_dates(call.trial, _by(call), call.path.id, **_given(call))
    return 200, _details(call)


@route("POST", f"{PARTICIPANT}/notes", access="admin", body=Note, replies={200: details})
def add_note(call: Call) -> Reply:
    """Add a note to a participant's record"""
    lifecycle.add_note(call.trial, By(call.who, call.body.text), call.path.id)
    return 200, _details(call)


@route("PUT", f"{PARTICIPANT}/timezone", access="own", scope="decide", body=Move, replies={200: details})
def change_timezone(call: Call) -> Reply:
    """Change a participant's time zone

    The phone may do this itself when it travels.
    """
    lifecycle.move(call.trial, _by(call), call.path.id, call.body.timezone)
    return 200, _details(call)


@route("POST", f"{PARTICIPANT}/withdraw", access="admin", body=Change, replies={200: details})
def withdraw(call: Call) -> Reply:
    """Withdraw a participant

    Nothing more is sent to them, ever, and sends already decided are cancelled. Their data stays.
    """
    lifecycle.withdraw(call.trial, _by(call), call.path.id)
    return 200, _details(call)


@route("POST", f"{PARTICIPANT}/token", access="admin", body=Change, replies={200: enrolled})
def replace_token(call: Call) -> Reply:
    """Make a new token, and revoke the old one"""
    token = lifecycle.replace_token(call.trial, _by(call), call.service.admin_token, call.path.id)
    return 200, _details(call) | {"token": token}


@route("DELETE", PARTICIPANT, access="admin", replies={204: None})
def erase(call: Call) -> Reply:
    """Erase a participant and all their data

    Their token gets 410 from then on.
    """
    lifecycle.erase(call.trial, call.path.id)
    return 204, None


def _by(call: Call) -> By:
    return By(call.who, call.body.reason or "")


def _given(call: Call) -> dict[str, Any]:
    return {name: getattr(call.body, name) for name in call.body.model_fields_set - {"reason"}}


def _details(call: Call, enrolling: bool = False) -> dict[str, Any]:
    participant = get_participant(call.trial, call.path.id)
    calendar = Calendar.of(participant)
    return {
        **{
            name: getattr(participant, name) for name in ("id", "timezone", "start_date", "end_date", "withdrawal_date")
        },
        "pauses": [{"start": first, "resume": back} for first, back in calendar.pauses],
        "state": calendar.refusal(participant.today(call.trial)) or "active",
        **({"arm": participant.arm} if participant.arm and (enrolling or call.who == "admin") else {}),
    }
