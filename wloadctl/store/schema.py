"""The tables. The keys hold the invariants: one record for each plan and due time, one row for each attempt number.

A column means what the field of the same key in `engine.records` does. Where a field was renamed, `key` maps it to
its column, so that a rename needs no migration. Times are UTC epoch seconds. There is only ever one writer, which
hands out all numbers, so no table depends on a sequence.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    false,
)

from wloadctl.contract.states import RunClass, Severity

REVISION = "0004"

metadata = MetaData()
Document = JSON(none_as_null=True)


class OptionalTime(TypeDecorator[float]):
    """A time that may be None although it is part of a key. None is stored as 0."""

    impl = Double
    cache_ok = True

    def process_bind_param(self, value: float | None, dialect: Dialect) -> float:
        return value or 0.0

    def process_result_value(self, value: float | None, dialect: Dialect) -> float | None:
        return value or None


sources = Table(
    "sources",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("path", Text, nullable=False),
    Column("job_types", Document, nullable=False),
    Column("encoding", Text),
    Column("language", Integer, nullable=False, server_default="1"),
    Column("is_sent", Boolean, nullable=False, server_default=false()),
    Column("code", Text),  # it stays when the code itself is pruned
)

# Each code that is stored whole, by the digest of its top listing. `wloadctl.code.objects` has the format.
codes = Table("codes", metadata, Column("digest", Text, primary_key=True))

code_objects = Table(
    "code_objects",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

source_files = Table(
    "source_files",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("path", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

plans = Table(
    "plans",
    metadata,
    Column("name", Text, primary_key=True),
    Column("source", Text, nullable=False),
    Column("loaded", Boolean, nullable=False),
    Column("versions", Document, nullable=False),
    Column("files", Document, nullable=False),
    Column("anchors", Document, nullable=False),
    Column("cursor", Double, nullable=False),
    Column("disabled", Document, nullable=False),
    Column("variables", Document, nullable=False),
    Column("schedule", Document),
    Column("next_at", Double),
    Column("again_at", Double, key="interval_due_at"),
    Column("problem", Text),
    Column("onfile", Text),
    Column("timetables", Document, nullable=False, server_default="[]"),
    Column("gaps", Document, nullable=False, server_default="[]"),
    Column("restored_at", Double),
    Column("calendars", Document),
    Column("held_up", Boolean, nullable=False, server_default=false()),
    Column("setters", Document),
)

runs = Table(
    "runs",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("plan", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("rundate", Text, nullable=False),
    Column("trigger", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("due_at", Double, nullable=False),
    Column("state", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("paused", Boolean, nullable=False),
    Column("given", Document, nullable=False),
    Column("variables", Document, nullable=False),
    Column("storable", Document, nullable=False, key="stored_baseline"),
    Column("stores", Boolean, nullable=False, key="persists_variables"),
    Column("shape", Document, nullable=False),
    Column("local", Boolean, nullable=False),
    Column("ignore_errors", Boolean, nullable=False),
    Column("waived", Document, nullable=False),
    Column("troubled", Boolean, nullable=False, key="failure_alerted"),
    Column("late", Document, nullable=False),
    Column("at_risk", Document, nullable=False),
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("parent", Integer),
    Column("parent_node", Text),
    Column("next_deadline", Double),
    Column("request_key", Text),
    Column("duetime", Double, nullable=False, server_default="0"),
    Column("intraday", Boolean, nullable=False, server_default=false()),
    Column("acknowledged_at", Double),
    Column("awaiting", Text),
    Column("only", Document),
    Column("with_downstream", Boolean, nullable=False, server_default=false()),
    Column("regrowths", Integer, nullable=False, server_default="0"),
    Column("previous_duetime", Double),
    Column("parameters", Document),
    Column("yielded", Boolean, nullable=False, server_default=false()),
    Column("version", Integer),
    Column("job_types", Document),
    Column("replaced_by", Integer),
    Column("replaces", Document),
    Column("has_begun", Boolean, nullable=False, server_default=false()),
    Column("took_due_time", Boolean, nullable=False, server_default=false()),
    Column("caveats", Document),
    Column("recalled", Document),
    Column("moved_on_from", Document),
    Column("stranded", Boolean, nullable=False, server_default=false()),
    Column("origins", Document),
    Column("repeated", Document),
    Column("stores_in_place", Boolean, nullable=False, server_default=false()),
    Column("incidents", Document),
    Column("backfill", Integer),
    Column("backfilling", Boolean, nullable=False, server_default=false()),
    Column("follows", Document),
    Column("judged", Document),
    Column("real_folder", Document),  # a path need not be UTF-8
    Column("requesters", Document),
    Column("guarded_by", Integer),
    Column("has_failed", Boolean, nullable=False, server_default=false()),
    Column("pause_reason", Text),
    Column("request_fingerprint", Text),
    # These two follow from the others. They are written, so that queries need not work them out again, and never read.
    Column("run_class", Text, nullable=False, server_default=RunClass.BY_HAND),
    Column("has_open_caveat", Boolean, nullable=False, server_default=false()),
    CheckConstraint(f"run_class IN {tuple(sorted(map(str, RunClass)))}", name="runs_class"),
    CheckConstraint("""(run_class = 'trial') = ("local" OR ignore_errors)""", name="runs_trial"),
    CheckConstraint("replaced_by <> number", name="runs_replaced_by_another"),
    CheckConstraint("replaces IS NULL OR NOT has_begun", name="runs_place_is_kept_once_begun"),
    CheckConstraint("caveats IS NOT NULL OR NOT has_open_caveat", name="runs_open_caveat"),
    CheckConstraint("backfill IS NOT NULL OR NOT backfilling", name="runs_backfilling"),
    Index("runs_by_backfill", "backfill", "state"),
    Index("runs_by_rundate", "rundate", "number"),
    Index("runs_in_state", "state", "number"),
    Index("runs_by_plan", "plan", "number"),
    Index("runs_by_date", "plan", "rundate", "number"),
    Index("runs_by_duetime", "plan", "duetime"),
    Index("runs_by_class", "plan", "run_class", "rundate"),
    Index("runs_by_caveat", "has_open_caveat"),
    Index("runs_by_state", "state", "ended_at"),
    Index("runs_by_deadline", "next_deadline"),
    Index("runs_by_request", "plan", "request_key", unique=True),
)

# No backfill is ever pruned, so none of their numbers is used again.
backfills = Table(
    "backfills",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("plan", Text, nullable=False),
    Column("first", Text, nullable=False),
    Column("last", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("size", Integer, nullable=False),
    Column("parallel", Integer),
    Column("max_failures", Integer),
    Column("channels", Document),
    Column("state", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("paused", Boolean, nullable=False),
    Column("cancelling", Boolean, nullable=False),
    Column("ended_at", Double),
    Column("unclean", Document, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("failure_alerted", Boolean, nullable=False),
    Column("end_alerted", Text),
    Column("incidents", Document, nullable=False),
    CheckConstraint("(state = 'running') = (ended_at IS NULL)", name="backfills_end"),
)

# The record of deadlines. It is kept as long as the audit trail is.
deadlines = Table(
    "deadlines",
    metadata,
    Column("plan", Text, primary_key=True),
    Column("rundate", Text, primary_key=True),
    Column("intraday_due", OptionalTime, primary_key=True),
    Column("node", Text, primary_key=True),
    Column("ordinal", Integer, primary_key=True, autoincrement=False),
    Column("due", Double, nullable=False),
    Column("deadline", Double, nullable=False),
    Column("passed_at", Double),
    Column("parameters", Document),
    Column("first_run", Integer),
    Column("run", Integer),
    Column("cause", Text),
    CheckConstraint("run IS NOT NULL OR passed_at IS NULL", name="deadlines_pass_is_in_a_run"),
    Index("deadlines_by_time", "deadline"),
)

# Each piece of work that has had a run, with its one current run. That is in `runs` or in `pruned_runs`.
partitions = Table(
    "partitions",
    metadata,
    Column("plan", Text, primary_key=True),
    Column("rundate", Text, primary_key=True),
    Column("intraday_due", OptionalTime, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("parameters", Document),
    Column("run", Integer, nullable=False),
    CheckConstraint("(parameters IS NULL) = (digest = '')", name="partitions_digest"),
    Index("partitions_by_run", "run", unique=True),
    sqlite_with_rowid=False,
)

# What is left of a pruned run that may be current, so that `prune` changes nothing for the runs that depend on it.
pruned_runs = Table(
    "pruned_runs",
    metadata,
    Column("plan", Text, primary_key=True),
    Column("rundate", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("duetime", Double, nullable=False),
    Column("state", Text, nullable=False),
    Column("intraday", Boolean, nullable=False, server_default=false()),
    Column("acknowledged_at", Double),
    Column("run_class", Text, nullable=False),
    Column("parameters", Document),
    Column("source", Text, nullable=False),
    Column("odd_nodes", Document, nullable=False),  # of each that did not simply succeed: state, warned, cycle, behind
    sqlite_with_rowid=False,
)

# The once-only keys of runs that have been pruned.
pruned_keys = Table(
    "pruned_keys",
    metadata,
    Column("plan", Text, primary_key=True),
    Column("request_key", Text, primary_key=True),
    Column("number", Integer, nullable=False),
)

nodes = Table(
    "nodes",
    metadata,
    Column("run", Integer, primary_key=True, autoincrement=False),
    Column("node", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("errors", Integer, nullable=False),
    Column("reschedules", Integer, nullable=False),
    Column("message", Text, nullable=False),
    Column("cycle", Integer, nullable=False),
    Column("between_passes", Boolean, nullable=False, key="between_iterations"),
    Column("warned", Boolean, nullable=False),
    Column("held", Boolean, nullable=False),
    Column("released", Boolean, nullable=False),
    Column("awaiting", Text),
    Column("waiting_since", Double),
    Column("wake_at", Double),
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("exit_code", Integer),
    Column("outcome", Text),
    Column("verdict", Text, key="override"),
    Column("halt", Text),
    Column("child", Integer),
    Column("replaced", Document),
    Column("queue", Text),
    Column("locks", Document),
    Column("outputs", Document),
    Column("items", Document),
    Column("behind", Text),
    Column("redone", Boolean),
    Column("earlier_children", Document),
    Column("stranded", Boolean),
    Column("read", Document),
    Column("variables", Document),
    Column("origins", Document),
    Column("replaced_origins", Document),
    Column("exited_at", Double),
    Column("approvals", Document),
    Column("has_failed", Boolean),
    Column("hold_reason", Text),
    sqlite_with_rowid=False,  # this and `attempts` are written for every job
)

attempts = Table(
    "attempts",
    metadata,
    Column("run", Integer, primary_key=True, autoincrement=False),
    Column("node", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("command", Text, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("origin", Text, nullable=False),
    Column("slots", Integer, nullable=False),
    Column("locks", Document, nullable=False),
    Column("grace", Double, nullable=False),
    Column("key", Text),
    Column("agent", Text),
    Column("queue", Text),
    Column("queued_at", Double),
    Column("stop", Text),
    Column("ended_at", Double),
    Column("exit_code", Integer),
    Column("outcome", Text),
    Column("frozen", Document),
    Column("seen", Text),
    Column("seen_at", Double),
    Column("warn_at", Double),
    Column("cpu_seconds", Double),
    Column("peak_memory", BigInteger),
    Column("encoding", Text),
    Column("code", Text),
    Column("folder", Text),
    Column("image", Text),
    Column("image_digest", Text),
    sqlite_with_rowid=False,
)

fires = Table(
    "fires",
    metadata,
    Column("plan", Text, primary_key=True),
    Column("due_at", Double, primary_key=True),
    Column("result", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("late", Boolean, nullable=False),
    Column("run", Integer),
    Column("file", Text),
    Column("deferred", Boolean, nullable=False, server_default=false()),
    Column("rundate", Text),
    Index("fires_by_result", "result", "due_at"),
)

events = Table(
    "events",
    metadata,
    Column("name", Text, primary_key=True),
    Column("rundate", Text, primary_key=True),
    Column("sent_at", Double, nullable=False),
    Column("trial", Boolean, nullable=False, server_default=false()),  # only trials have sent it
)

# What each waitfor passed on. A row outlasts its run, so that staleness is followed through runs that were pruned.
links = Table(
    "links",
    metadata,
    Column("run", Integer, primary_key=True, autoincrement=False),
    Column("node", Text, primary_key=True),
    Column("plan", Text, nullable=False),
    Column("rundate", Text, nullable=False),
    Column("intraday_due", OptionalTime, nullable=False),
    Column("source_plan", Text, primary_key=True),
    Column("source_date", Text, primary_key=True),
    Column("source_due", OptionalTime, primary_key=True),
    Column("source_node", Text),
    Index("links_by_source", "source_plan", "source_date"),
)

# The files that have had their runs, so that none gets another until it is delivered again.
arrivals = Table(
    "arrivals",
    metadata,
    Column("plan", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("signature", Document, nullable=False),
    Column("gone_at", Double),
    Column("due_at", Double),
)

# A row for each queue that starts no job. An empty name stands for all.
maintenance = Table(
    "maintenance",
    metadata,
    Column("queue", Text, primary_key=True),
    Column("reason", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("since", Double, nullable=False),
    Column("until", Double),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("at", Double, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("plan", Text),
    Column("run", Integer),
    Column("node", Text),
    Index("audit_by_run", "run"),
    Index("audit_by_time", "at"),
    *(Index(f"audit_by_{column}", column, "id") for column in ("plan", "node", "actor", "action")),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("at", Double, nullable=False),
    Column("channel", Text, nullable=False),
    Column("event", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("plan", Text),
    Column("run", Integer),
    Column("node", Text),
    Column("refusal", Text),  # why it was set aside
    Column("severity", Text, nullable=False, server_default=Severity.FAILURE),
    Column("incident", Text),
)

# The answer to each request that had a once-only key, stored in the transaction of what the request did.
receipts = Table(
    "receipts",
    metadata,
    Column("key", Text, primary_key=True),
    Column("fingerprint", Text, nullable=False),  # of the request, to tell a repeat from another use of the key
    Column("at", Double, nullable=False),
    Column("result", Document),
)

tokens = Table(
    "tokens",
    metadata,
    Column("name", Text, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
    Column("plans", Document),
    Column("makers", Document),
    Column("last_used_at", Double),
    Column("is_sign_in", Boolean, nullable=False, server_default=false()),
    Column("person", Text),
    Column("groups", Document),
    Index("tokens_by_digest", "digest", unique=True),
)
