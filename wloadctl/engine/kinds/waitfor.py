"""A node that waits until another plan, or one node of it, has passed for a range of dates or times.

It reads the present state each time that it is woken, from the last due time back, and sleeps on the first that it
finds lacking. Runs mostly pass in order, so it is mostly woken once.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from wloadctl.contract.actions import Action, Verb, command_line
from wloadctl.contract.states import PASSED, Alert, Awaiting, CaveatKind, Outcome, State
from wloadctl.engine import alerts
from wloadctl.engine.kinds.watch import begin_waiting, end_if_too_late, go_without
from wloadctl.engine.nodes.attempts import close, conclude, target_of
from wloadctl.engine.nodes.endings import end_iteration
from wloadctl.engine.nodes.kind import Awaited, Cause, Explaining, Lead, NodeKind, Simulating, refusal_of
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.partition import Partition
from wloadctl.engine.records import Link, Required
from wloadctl.engine.repairs.rules import repair_actions
from wloadctl.engine.results import dependencies, partitions
from wloadctl.engine.results.requirements import Range, days, deciding, is_ever_due, required_runs, result_of
from wloadctl.engine.run import Run
from wloadctl.engine.topics import AttemptsOf, DueTimesOf, ResultOf, StateOf, Topic, VersionOf
from wloadctl.engine.triggers import fires
from wloadctl.engine.triggers.absences import why_no_run
from wloadctl.engine.triggers.due_times import DueTimes, due_times_of, previous_duetime
from wloadctl.engine.triggers.timetable import TICK
from wloadctl.engine.world import World
from wloadctl.errors import NotFound, Refusal, suggest
from wloadctl.plan import attributes as attr
from wloadctl.times import has_time, parse_time, when_of
from wloadctl.wording import some_of

_MOST_NAMED, _MOST_FOLLOWED = 5, 3


class _Need(NamedTuple):
    required: Required
    results: dict[int, State | None]  # by run
    partitions: list[Partition]
    is_assumed: bool  # it was due before a simulation began

    @property
    def lacking(self) -> list[Partition]:
        return partitions.lacking(self.partitions, lambda each: self.results[each.run] is not None)

    @property
    def is_met(self) -> bool:
        return self.is_assumed or (bool(self.partitions) and not self.lacking)


class _Producer:
    """What one waitfor waits for. It is refused if that plan is not loaded, or has no such node."""

    def __init__(self, scope: NodeScope, target: str) -> None:
        self.world, (self.name, _, node) = scope.world, target.partition("/")
        self.entry, self.plan = self.world.entry(self.name), self.world.plan(self.name)
        if node and node not in self.plan.tree.by_name:  # it suggests none, since another team may read this
            raise NotFound(f"plan {self.name} has no node {node!r}; `{command_line('show', self.name)}` lists them")
        self.node = node or None
        self.due_times = DueTimes(self.world.site, self.plan, self.entry)

    def needs(self, scope: NodeScope) -> Iterator[_Need]:
        """Each run that is required, the last first."""
        for required in reversed(self._required(scope)):
            found = partitions.current(self.world, self.name, required.when)
            results = {each.run: result_of(self.world, each, self.node) for each in found}
            is_assumed = not found and self.due_times.is_before(required, self.world.hooks.begins_at)
            yield _Need(required, results, found, is_assumed)

    def _required(self, scope: NodeScope) -> list[Required]:
        """An attempt under way keeps the list, since a long range takes seconds to work out."""
        timetables = self.due_times.present, len(self.entry.timetables)
        if not (attempt := scope.run.live.get(scope.node)):
            return required_runs(self.due_times, _range(scope), self.name)
        if not attempt.required or attempt.required[0] != timetables:
            attempt.required = timetables, required_runs(self.due_times, _range(scope), self.name)
        return attempt.required[1]

    def is_coming(self, required: Required) -> bool:
        """Whether a run that is lacking may yet come with nobody's help."""
        if required.due is None:  # an interval makes runs only for today, and other triggers for any date
            return not self.entry.anchors or required.period.rundate >= self.due_times.present.rundate(self.world.now)
        if required.due > self.entry.cursor:
            return True
        return fires.waiting_for(self.world, self.entry, self.entry.waiting, required.period) is not None

    def topics(self, need: _Need) -> Iterator[Topic]:
        yield ResultOf(self.name, need.required.when)
        if not need.partitions and self.entry.anchors:
            yield DueTimesOf(self.name)
        if self.node:
            lineage = self.plan.node(self.node).lineage()
            yield from (StateOf(partition.run, each.name) for each in lineage for partition in need.lacking)

    def when(self, required: Required) -> str:
        return when_of(*required.period, self.due_times.present.zone)


