"""The first store format."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "alerts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("severity", sa.Text(), nullable=False),
        sa.Column("broker", sa.Text(), nullable=False),
        sa.Column("vhost", sa.Text()),
        sa.Column("queue", sa.Text()),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("resolved_at", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("alerts_open", "alerts", ["key"], unique=True, sqlite_where=sa.text("resolved_at IS NULL"))
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("why", sa.Text()),
        sa.Column("counts", sa.Text(), nullable=False),
        sa.Column("job_id", sa.Integer()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("audit_by_time", "audit", ["at"])
    op.create_table(
        "brokers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("facts", sa.Text(), nullable=False),
        sa.Column("read_at", sa.Double()),
        sa.Column("error", sa.Text()),
        sa.Column("warning", sa.Text()),
        sa.Column("troubled_passes", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "edits",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("job_id"),
    )
    op.create_table(
        "job_items",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("letter_id", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("at", sa.Double()),
        sa.Column("came_back_as", sa.Integer()),
        sa.PrimaryKeyConstraint("job_id", "letter_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("dlq_id", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("order", sa.Text(), nullable=False),
        sa.Column("up_to", sa.Integer(), nullable=False),
        sa.Column("unread", sa.Integer(), nullable=False),
        sa.Column("unread_at_start", sa.Integer(), nullable=False),
        sa.Column("unread_outcome", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sa.Column("reason", sa.Text()),
        sa.Column("notes", sa.Text(), nullable=False),
        sa.Column("progress", sa.Text(), nullable=False),
        sa.Column("came_back", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("token", name="jobs_by_token"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "leases",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("pid", sa.Integer(), nullable=False),
        sa.Column("process_started_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "letters",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("dlq_id", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("attempts", sa.Integer()),
        sa.Column("failed_at", sa.Double()),
        sa.Column("first_seen_at", sa.Double(), nullable=False),
        sa.Column("removed_at", sa.Double()),
        sa.Column("ended_at", sa.Double()),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("group_id", sa.Text()),
        sa.Column("user_id", sa.Text()),
        sa.Column("transient", sa.Boolean(), nullable=False),
        sa.Column("had_deadline", sa.Boolean(), nullable=False),
        sa.Column("replays", sa.Integer(), nullable=False),
        sa.Column("first_id", sa.Integer()),
        sa.Column("doubt", sa.Text()),
        sa.Column("job_id", sa.Integer()),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sa.Column("content_key", sa.LargeBinary(), nullable=False),
        sa.Column("unique_key", sa.LargeBinary()),
        sa.Column("awaited_key", sa.LargeBinary()),
        sa.Column("sent_by", sa.Integer()),
        sa.Column("sent_to", sa.Text()),
        sa.Column("unsettled", sa.Integer()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "letters_by_awaited_key", "letters", ["awaited_key"], sqlite_where=sa.text("awaited_key IS NOT NULL")
    )
    op.create_index("letters_by_dlq", "letters", ["dlq_id", "state"])
    op.create_index("letters_by_first_id", "letters", ["first_id"], sqlite_where=sa.text("first_id IS NOT NULL"))
    op.create_index("letters_by_unique_key", "letters", ["unique_key"], sqlite_where=sa.text("unique_key IS NOT NULL"))
    op.create_index("letters_by_unsettled", "letters", ["unsettled"], sqlite_where=sa.text("unsettled IS NOT NULL"))
    op.create_table(
        "messages",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("envelope", sa.LargeBinary(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "notifications",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("payload", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "queues",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("broker", sa.Text(), nullable=False),
        sa.Column("vhost", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("facts", sa.Text(), nullable=False),
        sa.Column("pairing", sa.Text(), nullable=False),
        sa.Column("age", sa.Text(), nullable=False),
        sa.Column("flow", sa.Text(), nullable=False),
        sa.Column("trail", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("missing_since", sa.Double()),
        sa.Column("deleted", sa.Boolean(), nullable=False),
        sa.Column("viewed_at", sa.Double(), nullable=False),
        sa.Column("cloudwatch", sa.Text()),
        sa.Column("dlq", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("broker", "vhost", "name", name="queues_by_key"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "samples",
        sa.Column("step_s", sa.Integer(), nullable=False),
        sa.Column("t", sa.BigInteger(), nullable=False),
        sa.Column("queue_id", sa.Integer(), nullable=False),
        sa.Column("ready", sa.BigInteger()),
        sa.Column("in_flight", sa.BigInteger()),
        sa.Column("delayed", sa.BigInteger()),
        sa.Column("captured", sa.BigInteger(), nullable=False),
        sa.Column("age_s", sa.Double()),
        sa.Column("retry_rate", sa.Double()),
        sa.Column("rate_in", sa.Double()),
        sa.Column("rate_out", sa.Double()),
        sa.Column("consumers", sa.Integer()),
        sa.PrimaryKeyConstraint("step_s", "t", "queue_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "tallies",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "ticks",
        sa.Column("step_s", sa.Integer(), nullable=False),
        sa.Column("t", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("step_s", "t"),
        sqlite_with_rowid=False,
    )
