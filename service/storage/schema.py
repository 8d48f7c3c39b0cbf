"""The tables. A change here needs a migration in `migrations/versions/`; a test compares the two.

Whatever happens to a participant raises their `revision` by one, under their row lock, and adds one row that bears the
new number to `decisions`, `outcomes`, `deliveries`, `events` or `posteriors`. Those rows never change, so "the log as
it stood then" is the rows up to a revision. Dates are the participant's own; columns named `*_at` are Unix seconds.
"""

from typing import Any

from sqlalchemy import (
    Boolean,
    CheckConstraint,
    Column,
    Date,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    SmallInteger,
    Table,
    Text,
    false,
)
from sqlalchemy.schema import SchemaItem

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_key",
        "uq": "%(table_name)s_unique_%(column_0_name)s",
        "fk": "%(table_name)s_known_%(column_0_name)s",
        "ck": "%(table_name)s_%(constraint_name)s",
    }
)


def _participant() -> Column[int]:
    return Column("participant", Integer, ForeignKey("participants.key", ondelete="CASCADE"), primary_key=True)


def _point(last: Column[Any]) -> list[SchemaItem]:
    """What names a decision point, and a key of that and one more column. `component` counts in the study's order."""
    return [
        Column("participant", Integer, ForeignKey("participants.key", ondelete="CASCADE")),
        Column("date", Date),
        Column("component", SmallInteger, server_default="0"),
        Column("slot", Integer),
        last,
        PrimaryKeyConstraint("participant", "date", "component", "slot", last.name),
    ]


