"""Components, options, arms, history and caps; retractions and cancellations; who made each change, and why."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

WITHOUT_ROWID = {"sqlite_with_rowid": False}
POINT = ["participant", "date", "component", "slot"]


def upgrade() -> None:
    _participants()
    _log()
    for name in ("actor", "reason", "request"):
        op.add_column("events", sa.Column(name, sa.Text()))
    for table in ("trials", "populations"):
        op.add_column(table, sa.Column("erasures", sa.Integer(), nullable=False, server_default="0"))
    op.create_table(
        "strata",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("drawn", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("strata_key")),
    )
    op.create_table(
        "retired_tokens",
        sa.Column("token_hash", sa.LargeBinary(), nullable=False),
        sa.Column("owner", sa.Integer()),
        sa.PrimaryKeyConstraint("token_hash", name=op.f("retired_tokens_key")),
        sa.ForeignKeyConstraint(
            ["owner"], ["participants.key"], name=op.f("retired_tokens_known_owner"), ondelete="SET NULL"
        ),
        sqlite_with_rowid=False,
    )


def _participants() -> None:
    for name in ("sends", "sends_since", "decided_slot"):  # what takes their place is rebuilt from the log on first use
        op.drop_column("participants", name)
    for column in (
        sa.Column("uncounted", sa.Text(), nullable=False, server_default="[]"),
        sa.Column("arm", sa.Text()),
        sa.Column("stratum", sa.Text()),
        sa.Column("arm_place", sa.Integer()),
        sa.Column("start_revision", sa.Integer(), nullable=False, server_default="0"),
        sa.Column("upgrade_revision", sa.Integer(), nullable=False, server_default="0"),
        sa.Column("decided_slots", sa.LargeBinary()),
        sa.Column("recent_version", sa.Integer()),
        sa.Column("recent_since", sa.Integer()),
        sa.Column("recent", sa.LargeBinary()),
    ):
        op.add_column("participants", column)
    op.execute("UPDATE participants SET uncounted = pauses, upgrade_revision = revision")


def _log() -> None:
    with op.batch_alter_table("decisions", table_kwargs=WITHOUT_ROWID) as table:
        table.add_column(_component())
        table.add_column(sa.Column("capped", sa.Boolean(), nullable=False, server_default=sa.false()))
        table.add_column(sa.Column("chances", sa.LargeBinary()))
        table.add_column(sa.Column("history", sa.Text()))
        table.alter_column("day", nullable=True)
        table.drop_constraint(op.f("decisions_key"), "primary")
        table.create_primary_key(op.f("decisions_key"), [*POINT, "fallback"])
        table.drop_constraint(op.f("decisions_action_is_binary"), "check")
        table.create_check_constraint(op.f("decisions_action_in_range"), "action >= 0 AND action <= 16")
        table.drop_constraint(op.f("decisions_probability_in_range"), "check")
        table.create_check_constraint(op.f("decisions_probability_in_range"), "probability >= 0 AND probability <= 1")
    for name, optional in (("outcomes", "value"), ("deliveries", "delivered")):
        with op.batch_alter_table(name, table_kwargs=WITHOUT_ROWID) as table:
            table.add_column(_component())
            table.alter_column(optional, nullable=True)
            table.drop_constraint(op.f(f"{name}_key"), "primary")
            table.create_primary_key(op.f(f"{name}_key"), [*POINT, "revision"])
    op.add_column("deliveries", sa.Column("cancelled", sa.Boolean(), nullable=False, server_default=sa.false()))


def _component() -> sa.Column[int]:
    return sa.Column("component", sa.SmallInteger(), nullable=False, server_default="0")
