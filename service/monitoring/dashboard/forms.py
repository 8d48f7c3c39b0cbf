"""The forms. What they take is checked by the same types as a request to the API."""

import hashlib
import secrets
from datetime import date
from typing import Any

from flask import abort, request
from flask_wtf import FlaskForm
from pydantic import TypeAdapter
from pydantic import ValidationError as Mismatch
from wtforms import BooleanField, DateField, HiddenField, PasswordField, SelectField, StringField, TextAreaField
from wtforms.validators import DataRequired, EqualTo, InputRequired, Length, Optional, ValidationError

from service.api.models import Id
from service.monitoring.accounts import MAX_PASSWORD, MIN_PASSWORD
from service.trial.calendar import EARLIEST, LATEST, parse_timezone
from service.trial.events import MAX_REASON, By

_ID = TypeAdapter[str](Id)


def is_submitted(form: FlaskForm) -> bool:
    """Whether the form has been sent, and is valid. One without this session's secret is refused outright."""
    is_valid = bool(form.validate_on_submit())
    if form.csrf_token.errors:
        abort(403, "That form was not made for this login, so nothing was changed. Open the page again.")
    return is_valid


def _trimmed(text: str | None) -> str:
    return (text or "").replace("\r\n", "\n").strip()


def _date(label: str, description: str = "", required: bool = False) -> DateField:
    def within_range(form: FlaskForm, field: DateField) -> None:
        if isinstance(field.data, date) and not EARLIEST <= field.data <= LATEST:
            raise ValidationError(f"Expected a date from {EARLIEST} to {LATEST}.")

    return DateField(label, [InputRequired() if required else Optional(), within_range], description=description)


def _timezone() -> StringField:
    def known(form: FlaskForm, field: StringField) -> None:
        try:
            field.data = parse_timezone(field.data.replace(" ", "_"))
        except ValueError:
            raise ValidationError("Choose one from the list, such as America/Detroit.") from None

    hint = "Type the nearest large city, and choose from the list."
    return StringField("Time zone", [DataRequired(), known], [_trimmed], hint, render_kw={"list": "zones"})


def _reason(label: str = "Reason", required: bool = True) -> TextAreaField:
    hint = "It is kept for good, with your name and the time. Blinded staff can read it."
    return TextAreaField(label, [*[DataRequired()] * required, Length(max=MAX_REASON)], [_trimmed], hint)


def _confirmation(label: str) -> BooleanField:
    return BooleanField(label, [InputRequired("Tick this to go on.")])


class Change(FlaskForm):  # type: ignore[misc]
    """A change to a participant. Fields are named as the API's are, so that a refusal finds its field."""

    once = HiddenField(validators=[DataRequired()], default=lambda: secrets.token_hex(16))

    def by(self, who: str) -> By:
        """The same form with the same answers is the same request, however often it is sent."""
        answers = [who, request.path, *(field.data for field in self if field.name != "csrf_token")]
        return By(who, self.reason.data, hashlib.sha256(ascii(answers).encode()).hexdigest()[:32])

    def refuse(self, message: str, faults: list[dict[str, Any]]) -> None:
        for fault in faults or [{"field": None, "detail": message}]:
            errors = self[fault["field"]].errors if fault["field"] in self else self.form_errors
            errors.append(f"{fault['detail'][:1].upper()}{fault['detail'][1:]}.")


class Enrolment(Change):
    id = StringField("Participant id", [DataRequired()], [_trimmed], "A study code, not a name. It cannot be changed.")
    timezone = _timezone()
    start_date = _date("First day", required=True)
    end_date = _date("Last day", "Leave it empty if there is none.")
    stratum = StringField("Stratum", filters=[_trimmed], description="Arms are balanced within each. It may be empty.")
    arm = SelectField("Arm")
    reason = _reason("Note", required=False)
    confirm = _confirmation("I have checked these details. Only the admin can remove a participant.")

    def validate_id(self, field: StringField) -> None:
        try:
            _ID.validate_python(field.data)
        except Mismatch:
            raise ValidationError("Use up to 64 letters, digits and . _ -, starting with a letter or digit.") from None


class Pause(Change):
    date = _date("First paused day", "Leave it empty to stop at once.")
    until = _date("First day back", "Leave it empty if it is not known.")
    reason = _reason()


class Resumption(Change):
    date = _date("First day back", "Leave it empty to resume at once.")
    reason = _reason()


class Cancellation(Change):
    date = _date("First day of the booked pause", required=True)
    reason = _reason()


class Move(Change):
    timezone = _timezone()
    reason = _reason()


class Dates(Change):
    start_date = _date("First day", "It can change only until the first decision.", required=True)
    end_date = _date("Last day", "Leave it empty if there is none.")
    reason = _reason()


class Note(Change):
    reason = _reason("Note")


class NewToken(Change):
    reason = _reason()
    confirm = _confirmation("I understand that the old token stops working at once, and that this cannot be undone.")


class Withdrawal(Change):
    reason = _reason()
    confirm = _confirmation("I understand that a withdrawal cannot be undone.")


class NewPassword(FlaskForm):  # type: ignore[misc]
    current = PasswordField("Current password", [DataRequired()], render_kw={"autocomplete": "current-password"})
    new = PasswordField(
        "New password",
        [DataRequired(), Length(MIN_PASSWORD, MAX_PASSWORD)],
        [_trimmed],
        f"At least {MIN_PASSWORD} characters.",
        render_kw={"autocomplete": "new-password"},
    )
    again = PasswordField(
        "New password again",
        [DataRequired(), EqualTo("new", "The two differ.")],
        [_trimmed],
        render_kw={"autocomplete": "new-password"},
    )
