"""A job's attempt, from its place in a queue to the end of its process."""

from collections.abc import Iterator
from functools import partial

from wloadctl.agents.host.report import Finder
from wloadctl.agents.interface import Ending, Presence, Result, Search
from wloadctl.contract.actions import Action, Verb
from wloadctl.contract.states import Awaiting, Outcome, State
from wloadctl.engine.approvals.validity import unapproved_around
from wloadctl.engine.changes import Adopt, Start, Stop
from wloadctl.engine.kinds import launching, secret_waits
from wloadctl.engine.kinds.outputs import Given, given_by
from wloadctl.engine.nodes.attempts import STOPPED, ask_to_stop, close, conclude, open_attempt, time_limit, warn_if_long
from wloadctl.engine.nodes.endings import delay
from wloadctl.engine.nodes.kind import Cause, Explaining, NodeKind, Simulating, refusal_of
from wloadctl.engine.nodes.outcomes import Lists, classify
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.records import Attempt
from wloadctl.engine.resources import placement
from wloadctl.engine.resources.dispatch import Demand
from wloadctl.engine.topics import QueuesOpen
from wloadctl.errors import Refusal
from wloadctl.plan import attributes as attr
from wloadctl.times import format_duration

_ENDINGS = {
    Ending.BEFORE_FAILED: (Outcome.ERROR, "prevshell failed with exit {}"),
    Ending.AFTER_FAILED: (Outcome.ERROR, "nextshell failed with exit {}"),
    Ending.UNSTARTABLE: (Outcome.ERROR, "could not be started"),
    Ending.STOPPED: (Outcome.KILLED, "stopped from outside"),
    Ending.TIMED_OUT: (Outcome.TIMEOUT, "timed out"),
    Ending.OUT_OF_MEMORY: (Outcome.ERROR, "stopped"),
    Ending.PREEMPTED: (Outcome.PREEMPTED, "preempted by the cluster"),
    Ending.LOST: (Outcome.LOST, "its process is gone and left no result"),
}


