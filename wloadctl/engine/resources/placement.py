"""From a job's attributes to what it needs before it can start, and to the command that starts it."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from statistics import median

from wloadctl.agents.interface import Glob, Launch, PostCommand
from wloadctl.contract.states import Outcome
from wloadctl.engine.nodes.outcomes import OUTCOME_OF_LIST, Lists, classify
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Attempt
from wloadctl.engine.resources.dispatch import AGENT, GROUP, LOCK, Demand, Limit
from wloadctl.engine.run import Run
from wloadctl.engine.site import Host, Order
from wloadctl.plan.order import sorter
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import Node, Plan

UNKNOWN_DURATION = 60.0


def hosts(scope: NodeScope) -> tuple[Host, ...]:
    if scope.run.record.local:
        return scope.world.site.hosts("local")
    if host_user := scope["hostuser"]:
        return (Host(host_user.agent),)
    return scope.world.site.hosts(scope["agentid"])


def demand(scope: NodeScope) -> Demand:
    queue, slots = scope["queue"], scope["virresource"]
    scope.world.site.queue(queue, slots)
    choice = tuple(Limit(AGENT, *host) for host in hosts(scope))
    return Demand(queue, slots, choice, _limits(scope.run, scope.node, scope["ostr"] or ()))


def held_by(scope: NodeScope, attempt: Attempt) -> Demand:
    """What a stored attempt took when it started, whatever its attributes come to now."""
    assert attempt.agent and attempt.queue
    host = scope.world.site.agents.get(attempt.agent, (Host(attempt.agent),))[0]
    return Demand(attempt.queue, attempt.slots, (Limit(AGENT, *host),), _limits(scope.run, scope.node, attempt.locks))


def _limits(run: Run, node: Node, locks: Iterable[str]) -> tuple[Limit, ...]:
    groups = run.plan.lineage(node) if run.plan.having("maxparallel") else ()
    return (
        *(
            Limit(GROUP, f"{group.name} in run {run.number}", group.own["maxparallel"].parsed.value)
            for group in groups
            if "maxparallel" in group.own
        ),
        *(Limit(LOCK, lock, 1) for lock in locks),
    )


def rank(scope: NodeScope, queue: str, since: float) -> tuple[float, ...]:
    run, node = scope.run, scope.node
    order = scope.world.site.queue(queue).order
    if order is Order.FIFO:
        return 0, since, run.number, node.position
    if order is Order.PRIORITY:
        return -scope["priority"], 0, run.number, node.position
    if order not in run.estimates:
        durations = expected_durations(run.plan, scope.world.history.durations(run.record.plan))
        run.estimates[order] = durations if order is Order.SHORTEST else _longest_chains_first(run.plan, durations)
    return -scope["priority"], run.estimates[order][node.name], run.number, node.position


def expected_durations(plan: Plan, known: Mapping[str, float]) -> dict[str, float]:
    """Of every job. One with no history is taken to be like the plan's others."""
    jobs = [node.name for node in plan.nodes if node.kind is Kind.JOB]
    usual = median([known[job] for job in jobs if job in known] or [UNKNOWN_DURATION])
    return {job: known.get(job, usual) for job in jobs}


def _longest_chains_first(plan: Plan, durations: Mapping[str, float]) -> dict[str, float]:
    remaining = [0.0] * (2 * len(plan.nodes))  # from each moment to the end of the run
    for moment in reversed(list(sorter(plan.nodes, plan.needs).static_order())):
        node = plan.nodes[moment // 2]
        if moment % 2:
            following = [2 * position for position in plan.dependents.get(node.position, ())]
            following += [] if node.parent is None else [2 * node.parent + 1]
        else:
            following = [moment + 1, *(2 * child for child in node.children)]
        own = 0.0 if moment % 2 else durations.get(node.name, 0.0)
        remaining[moment] = own + max((remaining[later] for later in following), default=0.0)
    return {job: -remaining[2 * plan.by_name[job].position] for job in durations}


def outcome_lists(scope: NodeScope) -> Lists:
    settings = [(setting, name) for name in OUTCOME_OF_LIST if (setting := scope.node.inherited.get(name))]
    settings.sort(key=lambda each: -each[0].depth)
    return {OUTCOME_OF_LIST[name]: listed for setting, name in settings if (listed := setting.resolve(scope))}


def key_of(run: Run, node: Node, number: int) -> str:
    """By name, not position, so that it still holds when the run takes a newer plan."""
    return f"{run.folder}/{hashlib.blake2b(node.name.encode(), digest_size=8).hexdigest()}.{number}"


def launch(scope: NodeScope, attempt: Attempt) -> Launch:
    command = scope.node.command
    assert command and attempt.key and attempt.agent
    values: dict[str, str] = {}
    line = command.render(scope, values)
    before = prevshell.render(scope, values) if (prevshell := scope["prevshell"]) else ""
    after = (
        _post_command(nextshell.render(scope, values), outcome_lists(scope))
        if (nextshell := scope["nextshell"])
        else None
    )
    env = {f"WLOADCTL_{name.upper()}": value for name, value in scope.built_in().items()}
    env["WLOADCTL_AGENT"] = attempt.agent
    for name, template in (scope["env"] or {}).items():
        env[name] = template.render(scope)
    workdir, script = scope["workdir"] or "", command.first_word(scope)
    return Launch(attempt.key, line, env | values, _folder(scope.run), workdir, script, before, after)


def _post_command(command: str, lists: Lists) -> PostCommand:
    required = lists[Outcome.SUCCESS].text if Outcome.SUCCESS in lists else None
    codes = (code for code in range(256) if classify(code, lists, [required or ""])[0] is Outcome.SUCCESS)
    forbidden = (listed.text for outcome, listed in lists.items() if listed.text and outcome is not Outcome.SUCCESS)
    return PostCommand(command, frozenset(codes), required, tuple(forbidden))


def glob(scope: NodeScope, pattern: str) -> Glob:
    return Glob(pattern, _folder(scope.run), scope["workdir"] or "")


def _folder(run: Run) -> str:
    return os.path.dirname(run.plan.source.path)
