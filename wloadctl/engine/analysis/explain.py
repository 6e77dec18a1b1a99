"""Follows a wait or a failure to its root, and names the actions that would help.

It reads only the runs that the question leads to, and the live attempts, so it costs the same however many are queued.
"""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice

from wloadctl.contract.actions import Action, Verb
from wloadctl.contract.states import (
    BROKEN,
    PASSED,
    RUN_PASSED,
    Awaiting,
    CaveatKind,
    Outcome,
    RunState,
    State,
    in_words,
)
from wloadctl.engine.analysis import backfill_causes
from wloadctl.engine.approvals import evidence
from wloadctl.engine.approvals.validity import unapproved_around
from wloadctl.engine.kinds.watch import go_without
from wloadctl.engine.nodes import needs
from wloadctl.engine.nodes.kind import Cause, Lead, kind_of
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import BackfillRecord, Required
from wloadctl.engine.repairs.rules import is_allowed, refresh_actions, repair_actions, replacement_of
from wloadctl.engine.resources import placement
from wloadctl.engine.resources.dispatch import AGENT, LOCK, Limit
from wloadctl.engine.results import partitions
from wloadctl.engine.results.dependencies import stale_dependencies
from wloadctl.engine.run import Run
from wloadctl.engine.runs import admission, preflight
from wloadctl.engine.site import Holder
from wloadctl.engine.triggers import maintenance
from wloadctl.engine.triggers.absences import why_no_run
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.values import RunIf
from wloadctl.times import format_duration, when_of
from wloadctl.wording import some_of

MOST_CAUSES = 5  # followed from one question
_MOST_NAMED = 3
_LONGEST_WAY = 6  # runs that one cause names on the way to its root
_MOST_SOURCES = 400  # runs that are looked at behind one stale run


