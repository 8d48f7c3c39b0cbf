"""Routes for a participant's life in the trial."""

from typing import Any

from service.api.models import Enrolled, Enrolment, FromDate, Move, ParticipantDetails
from service.api.routing import Call, Reply, Routes
from service.trial import lifecycle
from service.trial.calendar import Calendar
from service.trial.participants import get_participant

route = Routes()
PARTICIPANT = "/v1/participants/<id>"


@route("PUT", PARTICIPANT, access="admin", body=Enrolment, replies={201: Enrolled, 200: Enrolled, 409: None})
def enrol(call: Call) -> Reply:
    """Enrol a participant

    A repeat gets 200 and the same token. Different details get 409.
    """
    token, new = lifecycle.enrol(call.trial, call.service.admin_token, call.path.id, **dict(call.body))
    return 201 if new else 200, _details(call) | {"token": token}


@route("GET", PARTICIPANT, access="own", replies={200: ParticipantDetails})
def show_participant(call: Call) -> Reply:
    """Show a participant"""
    return 200, _details(call)


@route("POST", f"{PARTICIPANT}/pause", access="admin", body=FromDate, replies={200: ParticipantDetails})
def pause(call: Call) -> Reply:
    """Pause a participant

    Paused dates leave the day count, so drift and dosage stand still. The reply says when the pause starts.
    """
    lifecycle.pause(call.trial, call.path.id, call.body.date)
    return 200, _details(call)


@route("POST", f"{PARTICIPANT}/resume", access="admin", body=FromDate, replies={200: ParticipantDetails})
def resume(call: Call) -> Reply:
    """End a pause"""
    lifecycle.resume(call.trial, call.path.id, call.body.date)
    return 200, _details(call)


@route("PUT", f"{PARTICIPANT}/timezone", access="own", body=Move, replies={200: ParticipantDetails})
def change_timezone(call: Call) -> Reply:
    """Change a participant's time zone

    The phone may do this itself when it travels.
    """
    lifecycle.move(call.trial, call.path.id, call.body.timezone)
    return 200, _details(call)


@route("POST", f"{PARTICIPANT}/withdraw", access="admin", replies={200: ParticipantDetails})
def withdraw(call: Call) -> Reply:
    """Withdraw a participant

    Nothing more is decided for them, ever. Their data stays.
    """
    lifecycle.withdraw(call.trial, call.path.id)
    return 200, _details(call)


@route("POST", f"{PARTICIPANT}/token", access="admin", replies={200: Enrolled})
def replace_token(call: Call) -> Reply:
    """Make a new token, and revoke the old one"""
    token = lifecycle.replace_token(call.trial, call.service.admin_token, call.path.id)
    return 200, _details(call) | {"token": token}


@route("DELETE", PARTICIPANT, access="admin", replies={204: None})
def erase(call: Call) -> Reply:
    """Erase a participant and all their data"""
    lifecycle.erase(call.trial, call.path.id)
    return 204, None


def _details(call: Call) -> dict[str, Any]:
    participant = get_participant(call.trial, call.path.id)
    calendar = Calendar.of(participant)
    return {
        **{
            name: getattr(participant, name) for name in ("id", "timezone", "start_date", "end_date", "withdrawal_date")
        },
        "pauses": [{"start": first, "resume": back} for first, back in calendar.pauses],
        "state": calendar.refusal(participant.today(call.trial)) or "active",
    }
