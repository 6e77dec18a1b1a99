"""A node that waits until another plan, or one node of it, has passed for a range of run dates.

It reads the present state each time that it is woken, from the last due time back, and sleeps on the first that it
finds lacking. Runs mostly pass in order, so it is mostly woken once.
"""

from collections.abc import Hashable, Iterator
from datetime import date, datetime, timedelta
from itertools import islice
from typing import NamedTuple

from wloadctl.contract.actions import Action, Verb
from wloadctl.contract.states import PASSED, Awaiting, FireResult, Outcome, RunState
from wloadctl.engine.kinds.watch import begin_waiting, end_if_too_late, go_without
from wloadctl.engine.nodes.attempts import conclude, target_of
from wloadctl.engine.nodes.kind import Cause, Dates, Explaining, NodeKind, Simulating, refusal_of
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import WHOLE_PLAN, Link
from wloadctl.engine.results import staleness
from wloadctl.engine.results.standing import Standings
from wloadctl.engine.site import Standing
from wloadctl.engine.triggers.due_times import DueTimes, Owed
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan import attributes as attr
from wloadctl.times import rundate_of, when_of
from wloadctl.wording import some_of

MOST_DAYS, MOST_DUE_TIMES = 3660, 50_000
_MOST_NAMED, _MOST_FOLLOWED = 5, 3


class _Need(NamedTuple):
    owed: Owed
    runs: list[Standing]

    @property
    def is_met(self) -> bool:
        return bool(self.runs) and all(each.has_passed for each in self.runs)


class _Producer:
    """What one waitfor waits for. It is refused if that plan is not loaded, or has no such node."""

    def __init__(self, world: World, target: str) -> None:
        self.world, (self.name, _, node) = world, target.partition("/")
        self.entry, self.plan = world.entry(self.name), world.plan(self.name)
        self.node = self.plan.node(node).name if node else None
        self.due_times = DueTimes(world.site, self.plan, self.entry)

    def needs(self, dates: Dates) -> Iterator[_Need]:
        """Each run that is owed, the last first."""
        last, count = date.fromisoformat(dates.last), 0
        for back in range((last - date.fromisoformat(dates.first)).days + 1):
            rundate = rundate_of(last - timedelta(back))
            owed = list(islice(self.due_times.owed(rundate), MOST_DUE_TIMES + 1))
            if (count := count + len(owed)) > MOST_DUE_TIMES:
                raise Refusal(f"{self.name} has more than {MOST_DUE_TIMES:,} due times in that range; narrow it")
            if owed:
                standings = Standings(self.world, self.name, rundate, self.node)
                yield from (_Need(each, standings.latest(each.slot)) for each in reversed(owed))

    def topics(self, need: _Need) -> Iterator[Hashable]:
        rundate, _, slot = need.owed
        yield ("due", self.name, rundate, slot) if slot else ("date", self.name, rundate)
        unpassed = next((each for each in need.runs if not each.has_passed), None)
        if unpassed and self.node:
            yield from (("node", unpassed.number, each.name) for each in self.plan.node(self.node).lineage())

    def when(self, owed: Owed) -> str:
        return when_of(owed.rundate, owed.slot, self.due_times.present.zone)


class WaitFor(NodeKind):
    def check(self, scope: NodeScope) -> Iterator[str]:
        if scope.is_known_at_start(attr.PROGNAME):
            yield from refusal_of(lambda _: _Producer(scope.world, target_of(scope)), scope)
        if scope.is_known_at_start(attr.FROM, attr.TO):
            yield from refusal_of(lambda _: _dates(scope, ""), scope)

    def begin(self, scope: NodeScope) -> None:
        target = target_of(scope)
        _Producer(scope.world, target)
        _, first, last = _dates(scope, target)
        span = first if first == last else f"{first} to {last}"
        begin_waiting(scope, target, f"waiting for {target} to pass for {span}", Awaiting.PLAN)
        scope.world.agenda.announce(("attempts", scope.run.number))

    def awaited_dates(self, scope: NodeScope) -> Dates:
        return _dates(scope, scope.run.live[scope.node].command)

    def poll(self, scope: NodeScope) -> None:
        world, run, node = scope.world, scope.run, scope.node
        if world.is_frozen(run, node):
            world.agenda.wait(scope.ref)
            return
        dates = self.awaited_dates(scope)
        topics: list[Hashable] = [("plan", dates.plan)]
        if isinstance(producer := _producer_or_problem(scope), _Producer):
            met = []
            for need in producer.needs(dates):
                if not need.is_met:
                    topics += producer.topics(need)
                    break
                met.append(need)
            else:
                _pass(scope, producer, met[::-1])
                return
        if not end_if_too_late(scope, "had not passed"):
            world.wait(run, node, scope.cutoff(), topics=topics)

    def explain(self, scope: NodeScope, line: str, explainer: Explaining) -> Iterator[Cause]:
        if scope.node not in scope.run.live:
            return
        if not explainer.sees(name := self.awaited_dates(scope).plan):
            yield Cause((line, f"plan {name} is not one of this token's"), (go_without(scope),))
            return
        if isinstance(producer := _producer_or_problem(scope), str):
            yield Cause((line, producer), (go_without(scope),))
            return
        lacking = [need for need in producer.needs(self.awaited_dates(scope)) if not need.is_met][::-1]
        names = some_of([producer.when(need.owed) for need in lacking[:_MOST_NAMED]], _MOST_NAMED, len(lacking))
        for need in lacking[:_MOST_FOLLOWED]:
            for cause in _why_lacking(producer, need, explainer):
                yield Cause((line, f"it lacks {names}", *cause.chain), (*cause.actions, go_without(scope)))

    def simulate(self, scope: NodeScope, simulation: Simulating) -> None:
        """What no simulated run can bring comes when it usually does: at once if the run is rehearsed alone."""
        attempt, seconds = scope.run.live[scope.node], simulation.duration(scope)
        producer = _producer_or_problem(scope)
        if isinstance(producer, str) or simulation.fails(scope):
            return
        is_simulated = producer.entry.anchors or scope.world.runs_of[producer.name].active
        if simulation.is_alone or (seconds is not None and not is_simulated):
            facts = f"{attempt.command} is taken to have passed"
            simulation.at(attempt.started_at + (seconds or 0), scope, lambda now: conclude(now, Outcome.SUCCESS, facts))