class Job(NodeKind):
    def check(self, scope: NodeScope) -> Iterator[str]:
        if scope.is_known_at_start(*attr.PLACEMENT):
            yield from refusal_of(placement.hosts, scope)
            yield from refusal_of(placement.queue_and_slots, scope)
        if scope.node.has(attr.IMAGE) and scope.is_known_at_start(attr.IMAGE, *attr.PLACEMENT):
            yield from refusal_of(_require_runtimes, scope)

    def demand(self, scope: NodeScope) -> Demand:
        return placement.job_demand(scope)

    def begin(self, scope: NodeScope) -> None:
        world, granted = scope.world, scope.world.dispatcher.held[scope.ref]
        attempt = open_attempt(scope, "")
        attempt.agent, attempt.queued_at = granted.hosts[0].name, scope.record.waiting_since
        attempt.queue, attempt.slots, attempt.locks = granted.queue, granted.slots, placement.lock_names(granted)
        attempt.command, attempt.grace = launching.described(scope), scope[attr.KILLGRACE]
        attempt.encoding, attempt.code = scope[attr.LOGENCODING], scope.run.plan.source.code
        attempt.image = launching.image_of(scope)
        attempt.key = launching.key_of(scope, attempt.number)
        world.by_key[attempt.key] = scope.ref
        _launch(scope, attempt)

    def poll(self, scope: NodeScope) -> None:
        world, attempt, record = scope.world, scope.run.live[scope.node], scope.record
        if attempt.stop or secret_waits.lacks_answer(attempt):
            return
        if attempt.unstarted:
            _launch_if_allowed(scope, attempt)
        elif attempt.heard and record.state is State.RUNNING and record.wake_at:
            if world.now >= record.wake_at:
                self.stop(scope, Outcome.TIMEOUT)
            else:
                world.wait(scope.run, scope.node)

    def stop(self, scope: NodeScope, outcome: Outcome) -> None:
        if secret_waits.is_waiting(scope):
            super().stop(scope, outcome)
        elif ask_to_stop(scope, outcome):
            scope.world.changes.decisions.append(Stop(scope.run.live[scope.node]))

    def abandon(self, scope: NodeScope) -> None:
        if scope.record.state in (State.UNREACHABLE, State.STOPPING):
            self.stop(scope, Outcome.KILLED)  # so that it is stopped if its host comes back
            conclude(scope, Outcome.KILLED, "given up by an operator")

    def abort(self, scope: NodeScope, problem: str) -> None:
        """A process that may be alive is never forgotten: it is stopped, and keeps its locks until it has ended."""
        attempt = scope.run.live.get(scope.node)
        if attempt and not attempt.unstarted:
            self.stop(scope, Outcome.ERROR)
            scope.edit().reason = f"being stopped: {problem}"
        else:
            super().abort(scope, problem)

    def recover(self, scope: NodeScope) -> None:
        world, attempt = scope.world, scope.run.live[scope.node]
        assert attempt.key and attempt.agent
        world.by_key[attempt.key] = scope.ref
        world.dispatcher.take(scope.ref, placement.held_by(scope, attempt))
        world.connect(attempt.agent)
        if secret_waits.is_waiting(scope):
            attempt.unstarted = True
            return
        attempt.heard = False
        world.changes.decisions.append(Adopt(attempt, self.search(scope)))
        if attempt.stop:
            world.changes.decisions.append(Stop(attempt))

    def search(self, scope: NodeScope) -> Search:
        return launching.search(scope, _lists_or_none(scope))

    def ended(self, scope: NodeScope, result: Result, given: Given) -> None:
        """Takes an agent's word that the attempt's processes have ended."""
        attempt, record = scope.run.live[scope.node], scope.edit()
        attempt.cpu_seconds, attempt.peak_memory = result.cpu_seconds, result.peak_memory
        attempt.folder, attempt.image_digest = result.folder, result.image_digest
        record.message, record.outputs = given.message, given.outputs
        try:
            conclude(scope, *_outcome(scope, attempt, result, given.problem), result.exit_code, result.age)
        except Refusal:
            if scope.node in scope.run.live:  # there is nothing left to stop
                close(scope, Outcome.ERROR, result.exit_code, result.age)
            raise

    def explain(self, scope: NodeScope, line: str, explainer: Explaining) -> Iterator[Cause]:
        number, name = scope.run.number, scope.node.name
        if not (attempt := scope.run.live.get(scope.node)):
            return
        if scope.record.state in (State.UNREACHABLE, State.STOPPING):
            chain = (line, "it keeps its slot and locks until it is known to have ended")
            yield Cause(chain, (Action(Verb.KILL, number, name, force=True),))
        elif secret_waits.is_waiting(scope):
            yield Cause((line,), (Action(Verb.KILL, number, name),))
        else:
            ago = format_duration(scope.world.now - attempt.started_at)
            chain = (line, f"attempt {attempt.number} began on {attempt.agent} {ago} ago")
            yield Cause(chain, (Action(Verb.LOGS, number, name, follow=True), Action(Verb.KILL, number, name)))

    def simulate(self, scope: NodeScope, simulation: Simulating) -> None:
        attempt, now = scope.run.live[scope.node], scope.world.now
        if attempt.stop:
            simulation.at(now, scope, partial(self.ended, result=Result(Ending.STOPPED, 143), given=Given()))
            return
        if not attempt.heard:
            simulation.at(now, scope, partial(seen, presence=Presence.RUNNING, detail=""))
        lists = _lists_or_none(scope)
        printed = frozenset([lists[Outcome.SUCCESS].text or ""] if Outcome.SUCCESS in lists else [])
        wanted = (Outcome.ERROR, Outcome.FATAL) if simulation.fails(scope) else (Outcome.SUCCESS,)
        codes = (code for outcome in wanted for code in range(256) if classify(code, lists, printed)[0] is outcome)
        code = None if simulation.fails(scope) else simulation.exit_code(scope)
        result = Result(Ending.EXITED, next(codes, 1) if code is None else code, printed=printed)
        outputs, message = simulation.outputs(scope)
        given = Given(message, outputs)
        if (text := simulation.printed(scope)) is not None:
            result = _having_printed(result, text, self.search(scope))
            given = given_by(result, "utf-8")._replace(outputs=outputs)
        ends = attempt.started_at + (simulation.duration(scope) or 0)
        simulation.at(ends, scope, partial(self.ended, result=result, given=given))