class WaitFor(NodeKind):
    does_work = False

    def check(self, scope: NodeScope) -> Iterator[str]:
        if scope.is_known_at_start(attr.PROGNAME, attr.FROM, attr.TO):
            yield from refusal_of(_check_range, scope)
        elif scope.is_known_at_start(attr.PROGNAME):
            yield from refusal_of(_check_target, scope)

    def begin(self, scope: NodeScope) -> None:
        target = target_of(scope)
        _check_range(scope)
        begin_waiting(scope, target, f"waiting for {target} to pass for {_in_words(_range(scope))}", Awaiting.PLAN)
        scope.world.agenda.announce(AttemptsOf(scope.run.number))

    def awaited(self, scope: NodeScope) -> Awaited | None:
        try:
            producer = _producer(scope)
            needs = list(producer.needs(scope))
        except Refusal:
            return None
        unstarted = (need.required for need in needs if not need.partitions)
        is_due = any(
            fires.waiting_for(scope.world, producer.entry, producer.entry.waiting, it.period) for it in unstarted
        )
        return Awaited(producer.name, [each.run for need in needs for each in need.lacking], is_due)

    def poll(self, scope: NodeScope) -> None:
        world, run, node = scope.world, scope.run, scope.node
        if world.is_frozen(run, node):
            world.agenda.wait(scope.ref)
            return
        if world.hooks.withholds(run, node):
            if not end_if_too_late(scope, "had not passed"):
                world.wait(run, node, scope.cutoff())
            return
        topics: list[Topic] = [VersionOf(run.live[node].command.partition("/")[0])]
        try:
            producer = _producer(scope)
        except Refusal:  # a plan that goes away during the wait opens nothing, and may be loaded again
            is_stranded = True
        else:
            met = []
            for need in producer.needs(scope):
                if not need.is_met:
                    break
                met.append(need)
            else:
                _pass(scope, producer, met[::-1])
                return
            topics += producer.topics(need)
            has_ended = any(each.has_ended for each in need.lacking)
            is_stranded = has_ended or not (need.partitions or producer.is_coming(need.required))
        if bool(scope.record.stranded) != is_stranded:
            scope.edit().stranded = is_stranded or None
        if not end_if_too_late(scope, "had not passed"):
            world.wait(run, node, scope.cutoff(), topics=topics)

    def explain(self, scope: NodeScope, line: str, explainer: Explaining) -> Iterator[Cause | Lead]:
        """Leads to what it lacks, also after it has timed out."""
        attempt, record = scope.run.live.get(scope.node), scope.record
        if not attempt and (record.state, record.outcome) != (State.FAILED, Outcome.TIMEOUT):
            return
        if scope.world.hooks.withholds(scope.run, scope.node):
            yield Cause((line, "the rehearsal has it fail"))
            return
        own = (go_without(scope),) if attempt else repair_actions(scope.run, scope.node)
        try:
            target = attempt.command if attempt else target_of(scope)
            if not explainer.sees(name := target.partition("/")[0]):
                raise Refusal(f"plan {name} is not one of this token's")
            producer = _Producer(scope, target)
            needs = list(producer.needs(scope))
        except Refusal as problem:
            yield Cause((line, str(problem)), own)
            return
        if not (lacking := [need for need in reversed(needs) if not need.is_met]) and not attempt:
            runs = [f"run {number}" for need in needs for number in need.results]
            since = f"{name} has passed since, in {some_of(runs, _MOST_NAMED)}" if runs else f"{name} is no longer due"
            yield Cause((line, since), own)
        names = some_of([producer.when(need.required) for need in lacking[:_MOST_NAMED]], _MOST_NAMED, len(lacking))
        for need in lacking[:_MOST_FOLLOWED]:
            for found in _why_lacking(producer, need):
                chain, actions = (line, f"it lacks {names}", *found.chain), (*found.actions, *own)
                yield found._replace(chain=chain, actions=actions)

    def simulate(self, scope: NodeScope, simulation: Simulating) -> None:
        """What no simulated run can bring comes when it usually does: at once if the run is rehearsed alone."""
        attempt, seconds = scope.run.live[scope.node], simulation.duration(scope)
        world, name = scope.world, attempt.command.partition("/")[0]
        if world.hooks.rehearsed is not None:
            is_assumed = name not in world.hooks.rehearsed or simulation.is_scripted(scope)
        else:
            is_idle = world.is_loaded(name) and not (world.loaded[name].anchors or world.runs_of[name].active)
            is_assumed = is_idle and seconds is not None
        if is_assumed and simulation.assumes_arrivals and not simulation.fails(scope):
            simulation.at(attempt.started_at + (seconds or 0), scope, _take_to_have_passed)