studies = Table(
    "studies",
    metadata,
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("text", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("activated_at", Double),  # null for an amendment that has not finished
)

trials = Table(
    "trials",
    metadata,
    Column("key", Integer, primary_key=True, autoincrement=False),
    Column("secret", LargeBinary, nullable=False),
    Column("rehearsal", Boolean, nullable=False),
    Column("study_version", Integer, ForeignKey("studies.version"), nullable=False),
    Column("updated_at", Double),  # when an update last finished, even with nothing to learn
    Column("erasures", Integer, nullable=False, server_default="0"),
    CheckConstraint("key = 1", name="only_one"),
)

participants = Table(
    "participants",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("token_hash", LargeBinary, nullable=False, unique=True),
    Column("token_salt", LargeBinary, nullable=False),
    Column("timezone", Text, nullable=False),
    Column("start_date", Date, nullable=False),
    Column("end_date", Date),
    Column("withdrawal_date", Date),
    Column("pauses", Text, nullable=False, server_default="[]"),  # JSON: [first paused date, first date back or null]
    Column("uncounted", Text, nullable=False, server_default="[]"),  # likewise: paused dates that are no study days
    Column("arm", Text),
    Column("stratum", Text),
    Column("arm_place", Integer),  # in the stratum's sequence of arms, from 0; null if the arm was drawn elsewhere
    Column("enrolled_at", Double, nullable=False),
    Column("revision", Integer, nullable=False, server_default="0"),
    Column("start_revision", Integer, nullable=False, server_default="0"),  # earlier posteriors had another start date
    Column("upgrade_revision", Integer, nullable=False, server_default="0"),  # rows up to here are from release 0.1.0
    # The rest follows from the log. It is kept here so that a decision, an update or a check need not search for it.
    Column("contact_at", Double),  # when the last decision or outcome was stored
    Column("decided_date", Date),  # the latest date in `decisions`
    Column("decided_slots", LargeBinary),  # uint16: each component's latest slot on that date; null if unknown
    Column("recent", LargeBinary),  # what the next decisions need of the log, from day `recent_since` on
    Column("recent_since", Integer),
    Column("recent_version", Integer),  # the study version that `recent` is for; under any other it is read afresh
    Column("changed_date", Date),  # the earliest date with news for the posterior since the last update
    Column("changed_revision", Integer, nullable=False, server_default="0"),  # when the latest such news came
    Column("learned_date", Date),  # the update has been through this date, under `learned_study_version`
    Column("learned_study_version", Integer),
    Column("posterior_version", Integer, nullable=False, server_default="0"),
    Column("update_error", Text),  # why the last update failed for this participant
    CheckConstraint("end_date >= start_date", name="end_after_start"),
    sqlite_autoincrement=True,  # the key of someone erased is never given out again
)

# How many arms each stratum has drawn. An erasure does not give a place back.
strata = Table("strata", metadata, Column("name", Text, primary_key=True), Column("drawn", Integer, nullable=False))

# Tokens that no longer work. One with no owner was that of somebody who has been erased.
retired_tokens = Table(
    "retired_tokens",
    metadata,
    Column("token_hash", LargeBinary, primary_key=True),
    Column("owner", Integer, ForeignKey("participants.key", ondelete="SET NULL")),
    sqlite_with_rowid=False,
)

# The kinds are enrolment, pause, resumption, cancellation (of a pause), dates, timezone, withdrawal, token and note.
events = Table(
    "events",
    metadata,
    _participant(),
    Column("revision", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("details", Text, nullable=False),  # JSON
    Column("created_at", Double, nullable=False),
    Column("actor", Text),  # null in rows from release 0.1.0
    Column("reason", Text),
    Column("request", Text),  # a form's one-time key, by which a second submission is known
    sqlite_with_rowid=False,
)

# A decision point has the service's decision, the phone's fallback report, or both, and then the report is what counts.
decisions = Table(
    "decisions",
    metadata,
    *_point(Column("fallback", Boolean)),
    Column("revision", Integer, nullable=False),
    Column("day", Integer),  # null in a fallback report for a date that is no study day
    Column("available", Boolean, nullable=False),
    Column("capped", Boolean, nullable=False, server_default=false()),  # unavailable only because of a cap
    Column("context", Text, nullable=False),  # JSON, as the phone sent it
    Column("history", Text),  # JSON: the study's history values by name, if it has any
    Column("dosage", Integer),  # null in a fallback report, as is `posterior_version`
    Column("probability", Double, nullable=False),  # that anything is sent
    Column("chances", LargeBinary),  # float64: each option's probability, where there are several
    Column("action", SmallInteger, nullable=False),  # 0 for nothing, or the number of an option
    Column("study_version", Integer, nullable=False),
    Column("posterior_version", Integer),  # 0 is the prior
    Column("created_at", Double, nullable=False),
    CheckConstraint("action >= 0 AND action <= 16", name="action_in_range"),
    CheckConstraint("probability >= 0 AND probability <= 1", name="probability_in_range"),
    CheckConstraint("available OR (action = 0 AND probability = 0)", name="nothing_sent_if_unavailable"),
    sqlite_with_rowid=False,
)

outcomes = Table(
    "outcomes",
    metadata,
    *_point(Column("revision", Integer)),  # the highest counts
    Column("value", Double),  # null makes the outcome missing again
    Column("created_at", Double, nullable=False),
    sqlite_with_rowid=False,
)

deliveries = Table(
    "deliveries",
    metadata,
    *_point(Column("revision", Integer)),  # the highest counts
    Column("delivered", Boolean),  # null where a cancellation is undone, and nothing else is known
    Column("cancelled", Boolean, nullable=False, server_default=false()),  # the service took the send back
    Column("created_at", Double, nullable=False),
    sqlite_with_rowid=False,
)

populations = Table(
    "populations",
    metadata,
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("study_version", Integer, ForeignKey("studies.version"), nullable=False),
    Column("participants", Integer, nullable=False),
    Column("numbers", LargeBinary, nullable=False),  # float64, each component's in turn
    Column("created_at", Double, nullable=False),
    Column("erasures", Integer, nullable=False, server_default="0"),  # the trial's count when this was estimated
)

posteriors = Table(
    "posteriors",
    metadata,
    _participant(),
    Column("version", Integer, primary_key=True),  # 1, 2, ... for each participant
    Column("revision", Integer, nullable=False),
    Column("covered_revision", Integer, nullable=False),  # it has learned the log up to here, through `last_day`
    Column("last_date", Date, nullable=False),
    Column("last_day", Integer, nullable=False),
    Column("study_version", Integer, nullable=False),
    Column("base_version", Integer, nullable=False),  # the posterior that it went on from; 0 is the prior
    Column("population_version", Integer),  # with `statistics`, only under pooling
    Column("created_at", Double, nullable=False),
    Column("numbers", LargeBinary, nullable=False),  # float64, each component's in turn, as `policy` lays them out
    Column("statistics", LargeBinary),
)