class Explainer:
    """Answers one question."""

    def __init__(self, world: World, silent: Mapping[str, str], visible: Container[str] | None) -> None:
        self._world, self.silent, self._visible = world, silent, visible
        self._seen: set[tuple[int, Node]] = set()

    def explain(self, run: Run, node: Node) -> list[Cause]:
        """The first few causes. If there are more, the last says so."""
        causes = list(islice(self._follow(Lead((), run, node)), MOST_CAUSES + 1))
        if run.record.caveats:
            is_all_well = node is run.root and run[node].state is State.SUCCEEDED and not run.record.active
            causes = [*self._of_caveats(run), *([] if is_all_well else causes)]
        if (later := replacement_of(run)) and not run.record.active:
            causes.insert(
                0, Cause((f"run {later} has replaced run {run.number}, so a repair would do that work twice",))
            )
        return _cut(causes, "node")

    def explain_backfill(self, backfill: BackfillRecord) -> list[Cause]:
        return self._follow_all(backfill_causes.of_backfill(self._world, backfill))

    def explain_absence(self, plan: str, required: Required) -> list[Cause]:
        return self._follow_all([why_no_run(self._world, plan, required)])

    def _follow_all(self, leads: Iterable[Cause | Lead]) -> list[Cause]:
        causes = (cause for lead in leads for cause in ([lead] if isinstance(lead, Cause) else self._follow(lead)))
        return _cut(list(islice(causes, MOST_CAUSES + 1)), "run")

    def _follow(self, start: Lead) -> Iterator[Cause]:
        """Goes depth first from run to run, without recursion, since a chain of waits can be as long as the estate."""
        todo: list[tuple[Cause | Lead, tuple[Lead, ...]]] = [(start, ())]
        while todo:
            found, way = todo.pop()
            if isinstance(found, Cause):
                yield _at_end_of(way, found)
            else:
                more = list(islice(self._of_run(found.run, found.node), MOST_CAUSES + 1))
                told = [Cause(("that wait has been told of already, or leads round in a circle",))] * bool(way)
                todo += [(each, (*way, found)) for each in reversed(more or told)]

    def _of_caveats(self, run: Run) -> Iterator[Cause]:
        if doubt := run.record.caveat(CaveatKind.DOUBT):
            checked = Action(Verb.ACK, run.number, reason="both deliveries were checked")
            yield Cause((f"run {run.number} is in doubt: {doubt}",), (checked,))
        if reason := run.record.caveat(CaveatKind.STALE, CaveatKind.RECALLED):
            yield from self._of_stale(run, reason)
        elif reason := run.record.caveat(CaveatKind.OUTDATED):
            yield Cause((f"run {run.number} is outdated: {reason}",), refresh_actions(run))

    def _of_stale(self, run: Run, reason: str) -> Iterator[Cause]:
        """Leads to the earliest stale run that this one rests on, since a rerun before that one's would be in vain."""
        way, seen = [Lead((f"run {run.number} is stale: {reason}",), run, run.root)], {run}
        while (source := self._stale_source(run)) and source not in seen:
            words = f"run {source.number} of {source.record.plan}, which it waited for, is stale and comes first"
            way.append(Lead((words,), source, source.root))
            seen.add(run := source)
        children = (run[each.node].child for each in stale_dependencies(run) if each.node)
        causes: Iterable[Cause] = [Cause((), refresh_actions(run))]
        for child in filter(None, map(self._world.find_if_kept, filter(None, children))):
            if child.record.state not in RUN_PASSED:
                causes = list(islice(self._follow(Lead((), child, child.root)), MOST_CAUSES)) or [Cause(())]
        return (_at_end_of(way, cause) for cause in causes)

    def _stale_source(self, run: Run) -> Run | None:
        numbers: list[int] = []
        for _, node in stale_dependencies(run):
            if node:
                numbers += map(int, (run[node].outputs or {}).get("run", ()))
            else:
                numbers += (
                    each.run for each in partitions.neighbours(self._world, run.record.plan, run.record.period, -1)
                )
        for source in filter(None, map(self._world.find_if_kept, numbers[:_MOST_SOURCES])):
            if stale_dependencies(source) and self.sees(source.record.plan) and source.record.is_current:
                return source
        return None

    def sees(self, plan: str) -> bool:
        return self._visible is None or plan in self._visible

    def _of_run(self, run: Run, node: Node) -> Iterator[Cause | Lead]:
        record, resume = run.record, Action(Verb.RESUME, run.number)
        if not self.sees(record.plan):
            yield Cause((f"plan {record.plan} is not one of this token's",))
        elif record.active and record.paused and not run[node].ended and node not in run.live:
            yield Cause((_with_reason(f"run {run.number} is paused", record.pause_reason),), (resume,))
            if holder := run.nearest_held(node):
                yield from self._trace(run, holder)
        elif record.state is RunState.QUEUED and not run[node].ended:
            yield from self._of_queued(run)
        elif record.state is RunState.FAILED and (record.started_at is None or run.plan.problem):
            known = preflight.default_variables(self._world, record.plan, run.plan) | record.given
            missing = (Action(Verb.SET_VARIABLE, run.number, name=name) for name in run.plan.open_variables)
            actions = *(each for each in missing if each.name not in known), *repair_actions(run, None)
            yield Cause((f"run {run.number} failed: {record.reason}",), actions)
        else:
            yield from self._trace(run, node)

    def _of_queued(self, run: Run) -> Iterator[Cause | Lead]:
        world, record = self._world, run.record
        chain = [_with_reason(f"run {run.number} is queued", record.reason)]
        lift: tuple[Action, ...] = ()
        if (run.number, run.root) in self._seen:
            return
        self._seen.add((run.number, run.root))
        other: int | None
        if run[run.root].held:
            held = _with_reason(f"{run.root.name} is held", run[run.root].hold_reason)
            yield Cause((*chain, held), (Action(Verb.RELEASE, run.number, run.root.name),))
            return
        if admission.is_kept_back(world, run) and (backfill := world.backfill_of(run)):
            yield _at_end_of([Lead(tuple(chain), run, run.root)], backfill_causes.of_stop(backfill))
            return
        if previous := admission.blocking_partition(world, run):
            other, lift = previous.run, (Action(Verb.RELEASE, run.number),)
            first = world.history.first_active(record.plan, RunState.QUEUED) if run.plan.options.afterprevious else None
            is_in_line = previous.run_state is RunState.QUEUED and previous.plan == record.plan
            if is_in_line and first not in (None, other, run.number):
                chain.append(f"run {other} is queued too, like each run back to run {first}")
                other = first
        elif other := world.history.first_active(record.plan, RunState.RUNNING):
            lift = (Action(Verb.RELEASE, run.number, force=True),)
        if ahead := world.find_if_kept(other) if other else None:
            yield Lead(tuple(chain), ahead, ahead.root, lift)
        elif previous:
            when = when_of(*previous.period, world.site.zone_of(run.plan))
            again = Action(Verb.TRIGGER, name=previous.plan, date=when)
            yield Cause((*chain, f"run {other} ended {previous.run_state}, and has been pruned"), (again, *lift))
        else:
            yield Cause(tuple(chain), lift)

    def _trace(self, run: Run, start: Node) -> Iterator[Cause | Lead]:
        """Goes depth first, without recursion, since a chain of needs can be as long as the plan."""
        todo: list[tuple[Node, tuple[str, ...]]] = [(start, ())]
        while todo:
            node, chain = todo.pop()
            if (run.number, node) in self._seen:
                continue
            self._seen.add((run.number, node))
            if behind := self._behind(run, node):
                if not chain and node is not run.root:
                    chain = (f"{node.name} {in_words(run[node].shown)}:",)
                todo.extend((each, chain) for each in reversed(behind))
                continue
            for cause in self._at_root(NodeScope(self._world, run, node)):
                actions = (each for each in cause.actions if each.run != run.number or is_allowed(run, each))
                yield cause._replace(chain=(*chain, *cause.chain), actions=tuple(actions))

    def _behind(self, run: Run, node: Node) -> list[Node]:
        """The nodes whose states explain this one's. There are none if it is a root cause."""
        record, children = run[node], run.tree.children(node)
        if record.awaiting is Awaiting.APPROVAL:
            return []
        if record.state is State.WARNING:
            return [each for each in children if run[each].state in (State.WARNING, State.FORCED) or run[each].warned]
        if record.state in (State.PENDING, State.BLOCKED) or needs.rerun_before(run, node):
            return self._before_its_turn(run, node)
        if record.state is State.RUNNING or (record.state is State.FAILED and record.cycle):
            unpassed = [child for child in children if run[child].state not in PASSED]
            return sorted(unpassed, key=lambda child: (run[child].state is not State.FAILED, run[child].unmet > 0))
        return []

    def _before_its_turn(self, run: Run, node: Node) -> list[Node]:
        record, parent = run[node], node.parent
        if record.held and not record.ended:
            return []
        if parent and run[parent].state is not State.RUNNING and not (run[parent].ended and run[parent].cycle):
            return [parent]
        if not record.ended and not record.unmet and (holder := run.nearest_held(node)):
            return [holder] if run[holder].state is not State.RUNNING else []
        if not record.unmet and (redone := needs.rerun_before(run, node)):
            return [redone]
        if not record.ended and not record.unmet and run.is_left_out(node):
            guards = (each for each in run.tree.having(attr.APPROVERS) if run[each].awaiting is Awaiting.APPROVAL)
            return [gate for gate in (*run.holds, *guards) if node.contains(gate)]
        must_pass = record.ended or kind_of(node).run_if(node) is RunIf.ALL_PASSED
        awaited = (need for need in run.tree.needs(node) if must_pass or not run[need].ended)
        return [culprit for need in awaited if (culprit := needs.culprit(run, need, node))]

    def _at_root(self, scope: NodeScope) -> Iterator[Cause | Lead]:
        run, node, record, number = scope.run, scope.node, scope.record, scope.run.number
        line = _with_reason(f"{node.name} in run {number} {in_words(record.shown)}", record.shown_reason)
        holder = None if record.ended or (node.is_job and node in run.live) else run.nearest_held(node)
        if record.shown in PASSED:
            yield Cause((line,))
        elif holder:
            held = _with_reason(f"{holder.name}, which holds it, is held", run[holder].hold_reason)
            yield Cause((line,) if holder is node else (line, held), (Action(Verb.RELEASE, number, holder.name),))
        elif record.awaiting is Awaiting.APPROVAL:
            yield evidence.cause_of_wait(scope, line, self.sees)
        else:
            yield from list(islice(kind_of(scope.node).explain(scope, line, self), MOST_CAUSES + 1)) or [
                self._usual(scope, line)
            ]

    def _usual(self, scope: NodeScope, line: str) -> Cause:
        """The cause of a node whose kind has nothing to add."""
        run, node, record, number = scope.run, scope.node, scope.record, scope.run.number
        if record.state is State.FAILED and self._is_too_late_to_ask(scope):
            when = when_of(*run.record.period, self._world.site.zone_of(run.plan))
            return Cause((line,), (Action(Verb.TRIGGER, name=run.record.plan, date=when),))
        if record.state in BROKEN:
            lost = ("check whether its work was done before you repeat it",) if record.outcome is Outcome.LOST else ()
            logs = (Action(Verb.LOGS, number, node.name),) if node.is_job and record.attempts else ()
            return Cause((line, *lost), (*logs, *repair_actions(run, node)))
        if record.state is State.CANCELLED:
            return Cause((line,), (Action(Verb.RESUME, number),))
        if node.is_job and (yielder := self._yielder_of(run)):
            return Cause((line, f"run {yielder.number} starts no job: {yielder.record.reason}"))
        if (guard := unapproved_around(run, node.parent)) and run[guard].awaiting is Awaiting.APPROVAL:
            return evidence.cause_of_wait(
                scope.at(guard), f"{node.name} is in {guard.name}, which is {run[guard].reason}", self.sees
            )
        if record.awaiting is Awaiting.SLOT:
            return self._of_slot(scope, line)
        if record.awaiting is Awaiting.GATE:
            return self._of_gate(scope, line)
        if record.awaiting is Awaiting.TIME:
            return Cause((line,), (Action(Verb.RELEASE, number, node.name), Action(Verb.SKIP, number, node.name)))
        if record.wake_at:
            clock = f"{datetime.fromtimestamp(record.wake_at, self._world.site.zone):%Y-%m-%d %H:%M:%S}"
            left = format_duration(max(record.wake_at - self._world.now, 0))
            actions = go_without(scope), Action(Verb.KILL, number, node.name)
            return Cause((line, f"it goes on at {clock}, in {left}"), actions)
        return Cause((line, "its turn has come"))

    def _is_too_late_to_ask(self, scope: NodeScope) -> bool:
        """Whether the node needs an approval, and its `until` would fail a resume at once."""
        with suppress(Refusal):
            is_past = (scope.cutoff() or math.inf) <= max(self._world.now, scope.record.ended_at or 0)
            return is_past and bool(unapproved_around(scope.run, scope.node))
        return False

    def _yielder_of(self, run: Run) -> Run | None:
        """Asks the engine, once the runs that may call this one are in memory."""
        caller: Run | None = run
        while caller and caller.record.parent:
            caller = self._world.find_if_kept(caller.record.parent)
        return self._world.yielder_of(run)

    def _of_gate(self, scope: NodeScope, line: str) -> Cause:
        run, condition = scope.run, scope[attr.CONDITION]
        assert condition
        values = condition.explain(scope)
        variables = sorted(condition.uses.variables & run.record.variables.keys())
        changes = (Action(Verb.SET_VARIABLE, run.number, name=name) for name in variables)
        chain = (line, f"at present {values}") if values else (line,)
        return Cause(chain, (*changes, Action(Verb.SKIP, run.number, scope.node.name)))

    def _of_slot(self, scope: NodeScope, line: str) -> Cause:
        try:
            demand = kind_of(scope.node).demand(scope)
        except Refusal as problem:
            return Cause((line, str(problem)))
        assert demand
        for each in self._world.history.maintenance():
            if each.holds(demand.queue):
                end = Action(Verb.END_MAINTENANCE, queue=each.queue or None)
                return Cause((line, maintenance.in_words(self._world, each)), (end,))
        hosts = [host for host in demand.hosts if host.name not in self.silent]
        if demand.hosts and not hosts:
            silent = (f"agent {host.name} does not answer: {self.silent[host.name]}" for host in demand.hosts)
            return Cause((line, *silent), (Action(Verb.AGENTS),))
        everyone = self._world.history.holders()
        holding = {limit: _holders_of(limit, scope, everyone) for limit in (*demand.limits, *hosts)}
        full = [limit for limit in demand.limits if len(holding[limit]) >= limit.capacity]
        if not full and all(len(holding[host]) >= host.capacity for host in hosts):
            full = hosts
        if full:
            limit, holders = full[0], holding[full[0]]
            what = {LOCK: f"the lock {limit.name} is held", AGENT: f"every slot of agent {limit.name} is taken"}
            fact = what.get(limit.kind, f"the maxparallel of {limit.name} is reached")
        else:
            holders = [holder for holder in everyone if holder.queue == demand.queue]
            slots = self._world.site.queue(demand.queue).slots if demand.queue else 0
            fact = f"it needs {demand.slots} of the {slots} slots of queue {demand.queue}, where "
            fact += f"{sum(holder.slots for holder in holders)} are taken"
        if not holders:
            return Cause((line,), (Action(Verb.QUEUES),))
        kills = [Action(Verb.KILL, each.run, each.node) for each in holders[:1] if self.sees(each.plan)]
        actions = Action(Verb.QUEUES), *kills
        return Cause((line, f"{fact} by {self._named(holders)}"), actions)

    def _named(self, holders: Sequence[Holder]) -> str:
        now = self._world.now
        names = [
            f"{each.node} (run {each.run} of {each.plan}, {each.state} for {format_duration(now - each.since)})"
            if self.sees(each.plan)
            else f"plan {each.plan}"
            for each in holders[:_MOST_NAMED]
        ]
        return some_of(names, _MOST_NAMED, len(holders))