def _take_to_have_passed(scope: NodeScope) -> None:
    target = scope.run.live[scope.node].command
    because = ""
    if _is_done_without(scope, target):
        hint = suggest(target.partition("/")[0], scope.world.hooks.rehearsed or ())
        because = f", since that plan is not there{hint}"
    scope.world.hooks.assume(scope.run, facts := f"{target} is assumed to have passed{because}")
    conclude(scope, Outcome.SUCCESS, facts)


def _is_done_without(scope: NodeScope, target: str) -> bool:
    """Whether the plan is not there, and this is a simulation that does not need it."""
    return scope.world.hooks.rehearsed is not None and not scope.world.is_loaded(target.partition("/")[0])


def _producer(scope: NodeScope) -> _Producer:
    return _Producer(scope, scope.run.live[scope.node].command)


def _check_target(scope: NodeScope) -> _Producer | None:
    target = target_of(scope)
    return None if _is_done_without(scope, target) else _Producer(scope, target)


def _check_range(scope: NodeScope) -> None:
    if producer := _check_target(scope):
        required_runs(producer.due_times, _range(scope), producer.name)
    else:
        days(*_range(scope).dates)


def _range(scope: NodeScope) -> Range:
    """What the node asks for. An end that it leaves out is the run's date, or of an intraday run its window's."""
    world, run, record = scope.world, scope.run, scope.run.record
    zone, texts = world.site.zone_of(run.plan), (scope[attr.FROM], scope[attr.TO])

    def end(text: str | None, of_window: float) -> str | float:
        if text is None:
            return of_window if record.intraday else record.rundate
        return parse_time(text, zone) if has_time(text) else text

    first = end(texts[0], previous_duetime(world, run) + TICK if record.intraday else 0)
    is_window = record.intraday and not any(texts)
    return Range(first, end(texts[1], record.duetime), zone, _due(world, run), record.rundate if is_window else None)


def _due(world: World, run: Run) -> float:
    """When the consumer was due, or the run that calls it. For a plan that the clock never makes due, its trigger."""
    while run.record.parent and (parent := world.find_if_kept(run.record.parent)):
        run = parent
    return run.record.duetime if due_times_of(world, run).in_force(run.record.duetime).timed else run.record.due_at


