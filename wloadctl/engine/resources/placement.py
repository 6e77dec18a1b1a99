"""From a node's attributes to what it needs before it can start, and to its place in the line for that."""

from collections.abc import Iterable
from functools import lru_cache

from wloadctl.contract.states import Awaiting, State
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Attempt
from wloadctl.engine.resources.dispatch import AGENT, GROUP, LOCK, NO_QUEUE, Demand, Limit, Ticket
from wloadctl.engine.resources.durations import remaining_chains
from wloadctl.engine.run import Run
from wloadctl.engine.site import Host, Order
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node


def hosts(scope: NodeScope) -> tuple[Host, ...]:
    """The agents that may run the node. The nearer of `agentid` and `hostuser` decides."""
    if scope.run.record.local:
        return scope.world.site.hosts("local")
    by_host, by_agent = scope.choose(attr.HOSTUSER), scope.choose(attr.AGENTID)
    if by_host and by_agent and by_host.setting.depth > by_agent.setting.depth and (target := by_host.value):
        return (Host(target.agent),)
    return scope.world.site.hosts(scope[attr.AGENTID])


def queue_and_slots(scope: NodeScope) -> tuple[str, int]:
    """The job's queue and the slots that it takes there. Refuses if the site has no such queue, or too small a one."""
    queue, slots = scope[attr.QUEUE], scope[attr.VIRRESOURCE]
    scope.world.site.queue(queue, slots)
    return queue, slots


def job_demand(scope: NodeScope) -> Demand:
    queue, slots = queue_and_slots(scope)
    choice, locks = hosts(scope), scope[attr.OSTR]
    return _shared_demand(queue, slots, choice, (*group_limits(scope.run, scope.node), *_locks(locks or ())))


@lru_cache(maxsize=64)
def _shared_demand(queue: str, slots: int, choice: tuple[Host, ...], limits: tuple[Limit, ...]) -> Demand:
    """One for all the jobs that ask alike, of which 200,000 may be in line."""
    return Demand(queue, slots, tuple(Limit(AGENT, *host) for host in choice), limits)


def room_demand(scope: NodeScope) -> Demand | None:
    """The demand of a node that needs only room under the `maxparallel` around it, if there is any."""
    limits = group_limits(scope.run, scope.node)
    return Demand(NO_QUEUE, 0, (), limits) if limits else None


def held_by(scope: NodeScope, attempt: Attempt) -> Demand:
    """What a job's stored attempt took when it started, whatever its attributes come to now."""
    assert attempt.agent and attempt.queue
    host = scope.world.site.agents.get(attempt.agent, (Host(attempt.agent),))[0]
    limits = (*group_limits(scope.run, scope.node), *_locks(attempt.locks))
    return Demand(attempt.queue, attempt.slots, (Limit(AGENT, *host),), limits)


def group_limits(run: Run, node: Node) -> tuple[Limit, ...]:
    """The `maxparallel` of each group that counts this node. A fan-out counts copies, any other jobs and flows."""
    if not run.tree.having(attr.MAXPARALLEL) or not node.parent:
        return ()
    return tuple(
        Limit(GROUP, f"{group.name} in run {run.number}", most)
        for group in node.parent.lineage()
        if (most := group.constant(attr.MAXPARALLEL))
        if (group is node.parent if group.fans_out else not node.is_group)
    )


def lock_names(demand: Demand) -> list[str]:
    return [limit.name for limit in demand.limits if limit.kind == LOCK]


def _locks(names: Iterable[str]) -> Iterable[Limit]:
    return (Limit(LOCK, name, 1) for name in names)


def line_up(scope: NodeScope, demand: Demand) -> None:
    """Makes the node wait until the dispatcher grants its demand."""
    world, run, node = scope.world, scope.run, scope.node
    reason = f"waiting for a slot in queue {demand.queue}" if demand.queue else _waiting_for(demand.limits[:1])
    world.move(run, node, State.WAITING, reason, Awaiting.SLOT)
    record = run[node]
    record.queue, record.locks = demand.queue or None, lock_names(demand) or None
    since = record.waiting_since or world.now
    world.dispatcher.enter(Ticket(scope.ref, demand, _rank(scope, demand.queue, since), since, run.record.backfilling))
    for host in demand.hosts:
        world.connect(host.name)


def note_obstacle(scope: NodeScope, limits: tuple[Limit, ...]) -> None:
    """Gives a node in line the reason why it cannot start."""
    if scope.record.reason != (reason := _waiting_for(limits)):
        scope.edit().reason = reason


def _waiting_for(limits: tuple[Limit, ...]) -> str:
    what = {LOCK: "the lock", GROUP: "room under the maxparallel of", AGENT: "agent"}[limits[0].kind]
    return f"waiting for {what} {' or '.join(limit.name for limit in limits)}"


def _rank(scope: NodeScope, queue: str, since: float) -> tuple[float, ...]:
    run, node = scope.run, scope.node
    order = scope.world.site.queue(queue).order if queue else Order.PRIORITY
    if order is Order.FIFO:
        return 0, since, run.number, *node.order
    if order is Order.PRIORITY:
        return -scope[attr.PRIORITY], 0, run.number, *node.order
    known = run.estimates.get(order, {})
    if node.name not in known and run.record.regrowths >= run.estimated_at.get(order, 0) * 2:
        run.estimated_at[order] = run.record.regrowths  # ever more rarely, or many fan-outs would each cost a walk
        estimates = scope.world.hooks.expected_durations(run)
        if order is Order.CRITICAL_PATH:
            estimates = {job: -length for job, length in remaining_chains(run.tree, estimates).items()}
        run.estimates[order] = estimates
    return -scope[attr.PRIORITY], run.estimates[order].get(node.name, 0.0), run.number, *node.order