def _with_reason(line: str, reason: str | None) -> str:
    return f"{line}: {reason}" if reason else line


def _cut(causes: list[Cause], part: str) -> list[Cause]:
    if len(causes) > MOST_CAUSES:
        causes[MOST_CAUSES:] = [Cause((f"there are more causes; ask about one {part}, or mend these first",))]
    return causes


def _at_end_of(way: Sequence[Lead], cause: Cause) -> Cause:
    """Puts the way to a cause before it. Of a long way it tells the two ends, and counts the rest."""
    if (count := len(way) - _LONGEST_WAY) > 1:
        gap = way[2]._replace(chain=(f"that leads through {count:,} more runs",), actions=())
        way = [*way[:2], gap, *way[2 + count :]]
    chain, actions = cause
    for lead in reversed(way):
        kept = (each for each in actions if not lead.overrides or each.verb is Verb.LOGS)
        chain, actions = (*lead.chain, *chain), (*kept, *lead.actions)
    return Cause(chain, actions)


def _holders_of(limit: Limit, scope: NodeScope, everyone: Sequence[Holder]) -> list[Holder]:
    if limit.kind == LOCK:
        return [holder for holder in everyone if limit.name in holder.locks]
    if limit.kind == AGENT:
        return [holder for holder in everyone if holder.agent == limit.name]
    run = scope.run
    at_work = (node for node in run.touched() if node in run.live or run[node].state is State.RUNNING)
    return [
        Holder(run.number, run.record.plan, node.name, run[node].shown, run[node].started_at or scope.world.now)
        for node in at_work
        if not node.is_watch and limit in placement.group_limits(run, node)
    ]
