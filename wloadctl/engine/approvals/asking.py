"""Asks for an approval, has nodes wait for it, and takes the decision."""

from wloadctl.contract.actors import Actor
from wloadctl.contract.states import Alert, ApprovalDecision, Awaiting, State
from wloadctl.engine import alerts
from wloadctl.engine.approvals import evidence, requesters, validity
from wloadctl.engine.nodes.endings import fail
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Approval
from wloadctl.engine.topics import StateOf
from wloadctl.errors import Forbidden, Refusal
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.wording import one_line


def waits_for(scope: NodeScope, guard: Node | None) -> bool:
    """Keeps the node from going on unless the guard's approval holds. Returns whether it did.

    A rejection fails the node, and so does its `until`. No `ignoreerr` applies, or what follows would start unapproved.
    """
    world, run = scope.world, scope.run
    if not guard or (decision := validity.decision_on(run[guard])) is ApprovalDecision.APPROVED:
        return False
    cutoff = min(filter(None, (scope.cutoff(), scope.at(guard).cutoff())), default=None)
    if decision is ApprovalDecision.REJECTED:
        fail(scope, f"{guard.name} was rejected")
    elif cutoff and world.now >= cutoff:
        fail(scope, f"its until passed ({_waiting(guard)}), so only a new run can ask again")
    else:
        _ask(scope.at(guard))
        world.dispatcher.withdraw(scope.ref)
        world.agenda.wait(scope.ref, cutoff, scope.recheck_at, topics=[*scope.topics, StateOf(run.number, guard.name)])
    return True


def _waiting(guard: Node) -> str:
    approvers = guard.constant(attr.APPROVERS)
    return f"waiting for approval by {' or '.join(approvers or ())}"


def _ask(scope: NodeScope) -> None:
    """Has a guard wait. A group under way goes on running, and one that a partial run leaves out stays pending."""
    world, run, guard, record = scope.world, scope.run, scope.node, scope.record
    earlier = record.approvals or []
    is_new = not validity.current_request(record)
    if not is_new and record.awaiting is Awaiting.APPROVAL:
        return
    reason = _waiting(guard)
    if is_new and earlier:
        reason += f"; it is asked again, because {earlier[-1]['withdrawn']}"
    stays = record.state is State.RUNNING or run.is_left_out(guard)
    state, wake_at = (record.state, record.wake_at) if stays else (State.WAITING, None)
    world.move(run, guard, state, reason, Awaiting.APPROVAL, wake_at)
    if is_new:
        number = earlier[-1]["request"] + 1 if earlier else 1
        request = Approval(
            request=number, asked_at=world.now, decision=None, by=None, at=None, reason="", withdrawn=None
        )
        record.approvals = [*(each for each in earlier if each["decision"]), request]
        alerts.about_run(world, Alert.APPROVAL, run, guard, reason)


def why_not_decide(scope: NodeScope, person: Actor) -> str | None:
    """Says why that person may neither approve nor reject the guard, if so."""
    if not person.is_among(approvers := scope.node.constant(attr.APPROVERS) or ()):
        return f"{person.name} is not one of the approvers of {scope.node.name}; ask {' or '.join(approvers)}"
    return requesters.conflict_of(scope.world, scope.run, scope.node, person)


def decide(scope: NodeScope, decision: ApprovalDecision, by: Actor, reason: str, number: int | None) -> None:
    """Takes a person's decision on a guard that waits for one. With a `number` it is for that request alone."""
    request = validity.current_request(scope.record)
    assert request, "a guard that waits has one"
    if refusal := why_not_decide(scope, by):
        raise Forbidden(refusal)
    if number not in (None, request["request"]):
        raise Refusal(
            f"{scope.node.name} is at request {request['request']}, not {number}, so things have changed; "
            f"`wloadctl why {scope.run.number}` shows what is asked now"
        )
    is_approved = decision is ApprovalDecision.APPROVED
    if is_approved and (problem := evidence.why_unsettled(scope.world, scope.run, scope.node)):
        raise Refusal(f"{scope.node.name} cannot be approved yet, since {problem}")
    record_decision(scope, decision, by.name, reason)


def record_decision(scope: NodeScope, decision: ApprovalDecision, by: str, reason: str) -> None:
    world, run, guard = scope.world, scope.run, scope.node
    request = validity.current_request(scope.record)
    assert request
    validity.amend(world, run, guard, {**request, "decision": decision, "by": by, "at": world.now, "reason": reason})
    is_under_way = scope.record.state is State.RUNNING  # then it is what waits in it that fails
    if decision is ApprovalDecision.REJECTED and not is_under_way:
        fail(scope, one_line(f"rejected by {by}: {reason}"))
