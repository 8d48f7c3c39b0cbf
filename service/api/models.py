"""Requests and replies. These models check what comes in, and the OpenAPI document is made from them."""

import datetime
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
)

from service.trial.calendar import EARLIEST, LATEST, parse_timezone
from service.trial.events import MAX_REASON
from service.trial.trial import StudyVersion

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def _calendar_date(value: object) -> datetime.date:
    if not (isinstance(value, str) and _ISO_DATE.fullmatch(value)):
        raise ValueError("expected a date written YYYY-MM-DD")
    if not EARLIEST <= (when := datetime.date.fromisoformat(value)) <= LATEST:
        raise ValueError(f"expected a date from {EARLIEST} to {LATEST}")
    return when


Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$", description="Text: 007 is not 7")]
Date = Annotated[datetime.date, BeforeValidator(_calendar_date)]
Slot = Annotated[int, Field(ge=1, le=1440, description="The slot of the day, from 1")]
Timezone = Annotated[
    str,
    AfterValidator(parse_timezone),
    Field(description="An IANA name, or an offset such as +01:00", examples=["America/Detroit"]),
]


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


# Some models depend on the study in force, and on a component's place in it.
StudyModel = type[Model] | Callable[[StudyVersion, int], type[Model]]


def model_for(model: StudyModel, version: StudyVersion, component: int = 0) -> type[Model]:
    return model if isinstance(model, type) else model(version, component)


class ParticipantPath(Model):
    id: Id


class PointPath(ParticipantPath):
    date: Date = Field(description="The participant's own calendar date")
    slot: Slot


class Change(Model):
    reason: str | None = Field(
        None, max_length=MAX_REASON, description="Why. It is logged, with who made the change and when."
    )


class Note(Model):
    text: str = Field(min_length=1, max_length=MAX_REASON)


class Move(Change):
    timezone: Timezone


class Enrolment(Move):
    start_date: Date = Field(description="Day 0")
    end_date: Date | None = Field(None, description="The last date with decisions")


class Correction(Change):
    start_date: Date | None = Field(None, description="It can change only while nothing is decided")
    end_date: Date | None = Field(None, description="Leave it out to keep it. Null means no end.")


class FromDate(Change):
    date: Date | None = Field(None, description="By default, and at the earliest, the participant's today")


class PauseRequest(FromDate):
    until: Date | None = Field(None, description="The first date back, if it is known")


class Cancellation(Change):
    date: Date = Field(description="The date on which the booked pause starts")


class Delivery(Model):
    delivered: StrictBool


class UpdateRequest(Model):
    through: Date | None = Field(None, description="The last date to learn. By default, all that is due.")


class Fault(Model):
    field: str
    detail: str


class Problem(Model):
    """An error, as RFC 9457 lays it out."""

    type: str
    title: str
    status: int
    detail: str
    errors: list[Fault] = []


class Pause(Model):
    start: Date
    resume: Date | None = Field(description="The first date back")


class ParticipantDetails(Model):
    id: Id
    timezone: str
    start_date: Date
    end_date: Date | None
    withdrawal_date: Date | None
    pauses: list[Pause]
    state: Literal["active", "not_started", "paused", "ended", "withdrawn"] = Field(
        description="As of the participant's today"
    )


class Enrolled(ParticipantDetails):
    token: str | None = Field(description="Null only in a repeat after the admin token has changed")


class ItemResult(Model):
    status: int = Field(description="What the item would have got as a request of its own")
    detail: str | None = None
    errors: list[Fault] = []


class BatchResults(Model):
    results: list[ItemResult]


class UpdateResult(Model):
    participants: int
    posteriors: int
    failures: dict[str, str] = Field(description="The cause, for each participant who could not be updated")


class ServedStudy(Model):
    version: int
    rehearsal: bool
    study: dict[str, Any]


class Health(Model):
    status: Literal["ok"]