def _in_words(asked: Range) -> str:
    first, last = (each if isinstance(each, str) else when_of("", round(each), asked.zone) for each in asked[:2])
    return first if first == last else f"{first} to {last}"


def _pass(scope: NodeScope, producer: _Producer, needs: list[_Need]) -> None:
    world, run, node = scope.world, scope.run, scope.node
    results = {number: state for need in needs for number, state in need.results.items() if state}
    numbers = list(results)
    scope.edit().outputs = {"run": list(map(str, numbers))} if numbers else None
    if run.record.may.be_current:
        _link(scope, producer, needs)
    assumption = f"what {producer.name} was due for before the rehearsal began is assumed to have passed"
    if any(need.is_assumed for need in needs):
        world.hooks.assume(run, assumption)
    if len(numbers) > 1:
        facts = f"{len(numbers):,} runs of {producer.name} have passed, from {numbers[0]} to {numbers[-1]}"
    elif needs and not numbers:
        facts = assumption
    else:
        facts = f"run {numbers[0]} of {producer.name} has passed" if numbers else f"{producer.name} was not due"
    asked = _range(scope)
    if odd := [str(number) for number in numbers if results[number] is State.WARNING]:
        facts = f"{producer.node} did not pass cleanly in run {some_of(odd, _MOST_NAMED)} of {producer.name}"
    elif not needs and not is_ever_due(producer.due_times, asked) and not scope[attr.ALLOWEMPTY]:
        facts = f"{producer.name} is never due for {_in_words(asked)}; if that is meant, set allowempty"
    else:
        conclude(scope, Outcome.SUCCESS, f"{producer.node} in {facts}" if numbers and producer.node else facts)
        return
    close(scope, Outcome.WARNING)
    alerts.about_run(world, Alert.WARNING, run, node, facts)
    end_iteration(scope, State.WARNING, facts)


def _link(scope: NodeScope, producer: _Producer, needs: list[_Need]) -> None:
    """Records what the run is built on. If that is stale, so is the run."""
    world, record = scope.world, scope.run.record
    for need in needs:
        link = Link(
            record.number,
            scope.node.name,
            record.plan,
            *record.period,
            producer.name,
            *need.required.period,
            producer.node,
        )
        world.changes.links.setdefault((producer.name, link.source_date), []).append(link)
        for source in (each for each in need.partitions if need.results[each.run] and each.has(CaveatKind.STALE)):
            if dependencies.is_stale(world.find(source.run), producer.node):
                reason = f"it was built on run {source.run} of {producer.name}, which was stale"
                dependencies.mark_stale(world, dependencies.Dependency(scope.run, scope.node), reason)


def _why_lacking(producer: _Producer, need: _Need) -> Iterator[Cause | Lead]:
    world, name, when = producer.world, producer.name, producer.when(need.required)
    trigger = Action(Verb.TRIGGER, name=name, date=when)
    if not need.partitions:
        yield why_no_run(world, name, need.required)
    for partition in islice(need.lacking, _MOST_FOLLOWED):
        its_run = f"{name} has run {partition.run} for {when}"
        if not (run := world.find_if_kept(partition.run)):
            yield Cause((f"{its_run}, which did not pass, and has been pruned",), (trigger,))
        elif recall := run.record.caveat(CaveatKind.RECALLED):
            yield Cause((its_run, recall), (Action(Verb.ACK, run.number, reason="it may stay as it is"),))
        elif not (node := run.tree.by_name.get(producer.node or run.root.name)):
            yield Cause((f"{its_run}, whose version of the plan has no {producer.node}",), (trigger,))
        else:
            unpassed = [each for each in deciding(node) if run[each].state not in PASSED]
            unpassed += filter(None, (run.tree.by_name.get(run[each].behind or "") for each in node.lineage()))
            yield Lead((its_run,), run, next(iter(unpassed), node))
