"""Follows a wait or a failure to its root, and names the commands that would help."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from wloadctl.contract.states import BROKEN, PASSED, RUN_PASSED, Awaiting, Outcome, RunState, State
from wloadctl.engine.changes import NodeRef
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.resources import placement
from wloadctl.engine.resources.dispatch import AGENT, LOCK
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.tags import HANDLERS, Kind
from wloadctl.plan.tree import Node
from wloadctl.times import format_duration

MOST = 5  # causes followed from one question


@dataclass(frozen=True)
class Cause:
    chain: tuple[str, ...]  # from what was asked about down to the root
    commands: tuple[str, ...] = ()


def command(*words: object) -> str:
    return shlex.join(["wloadctl", *map(str, words)])


def repairs(run: Run, node: Node) -> tuple[str, ...]:
    """For a node that failed."""
    again = command("rerun", run.number, node.name) if run.record.active else command("resume", run.number)
    return again, command("pass", run.number, node.name, "--reason", "done by hand")


@dataclass
class Explainer:
    world: World
    silent: Mapping[str, str]  # agents that do not answer, with the reason
    clock: Callable[[float], str]

    def explain(self, run: Run, node: Node) -> list[Cause]:
        self._seen: set[tuple[int, int]] = set()
        return list(islice(self._of_run(run, node), MOST))

    def _of_run(self, run: Run, node: Node) -> Iterator[Cause]:
        record = run.record
        if record.active and record.paused and not run[node].ended and node.position not in run.live:
            yield Cause((f"run {run.number} is paused",), (command("resume", run.number),))
        elif record.state is RunState.QUEUED and not run[node].ended:
            yield from self._of_queued(run)
        elif record.started_at is None and record.state is RunState.FAILED:
            yield Cause((f"run {run.number} failed: {record.reason}",), (command("resume", run.number),))
        else:
            yield from self._trace(run, node)

    def _of_queued(self, run: Run) -> Iterator[Cause]:
        record = run.record
        line = f"run {run.number} is queued" + (f": {record.reason}" if record.reason else "")
        others = [each for each in self.world.runs_of[record.plan].values() if each.record.state is RunState.RUNNING]
        lift: tuple[str, ...] = ()
        if record.reason.startswith("afterprevious") and (night := lifecycle.previous_run(self.world, run)):
            others, lift = [self.world.find(night.number)], (command("release", run.number),)
        elif others:
            lift = (command("release", run.number, "--force"),)
        causes = [cause for other in others[:1] for cause in islice(self._of_run(other, other.root), MOST)]
        for cause in causes or [Cause(())]:
            yield Cause((line, *cause.chain), (*cause.commands, *lift))

    def _trace(self, run: Run, start: Node) -> Iterator[Cause]:
        """Depth first, without recursion, since a chain of needs can be as long as the plan."""
        todo: list[tuple[Node, tuple[str, ...]]] = [(start, ())]
        while todo:
            node, chain = todo.pop()
            if (run.number, node.position) in self._seen:
                continue
            self._seen.add((run.number, node.position))
            if behind := self._behind(run, node):
                if not chain and node is not run.root:
                    chain = (f"{node.name} is {run[node].shown}:",)
                todo.extend((each, chain) for each in reversed(behind))
            else:
                for cause in self._at_root(run, node):
                    yield Cause((*chain, *cause.chain), cause.commands)

    def _behind(self, run: Run, node: Node) -> list[Node]:
        """The nodes whose state explains this one's. None if it is a root cause."""
        progress = run[node]
        if progress.state in PASSED:
            odd = (State.WARNING, State.FORCED) if progress.state is State.WARNING else ()
            return [child for child in run.children(node) if odd and (run[child].state in odd or run[child].warned)]
        if progress.state in (State.PENDING, State.BLOCKED):
            parent = run.plan.nodes[node.parent] if node.parent is not None else None
            if progress.held and not progress.ended:
                return []
            if parent and run[parent].state is not State.RUNNING and not (run[parent].ended and run[parent].cycle):
                return [parent]
            if not progress.ended and (holder := run.holder(node)) and not progress.unmet:
                return [holder] if run[holder].state is not State.RUNNING else []
            unmet = [need for need in run.needs(node) if run[need].state not in PASSED]
            return [need for need in unmet if not run[need].ended] if node.kind in HANDLERS else unmet
        if progress.state is State.RUNNING or (progress.state is State.FAILED and progress.cycle):
            children = [child for child in run.children(node) if run[child].state not in PASSED]
            return sorted(children, key=lambda child: (run[child].state is not State.FAILED, run[child].unmet > 0))
        return []

    def _at_root(self, run: Run, node: Node) -> Iterator[Cause]:
        progress, number = run[node], run.number
        line = f"{node.name} in run {number} is {progress.shown}" + (f": {progress.reason}" if progress.reason else "")
        kill, force = command("kill", number, node.name), command("pass", number, node.name, "--reason", "not needed")
        holder = run.holder(node)
        if progress.child and progress.state not in PASSED and (child := self.world.history.run(progress.child)):
            child = self.world.runs.get(child.number, child)
            if child.record.state not in RUN_PASSED:
                for cause in self._of_run(child, child.root):
                    yield Cause((line, *cause.chain), repairs(run, node)[:1] if progress.ended else cause.commands)
                return
            line += f"; run {child.number} has passed since" if progress.ended else ""
        if progress.shown in PASSED:
            yield Cause((line,))
        elif progress.state in BROKEN:
            lost = ("check whether its work was done before you repeat it",) if progress.outcome is Outcome.LOST else ()
            logs = (command("logs", number, node.name),) if node.kind is Kind.JOB and progress.attempts else ()
            yield Cause((line, *lost), (*logs, *repairs(run, node)))
        elif progress.state is State.CANCELLED:
            yield Cause((line,), (command("resume", number),))
        elif holder and not (node.kind is Kind.JOB and node.position in run.live):
            held = () if holder is node else (f"{holder.name}, which holds it, is held",)
            yield Cause((line, *held), (command("release", number, holder.name),))
        elif progress.state in (State.UNREACHABLE, State.STOPPING):
            yield Cause((line, "it keeps its slot and locks until it is known to have ended"), (f"{kill} --force",))
        elif progress.awaiting is Awaiting.SLOT:
            yield self._of_slot(run, node, line)
        elif progress.awaiting is Awaiting.GATE:
            yield self._of_gate(run, node, line)
        elif progress.awaiting is Awaiting.EVENT:
            event = run.live[node.position].command
            yield Cause((line,), (command("event", "send", event, "--date", run.record.rundate), force))
        elif progress.awaiting is Awaiting.FILE:
            agent = run.live[node.position].agent or ""
            silent = (f"agent {agent} does not answer: {self.silent[agent]}",) if agent in self.silent else ()
            yield Cause((line, *silent), (force, kill))
        elif node.position in run.live:
            attempt = run.live[node.position]
            since = f"attempt {attempt.number} began on {attempt.agent} {format_duration(self.world.now - attempt.started_at)} ago"
            yield Cause((line, since), (command("logs", number, node.name, "--follow"), kill))
        elif progress.wake_at:
            left = format_duration(max(progress.wake_at - self.world.now, 0))
            yield Cause((line, f"it goes on at {self.clock(progress.wake_at)}, in {left}"), (force, kill))
        else:
            yield Cause((line, "its turn has come"))

    def _of_gate(self, run: Run, node: Node, line: str) -> Cause:
        condition = node.own["condition"].parsed
        values = condition.value.explain(NodeScope(self.world, run, node))
        variables = sorted(condition.uses.variables & run.record.variables.keys())
        changes = (command("var", "set", "--run", run.number, name, "VALUE") for name in variables)
        return Cause(
            (line, f"at present {values}") if values else (line,), (*changes, command("skip", run.number, node.name))
        )

    def _of_slot(self, run: Run, node: Node, line: str) -> Cause:
        dispatcher = self.world.dispatcher
        try:
            demand = placement.demand(NodeScope(self.world, run, node))
        except Refusal as problem:
            return Cause((line, str(problem)))
        hosts = [host for host in demand.hosts if host.name not in self.silent]
        if not hosts:
            silent = (f"agent {host.name} does not answer: {self.silent[host.name]}" for host in demand.hosts)
            return Cause((line, *silent), (command("agents"),))
        full = [limit for limit in demand.limits if len(dispatcher.holders.get(limit, ())) >= limit.capacity]
        if not full and all(len(dispatcher.holders.get(host, ())) >= host.capacity for host in hosts):
            full = hosts
        if full:
            limit, holders = full[0], list(dispatcher.holders[full[0]])
            what = {LOCK: f"the lock {limit.name} is held", AGENT: f"every slot of agent {limit.name} is taken"}
            fact = what.get(limit.kind, f"the maxparallel of {limit.name} is reached")
        else:
            holders = [subject for subject, held in dispatcher.held.items() if held.queue == demand.queue]
            slots = self.world.site.queue(demand.queue).slots
            fact = f"it needs {demand.slots} of the {slots} slots of queue {demand.queue}, where "
            fact += f"{dispatcher.used[demand.queue]} are taken"
        if not holders:
            return Cause((line,), (command("queues"),))
        first = self.world.runs[holders[0].run]
        kill = command("kill", first.number, first.plan.nodes[holders[0].position].name)
        return Cause((line, f"{fact} by {self._named(holders)}"), (command("queues"), kill))

    def _named(self, holders: list[NodeRef]) -> str:
        names = []
        for subject in holders[:3]:
            run = self.world.runs[subject.run]
            node = run.plan.nodes[subject.position]
            took = format_duration(self.world.now - run.live[node.position].started_at)
            names.append(f"{node.name} (run {run.number} of {run.record.plan}, {run[node].shown} for {took})")
        return ", ".join(names) + (f" and {len(holders) - 3} more" if len(holders) > 3 else "")
