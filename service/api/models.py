"""Requests and replies. These models check what comes in, and the OpenAPI document is made from them."""

import datetime
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SkipValidation,
    StrictBool,
    create_model,
)

from service.trial.calendar import EARLIEST, LATEST, Absence, parse_timezone
from service.trial.decisions import Reason
from service.trial.events import MAX_REASON
from service.trial.fallback import MAX_DAYS
from service.trial.trial import StudyVersion
from service.trial.values import context_type, number_type

MAX_BATCH = 1000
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


StudyModel = type[Model] | Callable[[StudyVersion], type[Model]]  # some depend on the study in force


def model_for(model: StudyModel, version: StudyVersion) -> type[Model]:
    return model if isinstance(model, type) else model(version)


class ParticipantPath(Model):
    id: Id


class PointPath(ParticipantPath):
    date: Date = Field(description="The participant's own calendar date")
    slot: Slot


class Change(Model):
    reason: str = Field("", max_length=MAX_REASON, description="Why. It is logged, with who made the change and when.")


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


class ScheduleQuery(Model):
    start: Date | None = Field(None, description="By default the participant's today")
    days: int = Field(MAX_DAYS, ge=1, le=MAX_DAYS)


class UpdateRequest(Model):
    through: Date | None = Field(None, description="The last date to learn. By default, all that is due.")


@lru_cache(maxsize=16)
def decision_request(version: StudyVersion) -> type[Model]:
    context: Any = (
        context_type(version.study),
        Field(default_factory=dict, description="An input may be absent or null"),
    )
    return create_model("DecisionRequest", __base__=Model, available=StrictBool, context=context)


@lru_cache(maxsize=16)
def fallback_report(version: StudyVersion) -> type[Model]:
    return create_model(
        "FallbackReport",
        __base__=decision_request(version),
        action=(int, Field(strict=True, ge=0, le=1, description="The schedule's action, or 0 if unavailable")),
        study_version=(int, Field(strict=True, ge=1, le=10**9, description="As the schedule gave it")),
    )


@lru_cache(maxsize=16)
def outcome(version: StudyVersion) -> type[Model]:
    value = (number_type(version.study.outcome.range), Field(description="Untransformed"))
    return create_model("Outcome", __base__=Model, value=value)


@lru_cache(maxsize=16)
def outcome_item(version: StudyVersion) -> type[Model]:
    slot = Annotated[Slot, Field(strict=True)]
    return create_model("OutcomeItem", __base__=outcome(version), participant=Id, date=Date, slot=slot)


@lru_cache(maxsize=16)
def outcome_batch(version: StudyVersion) -> type[Model]:
    item: Any = Annotated[outcome_item(version), SkipValidation]  # each is checked alone, and has its own result
    return create_model("OutcomeBatch", __base__=Model, outcomes=(list[item], Field(max_length=MAX_BATCH)))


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
    state: Literal["active"] | Absence = Field(description="As of the participant's today")


class Enrolled(ParticipantDetails):
    token: str | None = Field(description="Null only in a repeat after the admin token has changed")


class Decision(Model):
    action: Literal[0, 1] = Field(description="1 means: show the suggestion")
    probability: float
    reason: Reason
    day: int | None = Field(description="Null outside the study, where nothing is stored")


class ScheduledDecision(Model):
    date: Date
    slot: Slot
    action: Literal[0, 1]
    probability: float
    reason: Reason


class Schedule(Model):
    study_version: int
    decisions: list[ScheduledDecision]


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
