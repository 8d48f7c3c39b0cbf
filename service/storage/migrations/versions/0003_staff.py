"""The staff's accounts, sessions and alerts, and new counts for the weekly checks."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.drop_table("activity")  # The next update fills the new table from the log.
    op.create_table(
        "weeks",
        sa.Column("participant", sa.Integer, nullable=False),
        sa.Column("last_date", sa.Date, nullable=False),
        sa.Column("levels", sa.Integer, nullable=False),
        sa.Column("unchanged", sa.Text, nullable=False),
        sa.Column("counts", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("participant", name=op.f("weeks_key")),
        sa.ForeignKeyConstraint(
            ["participant"], ["participants.key"], name=op.f("weeks_known_participant"), ondelete="CASCADE"
        ),
    )
    op.create_table(
        "accounts",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("password_hash", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("blinded", sa.Boolean, nullable=False),
        sa.Column("disabled", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("login_at", sa.Double),
        sa.PrimaryKeyConstraint("name", name=op.f("accounts_key")),
        sa.CheckConstraint("role IN ('viewer', 'coordinator')", name=op.f("accounts_known_role")),
    )
    op.create_table(
        "sessions",
        sa.Column("token_hash", sa.LargeBinary, nullable=False),
        sa.Column("account", sa.Text, nullable=False),
        sa.Column("credential", sa.LargeBinary, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("token_hash", name=op.f("sessions_key")),
    )
    op.create_table(
        "login_attempts",
        sa.Column("source", sa.LargeBinary, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("source", name=op.f("login_attempts_key")),
    )
    alerts = op.create_table(
        "alerts",
        sa.Column("key", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("checked_at", sa.Double, nullable=False),
        sa.Column("posted", sa.Integer, nullable=False),
        sa.Column("red", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("alerts_key")),
        sa.CheckConstraint("key = 1", name=op.f("alerts_only_one")),
    )
    op.execute(alerts.insert().values(key=1, checked_at=0, posted=0, red=""))
