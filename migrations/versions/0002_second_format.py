"""The second format. It only adds columns and tables."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_columns()
    _add_tables()
    _fill_in_runs()
    _fill_in_versions()
    op.create_index("runs_by_rundate", "runs", ["rundate", "number"])
    op.create_index("runs_in_state", "runs", ["state", "number"])
    op.create_index("audit_by_time", "audit", ["at"])
    for column in ("plan", "node", "actor", "action"):
        op.create_index(f"audit_by_{column}", "audit", [column, "id"])
    op.create_index("runs_by_duetime", "runs", ["plan", "duetime"])
    op.create_index("runs_by_slot", "runs", ["plan", "rundate", "slot", "number"])
    op.create_index("runs_by_staleness", "runs", ["stale"])
    op.create_index("links_by_source", "links", ["source_plan", "source_date"])


def _add_columns() -> None:
    added = {
        "sources": [
            sa.Column("language", sa.Integer, nullable=False, server_default="1"),
            sa.Column("is_sent", sa.Boolean, nullable=False, server_default=sa.false()),
        ],
        "tokens": [sa.Column("plans", sa.JSON)],
        "plans": [
            sa.Column("timetables", sa.JSON, nullable=False, server_default="[]"),
            sa.Column("problem", sa.Text),
            sa.Column("onfile", sa.Text),
            sa.Column("gaps", sa.JSON, nullable=False, server_default="[]"),
        ],
        "runs": [
            sa.Column("version", sa.Integer),
            sa.Column("job_types", sa.JSON),
            sa.Column("previous_duetime", sa.Double),
            sa.Column("slot", sa.Double, nullable=False, server_default="0"),
            sa.Column("parameters", sa.JSON),
            sa.Column("stale", sa.Text),
            sa.Column("yielded", sa.Boolean, nullable=False, server_default=sa.false()),
            sa.Column("only", sa.JSON),
            sa.Column("with_downstream", sa.Boolean, nullable=False, server_default=sa.false()),
            sa.Column("regrowths", sa.Integer, nullable=False, server_default="0"),
            sa.Column("duetime", sa.Double, nullable=False, server_default="0"),
            sa.Column("intraday", sa.Boolean, nullable=False, server_default=sa.false()),
            sa.Column("first_passed_at", sa.Double),
            sa.Column("acknowledged_at", sa.Double),
            sa.Column("awaiting", sa.Text),
        ],
        "nodes": [
            sa.Column("stale_at", sa.Double),
            sa.Column("outputs", sa.JSON),
            sa.Column("items", sa.JSON),
            sa.Column("behind", sa.Text),
            sa.Column("redone", sa.Boolean),
            sa.Column("queue", sa.Text),
            sa.Column("locks", sa.JSON),
        ],
        "attempts": [
            sa.Column("warn_at", sa.Double),
            sa.Column("frozen", sa.JSON),
            sa.Column("seen", sa.Text),
            sa.Column("seen_at", sa.Double),
            sa.Column("cpu_seconds", sa.Double),
            sa.Column("peak_memory", sa.BigInteger),
        ],
        "fires": [
            sa.Column("file", sa.Text),
            sa.Column("deferred", sa.Boolean, nullable=False, server_default=sa.false()),
        ],
        "events": [sa.Column("trial", sa.Boolean, nullable=False, server_default=sa.false())],
        "outbox": [sa.Column("refusal", sa.Text)],
    }
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)


def _add_tables() -> None:
    op.create_table(
        "pruned_runs",
        sa.Column("plan", sa.Text, primary_key=True),
        sa.Column("rundate", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("duetime", sa.Double, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("slot", sa.Double, nullable=False),
        sa.Column("trigger", sa.Text, nullable=False),
        sa.Column("parameters", sa.JSON),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("unpassed", sa.JSON, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "pruned_keys",
        sa.Column("plan", sa.Text, primary_key=True),
        sa.Column("request_key", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, nullable=False),
    )
    op.create_table(
        "links",
        sa.Column("run", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("node", sa.Text, primary_key=True),
        sa.Column("plan", sa.Text, nullable=False),
        sa.Column("rundate", sa.Text, nullable=False),
        sa.Column("slot", sa.Double, nullable=False),
        sa.Column("source_plan", sa.Text, primary_key=True),
        sa.Column("source_date", sa.Text, primary_key=True),
        sa.Column("source_slot", sa.Double, primary_key=True),
        sa.Column("source_node", sa.Text),
    )
    op.create_table(
        "arrivals",
        sa.Column("plan", sa.Text, primary_key=True),
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("signature", sa.JSON, nullable=False),
        sa.Column("gone_at", sa.Double),
    )
    op.create_table(
        "maintenance",
        sa.Column("queue", sa.Text, primary_key=True),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("until", sa.Double),
    )
    op.create_table(
        "receipts",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("result", sa.JSON),
    )


def _fill_in_runs() -> None:
    """An old run stands for the time at which it was due. It is intraday if its date had another scheduled run."""
    op.execute("UPDATE runs SET duetime = due_at")
    op.execute(
        """UPDATE runs SET intraday = true WHERE "trigger" = 'schedule' AND EXISTS (
            SELECT 1 FROM runs AS other
            WHERE other.plan = runs.plan AND other.rundate = runs.rundate
                AND other."trigger" = 'schedule' AND other.number <> runs.number)"""
    )
    op.execute("UPDATE runs SET slot = due_at WHERE intraday")
    op.execute("""UPDATE runs SET parameters = given WHERE "trigger" = 'flow' AND CAST(given AS TEXT) <> '{}'""")


def _fill_in_versions() -> None:
    """A text that was loaded twice has two versions. A run has the last one that was loaded before it was made."""
    connection = op.get_bind()
    update = sa.text(
        """UPDATE runs SET version = :version WHERE plan = :plan AND source = :source AND "trigger" <> 'file'
            AND (version IS NULL OR created_at >= :loaded_at)"""
    )
    for plan, versions in connection.execute(
        sa.text("SELECT name, versions FROM plans").columns(versions=sa.JSON)
    ).all():
        for number, version in enumerate(versions, 1):
            connection.execute(update, {"plan": plan, "version": number, **version})