def _dates(scope: NodeScope, target: str) -> Dates:
    own = scope.run.record.rundate
    first, last = scope[attr.FROM] or own, scope[attr.TO] or own
    if last < first:
        raise Refusal(f"it would wait from {first} to {last}, which is no range; set both <from> and <to>")
    if (date.fromisoformat(last) - date.fromisoformat(first)).days >= MOST_DAYS:
        raise Refusal(f"a waitfor covers at most {MOST_DAYS:,} days, and {first} to {last} is more; narrow it")
    return Dates(target.partition("/")[0], first, last)


def _producer_or_problem(scope: NodeScope) -> _Producer | str:
    """A plan that goes away during the wait opens nothing, and may be loaded again."""
    try:
        return _Producer(scope.world, scope.run.live[scope.node].command)
    except Refusal as problem:
        return str(problem)


def _pass(scope: NodeScope, producer: _Producer, needs: list[_Need]) -> None:
    world, record = scope.world, scope.run.record
    sources = [each for need in needs for each in need.runs]
    scope.edit().outputs = {"run": [str(each.number) for each in sources]} if sources else None
    for rundate, _, slot in (need.owed for need in needs if record.counts_for_its_plan):
        own = record.number, scope.node.name, record.plan, record.rundate, record.slot
        link = Link(*own, producer.name, rundate, slot, producer.node)
        world.changes.links.setdefault((producer.name, rundate), []).append(link)
    for source in sources if record.counts_for_its_plan else ():
        if source.is_stale and staleness.is_stale(world.find(source.number), producer.node):
            reason = f"it was built on run {source.number} of {producer.name}, which was stale"
            staleness.mark(world, staleness.Intake(scope.run, scope.node), reason)
    if len(sources) > 1:
        facts = (
            f"{len(sources):,} runs of {producer.name} have passed, from {sources[0].number} to {sources[-1].number}"
        )
    else:
        facts = f"run {sources[0].number} of {producer.name} has passed" if sources else f"{producer.name} was not due"
    conclude(scope, Outcome.SUCCESS, f"{producer.node} in {facts}" if sources and producer.node else facts)


def _why_lacking(producer: _Producer, need: _Need, explainer: Explaining) -> Iterator[Cause]:
    world, name, when = producer.world, producer.name, producer.when(need.owed)
    trigger = Action(Verb.TRIGGER, name=name, date=when)
    if not need.runs:
        yield from _why_no_run(producer, need.owed, explainer)
    for number in islice((each.number for each in need.runs if not each.has_passed), _MOST_FOLLOWED):
        its_run = f"{name} has run {number} for {when}"
        if not (run := world.find_if_kept(number)):
            yield Cause((f"{its_run}, which did not pass, and has been pruned",), (trigger,))
        elif not (node := run.tree.by_name.get(producer.node or run.root.name)):
            yield Cause((f"{its_run}, whose version of the plan has no {producer.node}",), (trigger,))
        else:
            awaited = next((each for each in node.lineage() if each.repeats and run[each].state not in PASSED), node)
            causes = list(islice(explainer.of_run(run, awaited), _MOST_FOLLOWED))
            for cause in causes or [Cause(("that wait has been told of already, or leads round in a circle",))]:
                yield Cause((its_run, *cause.chain), cause.actions)


def _why_no_run(producer: _Producer, owed: Owed, explainer: Explaining) -> Iterator[Cause]:
    world, entry, name, when = producer.world, producer.entry, producer.name, producer.when(owed)
    trigger = Action(Verb.TRIGGER, name=name, date=when)
    fire = world.history.fire(name, owed.due) if owed.due else None
    if fire and fire.result is FireResult.WAITING and (ahead := world.history.first_active(name, RunState.RUNNING)):
        run = world.find(ahead)
        for cause in list(islice(explainer.of_run(run, run.root), _MOST_FOLLOWED)) or [Cause(())]:
            yield Cause((f"{name} is due for {when}, and cannot start: {fire.reason}", *cause.chain), cause.actions)
    elif fire:
        yield Cause((f"the due time of {name} for {when} is {fire.result}: {fire.reason}",), (trigger,))
    elif entry.is_disabled(WHOLE_PLAN, owed.rundate):
        yield Cause((f"{name} has no run for {when}, and is disabled",), (trigger,))
    elif owed.due and owed.due > world.now:
        clock = datetime.fromtimestamp(owed.due, producer.due_times.present.zone)
        yield Cause((f"{name} is not due for {when} until {clock:%Y-%m-%d %H:%M:%S}",))
    elif producer.plan.options.onfile:
        yield Cause((f"no file has come for {name} on {when}: it waits for {producer.plan.options.onfile}",))
    else:
        yield Cause((f"{name} has no run for {when}",), (trigger,))
