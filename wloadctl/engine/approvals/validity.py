"""Whether an approval holds, and what withdraws it. A guard keeps all its requests, and only the last can hold."""

from collections.abc import Iterable, Sequence

from wloadctl.contract.states import PASSED, ApprovalDecision, Awaiting, State
from wloadctl.engine.records import Approval, NodeRecord
from wloadctl.engine.run import Run
from wloadctl.engine.topics import StateOf
from wloadctl.engine.world import World
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node


def current_request(record: NodeRecord) -> Approval | None:
    """The node's last request, unless that has been withdrawn."""
    return record.approvals[-1] if record.approvals and not record.approvals[-1]["withdrawn"] else None


def decision_on(record: NodeRecord) -> ApprovalDecision | None:
    request = current_request(record)
    return ApprovalDecision(request["decision"]) if request and request["decision"] else None


def unapproved_around(run: Run, node: Node | None) -> Node | None:
    """The outermost guard from the node up whose approval does not hold."""
    if not node or not run.tree.having(attr.APPROVERS):
        return None
    guards = reversed(node.guards())
    return next((each for each in guards if decision_on(run[each]) is not ApprovalDecision.APPROVED), None)


def amend(world: World, run: Run, guard: Node, request: Approval) -> None:
    """Stores the guard's last request as it now stands, and wakes all that waited for it."""
    record = world.edit(run, guard)
    record.approvals = [*(record.approvals or ())[:-1], request]
    if record.awaiting is Awaiting.APPROVAL:
        world.move(run, guard, State.PENDING if record.state is State.WAITING else record.state, wake_at=record.wake_at)
    world.agenda.announce(StateOf(run.number, guard.name))
    world.visit_all(run, guard)


def withdraw(world: World, run: Run, guard: Node, why: str) -> None:
    """Has nothing more start at or below the guard before it has been asked again. `why` follows "because"."""
    if request := current_request(run[guard]):
        amend(world, run, guard, {**request, "withdrawn": why})


def in_play(run: Run, among: Iterable[Node] | None = None) -> list[Node]:
    """The guards whose work is not done, and that wait for an approval or have one."""
    return [
        guard
        for guard in (run.tree.having(attr.APPROVERS) if among is None else among)
        if current_request(record := run[guard]) and record.shown not in PASSED
        if not record.ended or decision_on(record) is ApprovalDecision.APPROVED
    ]


def withdraw_after(world: World, run: Run, changed: Sequence[Node], why: str) -> None:
    """Withdraws the approvals around, in and after these nodes, in the runs that flows there wait for too."""
    guards = in_play(run)
    children = {node: child for node in run.live if (child := world.runs.get(run[node].child or 0))}
    if guards or children:
        at_stake = {*run.tree.downstream(changed), *(around for node in changed for around in node.lineage())}
        at_stake.update(below for node in changed for below in run.tree.subtree(node))
        for guard in filter(at_stake.__contains__, guards):
            withdraw(world, run, guard, why)
        for flow in filter(at_stake.__contains__, children):
            withdraw_after(world, children[flow], [children[flow].root], why)


def withdraw_for_variable(world: World, run: Run, name: str, owner: Node | None, changer: Node | None) -> None:
    """Withdraws the approvals that were for another value. What a plan itself sets leaves alone a guard under way."""
    if run.tree.having(attr.APPROVERS):
        for guard in in_play(run, run.tree.subtree(owner) if owner else None):
            if not (changer and run[guard].started_at):
                withdraw(world, run, guard, f"the variable {name} has changed")
