"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "participants",
        sa.Column("key", sa.Integer(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("token_hash", sa.LargeBinary(), nullable=False),
        sa.Column("token_salt", sa.LargeBinary(), nullable=False),
        sa.Column("timezone", sa.Text(), nullable=False),
        sa.Column("start_date", sa.Date(), nullable=False),
        sa.Column("end_date", sa.Date(), nullable=True),
        sa.Column("withdrawal_date", sa.Date(), nullable=True),
        sa.Column("pauses", sa.Text(), server_default="[]", nullable=False),
        sa.Column("enrolled_at", sa.Double(), nullable=False),
        sa.Column("revision", sa.Integer(), server_default="0", nullable=False),
        sa.Column("contact_at", sa.Double(), nullable=True),
        sa.Column("decided_date", sa.Date(), nullable=True),
        sa.Column("decided_slot", sa.Integer(), nullable=True),
        sa.Column("sends", sa.LargeBinary(), nullable=False),
        sa.Column("sends_since", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("changed_date", sa.Date(), nullable=True),
        sa.Column("changed_revision", sa.Integer(), server_default="0", nullable=False),
        sa.Column("learned_date", sa.Date(), nullable=True),
        sa.Column("learned_study_version", sa.Integer(), nullable=True),
        sa.Column("posterior_version", sa.Integer(), server_default="0", nullable=False),
        sa.Column("update_error", sa.Text(), nullable=True),
        sa.CheckConstraint("end_date >= start_date", name=op.f("participants_end_after_start")),
        sa.PrimaryKeyConstraint("key", name=op.f("participants_key")),
        sa.UniqueConstraint("id", name=op.f("participants_unique_id")),
        sa.UniqueConstraint("token_hash", name=op.f("participants_unique_token_hash")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "studies",
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("activated_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("version", name=op.f("studies_key")),
    )
    op.create_table(
        "activity",
        sa.Column("participant", sa.Integer(), nullable=False),
        sa.Column("last_date", sa.Date(), nullable=False),
        sa.Column("days", sa.Integer(), nullable=False),
        sa.Column("points", sa.Integer(), nullable=False),
        sa.Column("fallbacks", sa.Integer(), nullable=False),
        sa.Column("available", sa.Integer(), nullable=False),
        sa.Column("sent", sa.Integer(), nullable=False),
        sa.Column("outcomes", sa.Integer(), nullable=False),
        sa.Column("at_lower_limit", sa.Integer(), nullable=False),
        sa.Column("at_upper_limit", sa.Integer(), nullable=False),
        sa.Column("missing", sa.Integer(), nullable=False),
        sa.Column("missing_input", sa.Text(), nullable=True),
        sa.Column("daily", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["participant"], ["participants.key"], name=op.f("activity_known_participant"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("participant", name=op.f("activity_key")),
    )
    op.create_table(
        "decisions",
        sa.Column("participant", sa.Integer(), nullable=False),
        sa.Column("date", sa.Date(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("fallback", sa.Boolean(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("available", sa.Boolean(), nullable=False),
        sa.Column("context", sa.Text(), nullable=False),
        sa.Column("dosage", sa.Integer(), nullable=True),
        sa.Column("probability", sa.Double(), nullable=False),
        sa.Column("action", sa.SmallInteger(), nullable=False),
        sa.Column("study_version", sa.Integer(), nullable=False),
        sa.Column("posterior_version", sa.Integer(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.CheckConstraint("action IN (0, 1)", name=op.f("decisions_action_is_binary")),
        sa.CheckConstraint(
            "available OR (action = 0 AND probability = 0)", name=op.f("decisions_nothing_sent_if_unavailable")
        ),
        sa.CheckConstraint("probability >= 0 AND probability < 1", name=op.f("decisions_probability_in_range")),
        sa.ForeignKeyConstraint(
            ["participant"], ["participants.key"], name=op.f("decisions_known_participant"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("participant", "date", "slot", "fallback", name=op.f("decisions_key")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "deliveries",
        sa.Column("participant", sa.Integer(), nullable=False),
        sa.Column("date", sa.Date(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("delivered", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["participant"], ["participants.key"], name=op.f("deliveries_known_participant"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("participant", "date", "slot", "revision", name=op.f("deliveries_key")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "events",
        sa.Column("participant", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("details", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["participant"], ["participants.key"], name=op.f("events_known_participant"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("participant", "revision", name=op.f("events_key")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "outcomes",
        sa.Column("participant", sa.Integer(), nullable=False),
        sa.Column("date", sa.Date(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["participant"], ["participants.key"], name=op.f("outcomes_known_participant"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("participant", "date", "slot", "revision", name=op.f("outcomes_key")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "populations",
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("study_version", sa.Integer(), nullable=False),
        sa.Column("participants", sa.Integer(), nullable=False),
        sa.Column("numbers", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["study_version"], ["studies.version"], name=op.f("populations_known_study_version")),
        sa.PrimaryKeyConstraint("version", name=op.f("populations_key")),
    )
    op.create_table(
        "posteriors",
        sa.Column("participant", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("covered_revision", sa.Integer(), nullable=False),
        sa.Column("last_date", sa.Date(), nullable=False),
        sa.Column("last_day", sa.Integer(), nullable=False),
        sa.Column("study_version", sa.Integer(), nullable=False),
        sa.Column("base_version", sa.Integer(), nullable=False),
        sa.Column("population_version", sa.Integer(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("numbers", sa.LargeBinary(), nullable=False),
        sa.Column("statistics", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(
            ["participant"], ["participants.key"], name=op.f("posteriors_known_participant"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("participant", "version", name=op.f("posteriors_key")),
    )
    op.create_table(
        "trials",
        sa.Column("key", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("secret", sa.LargeBinary(), nullable=False),
        sa.Column("rehearsal", sa.Boolean(), nullable=False),
        sa.Column("study_version", sa.Integer(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=True),
        sa.CheckConstraint("key = 1", name=op.f("trials_only_one")),
        sa.ForeignKeyConstraint(["study_version"], ["studies.version"], name=op.f("trials_known_study_version")),
        sa.PrimaryKeyConstraint("key", name=op.f("trials_key")),
    )
