"""What the answers look like, for the OpenAPI description. A later version may add keys."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

from wloadctl.contract.states import FireResult, Outcome, RunState, State
from wloadctl.store.tokens import Role


class Run(BaseModel):
    run: int
    plan: str
    rundate: str
    state: RunState
    reason: str
    trigger: str
    parent: int | None
    due_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    expected_end: datetime | None
    late: list[str]
    at_risk: list[str]


class Attempt(BaseModel):
    number: int
    exit_code: int | None
    outcome: Outcome | None
    agent: str | None
    started_at: datetime
    ended_at: datetime | None


class NodeRecord(BaseModel):
    name: str
    state: State
    reason: str
    started_at: datetime | None
    ended_at: datetime | None
    retry_at: datetime | None
    attempt_count: int


class Node(NodeRecord):
    type: str
    parent: str | None
    attempts: list[Attempt]


class WholeRun(Run):
    nodes: list[Node]


class Triggered(Run):
    repeated: bool


class Repaired(Run):
    node: NodeRecord | None
    changed_files: list[str]


class Preview(BaseModel):
    run: int
    would_run: list[dict[str, str | None]]
    would_stop: list[str]


class NodeDetail(Node):
    run: Run
    attributes: dict[str, dict[str, str | None]]
    children: list[NodeRecord]


class Cause(BaseModel):
    chain: list[str]
    commands: list[str]


class Explanation(BaseModel):
    run: int
    node: str
    state: State
    causes: list[Cause]


class Output(BaseModel):
    run: int
    job: str
    attempt: int | None
    output: str
    offset: int
    next_offset: int
    more: bool
    growing: bool


class Awaited(BaseModel):
    run: int
    passed: bool | None
    clean: bool


class Plan(BaseModel):
    plan: str
    version: int
    loaded_at: datetime
    files: list[str]
    changed_files: list[str]
    schedule: list[str]
    next_due_at: datetime | None
    disabled: bool


class Fire(BaseModel):
    due_at: datetime
    result: FireResult
    run: int | None
    reason: str


class AuditEntry(BaseModel):
    id: int
    at: datetime
    actor: str
    action: str
    reason: str
    detail: str
    plan: str | None
    run: int | None
    node: str | None


class Agent(BaseModel):
    name: str
    kind: str
    state: str
    reason: str
    running: int
    slots: int | None


class Token(BaseModel):
    name: str
    role: Role
    created_at: datetime
    expires_at: datetime | None


class NewToken(Token):
    token: str


class Health(BaseModel):
    status: str


Object = dict[str, Any]  # as the command of the same name prints with --json

# Not a model: FastAPI would keep a validator for each status of each route, which is megabytes.
_PROBLEM = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
PROBLEMS: dict[int | str, Object] = {
    status: {"description": words, "content": {"application/json": {"schema": _PROBLEM}}}
    for status, words in {
        400: "The question makes no sense, or the Host header is not ours.",
        401: "No valid token or session.",
        403: "The role is too low, or the request came from another site.",
        404: "No such plan, run, node, attempt, variable or token.",
        409: "Refused: it makes no sense in this state. Nothing was changed.",
        413: "The request is too large.",
        422: "The request does not fit this description.",
        503: "The daemon is a standby, or cannot use its store. Nothing was changed.",
    }.items()
}
