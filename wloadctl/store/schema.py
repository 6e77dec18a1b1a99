"""The tables. The keys hold the invariants: one record for each plan and due time, one row for each attempt number.

Columns mean what the fields of the same name in `engine.records` do. Times are UTC epoch seconds. There is only ever
one writer, which hands out all numbers, so no table depends on a sequence.
"""

from typing import Any

from sqlalchemy import JSON, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text
from sqlalchemy.types import TypeEngine

REVISION = "0001"

metadata = MetaData()
Document = JSON(none_as_null=True)
_Type = type[TypeEngine[Any]] | TypeEngine[Any]


def _table(name: str, key: dict[str, _Type], required: dict[str, _Type], optional: dict[str, _Type]) -> Table:
    return Table(
        name,
        metadata,
        *(Column(column, kind, primary_key=True, autoincrement=False) for column, kind in key.items()),
        *(Column(column, kind, nullable=False) for column, kind in required.items()),
        *(Column(column, kind) for column, kind in optional.items()),
        sqlite_with_rowid=name not in ("nodes", "attempts"),  # these two are written for every job
    )


# fmt: off
sources = _table("sources", {"digest": Text}, {"path": Text, "job_types": Document}, {"encoding": Text})
source_files = _table("source_files", {"digest": Text, "path": Text}, {"content": LargeBinary}, {})
plans = _table(
    "plans",
    {"name": Text},
    {"source": Text, "loaded": Boolean, "versions": Document, "files": Document, "anchors": Document,
     "cursor": Double, "disabled": Document, "variables": Document},
    {"schedule": Document, "next_at": Double, "again_at": Double},
)
runs = _table(
    "runs",
    {"number": Integer},
    {"plan": Text, "source": Text, "rundate": Text, "trigger": Text, "created_at": Double, "due_at": Double,
     "state": Text, "reason": Text, "paused": Boolean, "given": Document, "variables": Document,
     "storable": Document, "stores": Boolean, "shape": Document, "local": Boolean, "ignore_errors": Boolean,
     "waived": Document, "troubled": Boolean, "late": Document, "at_risk": Document},
    {"started_at": Double, "ended_at": Double, "parent": Integer, "parent_node": Text, "next_deadline": Double,
     "request_key": Text},
)
nodes = _table(
    "nodes",
    {"run": Integer, "node": Text},
    {"state": Text, "reason": Text, "attempts": Integer, "errors": Integer, "reschedules": Integer, "message": Text,
     "cycle": Integer, "between_passes": Boolean, "warned": Boolean, "held": Boolean, "released": Boolean},
    {"awaiting": Text, "waiting_since": Double, "wake_at": Double, "started_at": Double, "ended_at": Double,
     "exit_code": Integer, "outcome": Text, "verdict": Text, "halt": Text, "child": Integer, "replaced": Document},
)
attempts = _table(
    "attempts",
    {"run": Integer, "node": Text, "number": Integer},
    {"command": Text, "started_at": Double, "origin": Text, "slots": Integer, "locks": Document, "grace": Double},
    {"key": Text, "agent": Text, "queue": Text, "queued_at": Double, "stop": Text, "ended_at": Double,
     "exit_code": Integer, "outcome": Text},
)
fires = _table(
    "fires", {"plan": Text, "due_at": Double}, {"result": Text, "reason": Text, "late": Boolean}, {"run": Integer}
)
events = _table("events", {"name": Text, "rundate": Text}, {"sent_at": Double}, {})
audit = _table(
    "audit",
    {"id": Integer},
    {"at": Double, "actor": Text, "action": Text, "reason": Text, "detail": Text},
    {"plan": Text, "run": Integer, "node": Text},
)
outbox = _table(
    "outbox",
    {"id": Integer},
    {"at": Double, "channel": Text, "event": Text, "text": Text},
    {"plan": Text, "run": Integer, "node": Text},
)
tokens = _table("tokens", {"name": Text}, {"digest": Text, "role": Text, "created_at": Double}, {"expires_at": Double})
# fmt: on

Index("runs_by_plan", runs.c.plan, runs.c.number)
Index("runs_by_date", runs.c.plan, runs.c.rundate, runs.c.number)
Index("runs_by_state", runs.c.state, runs.c.ended_at)
Index("runs_by_deadline", runs.c.next_deadline)
Index("runs_by_request", runs.c.plan, runs.c.request_key, unique=True)
Index("fires_by_result", fires.c.result, fires.c.due_at)
Index("audit_by_run", audit.c.run)
Index("tokens_by_digest", tokens.c.digest, unique=True)
