"""For a phone with no connection: a schedule to fetch ahead, and reports of what it did with it."""

import json
from collections.abc import Iterator
from datetime import date, timedelta

from sqlalchemy import bindparam, select

from service.storage.schema import decisions, events, studies
from service.storage.statements import Entry
from service.trial.calendar import ONE_DAY, Calendar, Span, format_spans, local_time, without
from service.trial.decisions import (
    CHANGED,
    DECIDED,
    Decision,
    check_date,
    check_slot,
    log_row,
    stored_decisions,
    why_stopped,
)
from service.trial.draws import uniform_draw
from service.trial.participants import Participant, get_participant
from service.trial.refusals import Conflict, Invalid
from service.trial.sends import Sends
from service.trial.trial import StudyVersion, Trial
from service.trial.values import Context

MAX_DAYS = 3
_REPORT = Entry(decisions, DECIDED | CHANGED | {"uncounted": bindparam("new_uncounted")}, guarded=True)
_SERVED = select(studies.c.version).where(studies.c.version == bindparam("version"), studies.c.activated_at > 0)
_EVENTS = (
    select(*events.c["kind", "details", "created_at"])
    .where(events.c.participant == bindparam("participant"))
    .order_by(events.c.revision)
)
_CALENDAR_EVENTS = {"pause", "resumption", "dates", "withdrawal"}


def schedule(
    trial: Trial, participant: Participant, start: date | None, days: int
) -> Iterator[tuple[date, int, Decision]]:
    """The date, slot and decision of each point for some days from `start`, by default today. Nothing is stored."""
    start = start or participant.today(trial)
    check_date(trial, participant, start, "start")
    version, calendar = trial.version(participant.study_version), Calendar.of(participant)
    for when in (start + timedelta(days=offset) for offset in range(days)):
        absence = why_stopped(trial, participant, calendar, when)
        for slot in range(1, version.study.slots_per_day + 1):
            drawn = Decision(0, 0.0, absence) if absence else _drawn(trial, version, participant, when, slot)
            yield when, slot, drawn


def report(
    trial: Trial,
    participant: Participant,
    when: date,
    slot: int,
    available: bool,
    context: Context,
    action: int,
    study_version: int,
) -> tuple[Decision, bool]:
    """Log a point at which the phone followed the schedule of a study version. Returns it, and whether it is new.

    The action is redrawn here, so a phone can report only what the randomization chose.
    """
    while True:
        version = trial.version(participant.study_version)
        check_slot(version, slot)
        if (stored := stored_decisions(trial, participant, when, slot)) and stored[-1].reason == "fallback":
            return stored[-1], False
        calendar = Calendar.of(participant)
        absence = calendar.absence(when)
        _check_enrolled(trial, participant, when)
        if absence and not _changed_since_schedule(trial, participant, when):
            return Decision(0, 0.0, absence), False
        if when > participant.today(trial):
            check_date(trial, participant, when, "date")
        if study_version != version.number and not trial.database.fetch(_SERVED, {"version": study_version}):
            raise Invalid(f"no schedule was made under version {study_version}", "study_version")

        if when > (participant.decided_date or date.min):  # no later day is in the log, so this date can have its own
            calendar = calendar._replace(uncounted=without(calendar.uncounted, Span(when, when + ONE_DAY)))
        day = calendar.day(when) if calendar.counts(when) else None
        decision = Decision(0, 0.0, "fallback", day)
        if available:
            decision = _drawn(trial, trial.version(study_version), participant, when, slot)._replace(day=day)
        if action != decision.action:
            source = "in the schedule" if available else "for someone unavailable"
            raise Conflict(f"expected {decision.action}, as {source}", "action")

        sends = Sends.around(trial, version, participant, version.time(calendar.day(when), slot))
        kept = {} if absence == "withdrawn" else context
        row = log_row(trial, participant, when, slot, available, kept, decision, sends)
        row["new_uncounted"] = format_spans(calendar.uncounted)
        if day is None:
            row["new_recent_version"] = None
        row.update(dosage=None, study_version=study_version, posterior_version=None)
        if trial.database.append(_REPORT, [row])[0]:
            return decision, True
        participant = get_participant(trial, participant.id)


def _check_enrolled(trial: Trial, participant: Participant, when: date) -> None:
    """A start date may lie before the enrolment, but no phone can have had a schedule then."""
    if trial.rehearsal or when >= local_time(participant.timezone, participant.enrolled_at).date():
        return
    for kind, details, enrolled_at in trial.database.fetch(_EVENTS, {"participant": participant.key}):
        if kind == "enrolment" and when < (first := local_time(json.loads(details)["timezone"], enrolled_at).date()):
            raise Invalid(f"{when} is before the enrolment, on {first}, so there was no schedule to follow", "date")


def _changed_since_schedule(trial: Trial, participant: Participant, when: date) -> bool:
    """Whether a date that is now outside the study may have been inside it when the phone fetched its schedule."""
    earliest = when - timedelta(days=MAX_DAYS + 1)  # a schedule can start tomorrow, and the zone can change
    return any(
        kind in _CALENDAR_EVENTS and (trial.rehearsal or local_time(participant.timezone, moment).date() >= earliest)
        for kind, _, moment in trial.database.fetch(_EVENTS, {"participant": participant.key})
    )


def _drawn(trial: Trial, version: StudyVersion, participant: Participant, when: date, slot: int) -> Decision:
    probability = version.study.policy.clipped_fallback_probability
    draw = uniform_draw(trial.secret, participant.id, when, slot, fallback=True)
    return Decision(int(draw < probability), probability, "fallback")
