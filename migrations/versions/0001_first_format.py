"""The first format."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "sources",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("job_types", sa.JSON, nullable=False),
        sa.Column("encoding", sa.Text),
    )
    op.create_table(
        "source_files",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("path", sa.Text, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "plans",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("loaded", sa.Boolean, nullable=False),
        sa.Column("versions", sa.JSON, nullable=False),
        sa.Column("files", sa.JSON, nullable=False),
        sa.Column("anchors", sa.JSON, nullable=False),
        sa.Column("cursor", sa.Double, nullable=False),
        sa.Column("disabled", sa.JSON, nullable=False),
        sa.Column("variables", sa.JSON, nullable=False),
        sa.Column("schedule", sa.JSON),
        sa.Column("next_at", sa.Double),
        sa.Column("again_at", sa.Double),
    )
    op.create_table(
        "runs",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("plan", sa.Text, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("rundate", sa.Text, nullable=False),
        sa.Column("trigger", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("paused", sa.Boolean, nullable=False),
        sa.Column("given", sa.JSON, nullable=False),
        sa.Column("variables", sa.JSON, nullable=False),
        sa.Column("storable", sa.JSON, nullable=False),
        sa.Column("stores", sa.Boolean, nullable=False),
        sa.Column("shape", sa.JSON, nullable=False),
        sa.Column("local", sa.Boolean, nullable=False),
        sa.Column("ignore_errors", sa.Boolean, nullable=False),
        sa.Column("waived", sa.JSON, nullable=False),
        sa.Column("troubled", sa.Boolean, nullable=False),
        sa.Column("late", sa.JSON, nullable=False),
        sa.Column("at_risk", sa.JSON, nullable=False),
        sa.Column("started_at", sa.Double),
        sa.Column("ended_at", sa.Double),
        sa.Column("parent", sa.Integer),
        sa.Column("parent_node", sa.Text),
        sa.Column("next_deadline", sa.Double),
        sa.Column("request_key", sa.Text),
    )
    op.create_index("runs_by_date", "runs", ["plan", "rundate", "number"])
    op.create_index("runs_by_deadline", "runs", ["next_deadline"])
    op.create_index("runs_by_plan", "runs", ["plan", "number"])
    op.create_index("runs_by_request", "runs", ["plan", "request_key"], unique=True)
    op.create_index("runs_by_state", "runs", ["state", "ended_at"])
    op.create_table(
        "nodes",
        sa.Column("run", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("node", sa.Text, primary_key=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("errors", sa.Integer, nullable=False),
        sa.Column("reschedules", sa.Integer, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("cycle", sa.Integer, nullable=False),
        sa.Column("between_passes", sa.Boolean, nullable=False),
        sa.Column("warned", sa.Boolean, nullable=False),
        sa.Column("held", sa.Boolean, nullable=False),
        sa.Column("released", sa.Boolean, nullable=False),
        sa.Column("awaiting", sa.Text),
        sa.Column("waiting_since", sa.Double),
        sa.Column("wake_at", sa.Double),
        sa.Column("started_at", sa.Double),
        sa.Column("ended_at", sa.Double),
        sa.Column("exit_code", sa.Integer),
        sa.Column("outcome", sa.Text),
        sa.Column("verdict", sa.Text),
        sa.Column("halt", sa.Text),
        sa.Column("child", sa.Integer),
        sa.Column("replaced", sa.JSON),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "attempts",
        sa.Column("run", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("node", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("command", sa.Text, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("origin", sa.Text, nullable=False),
        sa.Column("slots", sa.Integer, nullable=False),
        sa.Column("locks", sa.JSON, nullable=False),
        sa.Column("grace", sa.Double, nullable=False),
        sa.Column("key", sa.Text),
        sa.Column("agent", sa.Text),
        sa.Column("queue", sa.Text),
        sa.Column("queued_at", sa.Double),
        sa.Column("stop", sa.Text),
        sa.Column("ended_at", sa.Double),
        sa.Column("exit_code", sa.Integer),
        sa.Column("outcome", sa.Text),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "fires",
        sa.Column("plan", sa.Text, primary_key=True),
        sa.Column("due_at", sa.Double, primary_key=True),
        sa.Column("result", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("late", sa.Boolean, nullable=False),
        sa.Column("run", sa.Integer),
    )
    op.create_index("fires_by_result", "fires", ["result", "due_at"])
    op.create_table(
        "events",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("rundate", sa.Text, primary_key=True),
        sa.Column("sent_at", sa.Double, nullable=False),
    )
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("plan", sa.Text),
        sa.Column("run", sa.Integer),
        sa.Column("node", sa.Text),
    )
    op.create_index("audit_by_run", "audit", ["run"])
    op.create_table(
        "outbox",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("channel", sa.Text, nullable=False),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("plan", sa.Text),
        sa.Column("run", sa.Integer),
        sa.Column("node", sa.Text),
    )
    op.create_table(
        "tokens",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double),
    )
    op.create_index("tokens_by_digest", "tokens", ["digest"], unique=True)
