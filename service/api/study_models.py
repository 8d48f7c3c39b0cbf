"""The requests and replies that depend on the study in force. Each takes it, and a component's place in it.

A study has the fields for options, arms and caps only if it uses them.
"""

from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import Field, SkipValidation, StrictBool, StringConstraints, create_model

from service.api.models import Date, Enrolled, Enrolment, Id, ItemResult, Model, ParticipantDetails, Slot
from service.trial.points import Reason
from service.trial.trial import StudyVersion
from service.trial.values import context_type, outcome_type

MAX_BATCH = 1000
_cached = lru_cache(maxsize=64)


class SentPoint(Model):
    date: Date
    slot: Slot


class Cap(Model):
    """The phone sends nothing at a point that would break this, counting its sends online and offline."""

    per_day: int | None
    gap: int = Field(description="The slots to leave empty on each side of a send, across midnight too")
    slots_per_day: int
    sent: list[SentPoint] = Field(description="The recent sends that the service knows of")


def _named(kind: str, version: StudyVersion, component: int) -> str:
    """Each component's models need names of their own in the OpenAPI document."""
    return kind if component == 0 else f"{kind}_{version.study.names[component]}"


def _action(version: StudyVersion, component: int, description: str) -> Any:
    return int, Field(strict=True, ge=0, le=len(version.options[component]) or 1, description=description)


def _choice(version: StudyVersion, component: int) -> dict[str, Any]:
    """The fields that say what was drawn."""
    options = version.options[component]
    meaning = "0 is nothing, and k the k-th option" if options else "1 means: show the suggestion"
    fields = {"action": _action(version, component, meaning), "probability": float, "reason": Reason}
    return fields | (_option_fields(options) if options else {})


def _option_fields(options: tuple[str, ...]) -> dict[str, Any]:
    return {
        "option": (str | None, Field(description=f"What to show: {', '.join(options)}, or null for nothing")),
        "probabilities": (dict[str, float], Field(description="Each option's chance")),
    }


def _place(version: StudyVersion) -> dict[str, Any]:
    """The fields by which an item of a batch names its decision point."""
    component = Field(None, description=f"One of {', '.join(version.study.names)}; by default the first")
    slot = Annotated[Slot, Field(strict=True)]
    return {"participant": Id, "date": Date, "slot": slot, "component": (str | None, component)}


def _batch(name: str, field: str, item: Any) -> type[Model]:
    unchecked: Any = Annotated[item, SkipValidation]  # each is checked alone, and has its own result
    fields: dict[str, Any] = {field: (list[unchecked], Field(max_length=MAX_BATCH))}
    return create_model(name, __base__=Model, **fields)


@_cached
def enrolment(version: StudyVersion, component: int) -> type[Model]:
    if not version.study.arms:
        return Enrolment
    arm = Field(None, description="Only where it was drawn elsewhere")
    text = StringConstraints(strip_whitespace=True, min_length=1, max_length=64, pattern=r"^[^\x00-\x1f]*$")
    stratum = Field(None, description="Arms are balanced among those who have the same one, such as a site")
    fields: dict[str, Any] = {
        "arm": (Literal[tuple(version.study.arms)] | None, arm),
        "stratum": (Annotated[str, text] | None, stratum),
    }
    return create_model("Enrolment", __base__=Enrolment, **fields)


def _with_arm(base: type[Model], version: StudyVersion) -> type[Model]:
    arm: Any = (str | None, Field(None, description="Given only at enrolment, and to the admin"))
    return create_model(base.__name__, __base__=base, arm=arm) if version.study.arms else base


@_cached
def details(version: StudyVersion, component: int) -> type[Model]:
    return _with_arm(ParticipantDetails, version)


@_cached
def enrolled(version: StudyVersion, component: int) -> type[Model]:
    return _with_arm(Enrolled, version)


@_cached
def _situation(version: StudyVersion) -> type[Model]:
    context: Any = (
        context_type(version.study),
        Field(default_factory=dict, description="An input may be absent or null"),
    )
    return create_model("DecisionRequest", __base__=Model, available=StrictBool, context=context)


def decision_request(version: StudyVersion, component: int) -> type[Model]:
    return _situation(version)


@_cached
def decision(version: StudyVersion, component: int) -> type[Model]:
    day: Any = (int | None, Field(description="Null outside the study"))
    return create_model(_named("Decision", version, component), __base__=Model, **_choice(version, component), day=day)


@_cached
def decision_item(version: StudyVersion, component: int) -> type[Model]:
    return create_model("DecisionItem", __base__=_situation(version), **_place(version))


@_cached
def decision_batch(version: StudyVersion, component: int) -> type[Model]:
    return _batch("DecisionBatch", "decisions", decision_item(version, 0))


@_cached
def decision_results(version: StudyVersion, component: int) -> type[Model]:
    types: dict[str, Any] = {"action": int, "probability": float, "reason": Reason, "day": int}
    if any(version.options):
        types |= {"option": str, "probabilities": dict[str, float]}
    fields: dict[str, Any] = {name: (kind | None, None) for name, kind in types.items()}
    result: Any = create_model("DecisionResult", __base__=ItemResult, **fields)
    return create_model("DecisionResults", __base__=Model, results=list[result])


@_cached
def outcome(version: StudyVersion, component: int) -> type[Model]:
    value = (outcome_type(version.component(component).study.outcome), Field(description="Untransformed"))
    return create_model(_named("Outcome", version, component), __base__=Model, value=value)


@_cached
def outcome_item(version: StudyVersion, component: int) -> type[Model]:
    return create_model("OutcomeItem", __base__=outcome(version, component), **_place(version))


@_cached
def outcome_batch(version: StudyVersion, component: int) -> type[Model]:
    if len(version.slots) == 1:
        return _batch("OutcomeBatch", "outcomes", outcome_item(version, 0))
    return _batch(
        "OutcomeBatch", "outcomes", create_model("OutcomeItem", __base__=Model, value=float, **_place(version))
    )


@_cached
def schedule_query(version: StudyVersion, component: int) -> type[Model]:
    days = version.component(component).study.policy.fallback_days
    fields: dict[str, Any] = {
        "start": (Date | None, Field(None, description="By default the participant's today")),
        "days": (int, Field(days, ge=1, le=days)),
    }
    return create_model(_named("ScheduleQuery", version, component), __base__=Model, **fields)


@_cached
def schedule(version: StudyVersion, component: int) -> type[Model]:
    point: Any = create_model(
        _named("ScheduledDecision", version, component),
        __base__=Model,
        date=Date,
        slot=Slot,
        **_choice(version, component),
    )
    fields: dict[str, Any] = {"study_version": int, "decisions": list[point]}
    if version.component(component).study.policy.cap:
        fields["cap"] = Cap
    return create_model(_named("Schedule", version, component), __base__=Model, **fields)


@_cached
def fallback_report(version: StudyVersion, component: int) -> type[Model]:
    return create_model(
        _named("FallbackReport", version, component),
        __base__=_situation(version),
        action=_action(version, component, "The schedule's action, or 0 if unavailable or capped"),
        study_version=(int, Field(strict=True, ge=1, le=10**9, description="As the schedule gave it")),
        capped=(StrictBool, Field(False, description="Whether the study's cap, if it has one, left no room to send")),
        scheduled=(StrictBool, Field(True, description="False if the phone had no entry to follow at this point")),
    )
