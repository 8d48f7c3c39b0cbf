"""The tables behind `status` and the dashboard. Nothing in the trial's record rests on them."""

from sqlalchemy import Boolean, CheckConstraint, Column, Date, Double, ForeignKey, Integer, LargeBinary, Table, Text

from service.storage.schema import metadata

# Each participant's last seven learned dates, kept by the update, with what the weekly checks make of them.
weeks = Table(
    "weeks",
    metadata,
    Column("participant", Integer, ForeignKey("participants.key", ondelete="CASCADE"), primary_key=True),
    Column("last_date", Date, nullable=False),
    Column("levels", Integer, nullable=False),  # two bits for each of `monitoring.rules.RULES`
    Column("unchanged", Text, nullable=False),  # the indexes, with commas, of measures that had one value all week
    Column("counts", LargeBinary, nullable=False),  # seven records of `monitoring.counts.Layout.dtype`
)

accounts = Table(
    "accounts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("password_hash", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("blinded", Boolean, nullable=False),
    Column("disabled", Boolean, nullable=False),  # an account is never deleted, so a name in the log means one person
    Column("created_at", Double, nullable=False),
    Column("login_at", Double),
    CheckConstraint("role IN ('viewer', 'coordinator')", name="known_role"),
)

sessions = Table(
    "sessions",
    metadata,
    Column("token_hash", LargeBinary, primary_key=True),
    Column("account", Text, nullable=False),  # a name in `accounts`, or that of a login which the settings give
    Column("credential", LargeBinary, nullable=False),  # a digest of the password's stored form at the login
    Column("expires_at", Double, nullable=False),
)

login_attempts = Table(
    "login_attempts",
    metadata,
    Column("source", LargeBinary, primary_key=True),  # a digest, since a password may be typed as the name
    Column("attempts", Integer, nullable=False),
    Column("expires_at", Double, nullable=False),
)

alerts = Table(
    "alerts",
    metadata,
    Column("key", Integer, primary_key=True, autoincrement=False),
    Column("checked_at", Double, nullable=False),  # when a server last took its turn
    Column("posted", Integer, nullable=False),  # how many alerts the webhook has accepted
    Column("red", Text, nullable=False),  # the checks, with commas, that it knows to be red
    CheckConstraint("key = 1", name="only_one"),
)
