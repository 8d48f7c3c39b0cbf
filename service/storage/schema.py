"""The tables. A change here needs a migration in `migrations/versions/`; a test compares the two.

Whatever happens to a participant raises their `revision` by one, under their row lock, and adds one row that bears the
new number to `decisions`, `outcomes`, `deliveries`, `events` or `posteriors`. Those rows never change, so "the log as
it stood then" is the rows up to a revision. Dates are the participant's own; columns named `*_at` are Unix seconds.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Date,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
)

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
    Column("enrolled_at", Double, nullable=False),
    Column("revision", Integer, nullable=False, server_default="0"),
    # The rest follows from the log. It is kept here so that a decision, an update or a check need not search for it.
    Column("contact_at", Double),  # when the last decision or outcome was stored
    Column("decided_date", Date),  # with `decided_slot`, the latest decision point in the log
    Column("decided_slot", Integer),
    Column("sends", LargeBinary, nullable=False),  # int64 grid times of the suggestions sent since `sends_since`
    Column("sends_since", BigInteger, nullable=False, server_default="0"),
    Column("changed_date", Date),  # the earliest date with news for the posterior since the last update
    Column("changed_revision", Integer, nullable=False, server_default="0"),  # when the latest such news came
    Column("learned_date", Date),  # the update has been through this date, under `learned_study_version`
    Column("learned_study_version", Integer),
    Column("posterior_version", Integer, nullable=False, server_default="0"),
    Column("update_error", Text),  # why the last update failed for this participant
    CheckConstraint("end_date >= start_date", name="end_after_start"),
    sqlite_autoincrement=True,  # the key of someone erased is never given out again
)

events = Table(
    "events",
    metadata,
    _participant(),
    Column("revision", Integer, primary_key=True),
    Column("kind", Text, nullable=False),  # enrolment, pause, resumption, timezone, withdrawal, token
    Column("details", Text, nullable=False),  # JSON
    Column("created_at", Double, nullable=False),
    sqlite_with_rowid=False,
)

# A decision point has the service's decision, the phone's fallback report, or both, and then the report is what counts.
decisions = Table(
    "decisions",
    metadata,
    _participant(),
    Column("date", Date, primary_key=True),
    Column("slot", Integer, primary_key=True),
    Column("fallback", Boolean, primary_key=True),
    Column("revision", Integer, nullable=False),
    Column("day", Integer, nullable=False),
    Column("available", Boolean, nullable=False),
    Column("context", Text, nullable=False),  # JSON, as the phone sent it
    Column("dosage", Integer),  # null in a fallback report, as is `posterior_version`
    Column("probability", Double, nullable=False),
    Column("action", SmallInteger, nullable=False),
    Column("study_version", Integer, nullable=False),
    Column("posterior_version", Integer),  # 0 is the prior
    Column("created_at", Double, nullable=False),
    CheckConstraint("action IN (0, 1)", name="action_is_binary"),
    CheckConstraint("probability >= 0 AND probability < 1", name="probability_in_range"),
    CheckConstraint("available OR (action = 0 AND probability = 0)", name="nothing_sent_if_unavailable"),
    sqlite_with_rowid=False,
)

outcomes = Table(
    "outcomes",
    metadata,
    _participant(),
    Column("date", Date, primary_key=True),
    Column("slot", Integer, primary_key=True),
    Column("revision", Integer, primary_key=True),  # the highest counts
    Column("value", Double, nullable=False),
    Column("created_at", Double, nullable=False),
    sqlite_with_rowid=False,
)

deliveries = Table(
    "deliveries",
    metadata,
    _participant(),
    Column("date", Date, primary_key=True),
    Column("slot", Integer, primary_key=True),
    Column("revision", Integer, primary_key=True),  # the highest counts
    Column("delivered", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
    sqlite_with_rowid=False,
)

populations = Table(
    "populations",
    metadata,
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("study_version", Integer, ForeignKey("studies.version"), nullable=False),
    Column("participants", Integer, nullable=False),
    Column("numbers", LargeBinary, nullable=False),  # float64
    Column("created_at", Double, nullable=False),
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
    Column("numbers", LargeBinary, nullable=False),  # float64: the mean, then the packed covariance
    Column("statistics", LargeBinary),
)

# Counts of decision points over the seven dates that end at `last_date`, kept by the update for the health checks.
activity = Table(
    "activity",
    metadata,
    _participant(),
    Column("last_date", Date, nullable=False),
    Column("days", Integer, nullable=False),  # how many of the seven were in the study and not paused
    Column("points", Integer, nullable=False),
    Column("fallbacks", Integer, nullable=False),
    Column("available", Integer, nullable=False),  # the remaining counts are among these
    Column("sent", Integer, nullable=False),
    Column("outcomes", Integer, nullable=False),
    Column("at_lower_limit", Integer, nullable=False),
    Column("at_upper_limit", Integer, nullable=False),
    Column("missing", Integer, nullable=False),  # how often `missing_input`, the input most often missing, was
    Column("missing_input", Text),
    Column("daily", LargeBinary, nullable=False),  # the same counts date by date, from which the week moves on
)