def _having_printed(result: Result, text: str, search: Search) -> Result:
    """Adds to a simulated result what a host would find in that output."""
    finder = Finder(search.texts, (), search.message)
    finder.feed(text.encode())
    return result._replace(printed=frozenset(filter(finder.printed.get, search.texts)), message=finder.message)


def _require_runtimes(scope: NodeScope) -> None:
    if launching.image_of(scope):
        for host in placement.hosts(scope):
            scope.world.site.runtime(host.name)


def _launch_if_allowed(scope: NodeScope, attempt: Attempt) -> None:
    """Goes on with an attempt that was opened earlier. If it has to wait, it will fetch its secrets afresh."""
    world = scope.world
    if unapproved_around(scope.run, scope.node):
        _put_back(scope, "its approval was withdrawn")
    elif world.is_in_maintenance(attempt.queue):
        attempt.secrets, scope.edit().reason = None, "waiting for maintenance to end"
        world.agenda.wait(scope.ref, topics=[QueuesOpen()])
    elif world.is_unowned(scope.run):
        attempt.secrets = None
    elif secret_waits.is_waiting(scope) and world.is_frozen(scope.run, scope.node):
        _put_back(scope, "it was held back while it waited for a secret")
    else:
        attempt.command = launching.described(scope)  # a variable may have been set meanwhile
        _launch(scope, attempt)


def _put_back(scope: NodeScope, why: str) -> None:
    """Ends an attempt that has not started, at the cost of no try. The job takes its turn again when it may."""
    close(scope, Outcome.PREEMPTED)
    delay(scope, State.RETRYING, f"not started: {why}", 0)


def _launch(scope: NodeScope, attempt: Attempt) -> None:
    world = scope.world
    if not (launch := launching.launch(scope, attempt)):
        secret_waits.begin(scope, attempt)
        return
    limit = time_limit(scope)
    attempt.started_at, attempt.unstarted, attempt.secrets = world.now, False, None
    attempt.origin = world.dispatcher.origins.get(attempt.agent or "", attempt.origin)
    world.changes.attempts[attempt] = None
    world.changes.decisions.append(Start(attempt, launch))
    world.move(scope.run, scope.node, State.RUNNING, wake_at=limit)
    if limit:
        world.wait(scope.run, scope.node)


def seen(scope: NodeScope, presence: Presence, detail: str) -> None:
    """Takes an agent's word on where an attempt that has not ended stands."""
    world, run, node = scope.world, scope.run, scope.node
    attempt, record = run.live[node], scope.record
    attempt.heard, attempt.unstarted = True, presence is Presence.UNSTARTED
    if presence is Presence.UNREACHABLE:
        world.move(run, node, State.UNREACHABLE, f"on {attempt.agent}: {detail}", wake_at=record.wake_at)
    elif attempt.stop:
        world.move(run, node, State.STOPPING, STOPPED[attempt.stop])
    elif presence is Presence.QUEUED:
        world.move(run, node, State.WAITING, f"waiting on {attempt.agent}: {detail}", Awaiting.CLUSTER)
    elif record.state is not State.RUNNING:
        world.move(run, node, State.RUNNING, wake_at=record.wake_at or time_limit(scope))
    world.visit(run, node)
    warn_if_long(scope)


def _lists_or_none(scope: NodeScope) -> Lists:
    try:
        return launching.outcome_lists(scope)
    except Refusal:
        return {}  # the same refusal fails the job when its end is reported


def _outcome(scope: NodeScope, attempt: Attempt, result: Result, problem: str | None) -> tuple[Outcome, str]:
    """What an attempt's end means, and the facts that say so."""
    if result.ending is Ending.STOPPED and attempt.stop:
        return attempt.stop, STOPPED[attempt.stop]
    if result.ending is not Ending.EXITED:
        outcome, facts = _ENDINGS[result.ending]
        facts = facts.format(result.exit_code)
    elif problem := result.code_damage or problem:
        outcome, facts = Outcome.FATAL, f"exit {result.exit_code}, but {problem}"
    else:
        assert result.exit_code is not None
        outcome, facts = classify(result.exit_code, launching.outcome_lists(scope), result.printed)
    return outcome, f"{facts}: {result.detail}" if result.detail else facts
