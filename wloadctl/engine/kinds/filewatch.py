"""A node that waits for files.

The files have settled when two looks that lie `settle` apart, and all between, saw the same names, sizes and times.
What the times are does not matter, since a delivery may keep old ones or come from a clock that is ahead.
"""

import hashlib
from collections.abc import Iterator
from functools import partial

from wloadctl.agents.interface import Glob, Matches
from wloadctl.contract.actions import Action, Verb
from wloadctl.contract.states import Awaiting, Outcome
from wloadctl.engine.changes import Watch
from wloadctl.engine.kinds.watch import begin_waiting, end_if_too_late, go_without
from wloadctl.engine.nodes.attempts import conclude, target_of
from wloadctl.engine.nodes.kind import Cause, Explaining, NodeKind, Simulating, refusal_of
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.plan_folder import fix_folder
from wloadctl.engine.resources import placement
from wloadctl.engine.world import Look
from wloadctl.plan import attributes as attr
from wloadctl.times import format_duration


class FileWatch(NodeKind):
    does_work = False

    def check(self, scope: NodeScope) -> Iterator[str]:
        if scope.is_known_at_start(attr.AGENTID, attr.HOSTUSER):
            yield from refusal_of(placement.hosts, scope)

    def begin(self, scope: NodeScope) -> None:
        pattern, agent = target_of(scope), placement.hosts(scope)[0].name
        begin_waiting(scope, pattern, f"waiting for the file {pattern}", Awaiting.FILE).agent = agent

    def poll(self, scope: NodeScope) -> None:
        world, run, node = scope.world, scope.run, scope.node
        attempt = run.live[node]
        if world.is_frozen(run, node):
            world.files.pop(scope.ref, None)
            world.agenda.wait(scope.ref)
        elif scope.ref not in world.files:
            world.files[scope.ref] = None
            _ask_to_look(scope)
        elif not (look := world.files[scope.ref]):
            return  # it always gets one look
        elif not look.matches:
            if not end_if_too_late(scope):
                world.wait(run, node, scope.cutoff())
        elif look.at >= (settled_at := (attempt.seen_at or look.at) + scope[attr.SETTLE]):
            paths = (path.encode(errors="backslashreplace").decode() for path in sorted(look.matches))
            scope.edit().outputs = {"file": list(paths)}
            conclude(scope, Outcome.SUCCESS, f"{attempt.command} came")
        elif world.now >= settled_at:
            _ask_to_look(scope)
        else:
            world.agenda.wait(scope.ref, settled_at)  # whatever its limits say: only a further change can fail it

    def explain(self, scope: NodeScope, line: str, explainer: Explaining) -> Iterator[Cause]:
        if attempt := scope.run.live.get(scope.node):
            chain = [line]
            if attempt.agent and attempt.agent in explainer.silent:
                chain.append(f"agent {attempt.agent} does not answer: {explainer.silent[attempt.agent]}")
            elif attempt.seen_at:
                chain.append(f"the last change was seen {format_duration(scope.world.now - attempt.seen_at)} ago")
            yield Cause(tuple(chain), (go_without(scope), Action(Verb.KILL, scope.run.number, scope.node.name)))

    def simulate(self, scope: NodeScope, simulation: Simulating) -> None:
        if not simulation.assumes_arrivals:
            return
        coming = [] if simulation.fails(scope) else simulation.files(scope, _glob(scope))
        if coming is None:
            coming = _usual_files(scope, simulation)
        for time in sorted({scope.world.now, *(max(time, scope.world.now) for time, _ in coming)}):
            there = {path: (0, round(since), 0, 0) for since, path in coming if since <= time}
            simulation.at(time, scope, partial(files_seen, matches=there))


def _usual_files(scope: NodeScope, simulation: Simulating) -> list[tuple[float, str]]:
    """Makes up files that have settled when the node's usually have, or that are there already."""
    pattern = scope.run.live[scope.node].command
    comes = (scope.record.started_at or 0) + (simulation.duration(scope) or 0) - scope[attr.SETTLE]
    if not simulation.is_scripted(scope):
        scope.world.hooks.assume(scope.run, f"the file of {scope.node.name} is assumed to come")
    return [(comes, path) for path in (simulation.outputs(scope)[0] or {}).get("file", [pattern])]


def _glob(scope: NodeScope) -> Glob:
    return Glob(scope.run.live[scope.node].command, fix_folder(scope.world, scope.run), scope[attr.WORKDIR] or "")


def _ask_to_look(scope: NodeScope) -> None:
    world, attempt = scope.world, scope.run.live[scope.node]
    assert attempt.agent
    world.connect(attempt.agent)
    world.changes.decisions.append(Watch(scope.ref, attempt.agent, _glob(scope)))


def files_seen(scope: NodeScope, matches: Matches) -> None:
    """Takes an agent's word on what matches now. Any change starts the `settle` again."""
    world = scope.world
    if scope.ref not in world.files:
        return
    attempt, earlier = scope.run.live[scope.node], world.files[scope.ref]
    world.files[scope.ref] = Look(world.now, matches)
    world.visit(scope.run, scope.node)
    digest = hashlib.sha256(ascii(sorted(matches.items())).encode()).hexdigest() if matches else None
    if digest == attempt.seen or not (settle := scope[attr.SETTLE]):
        return
    attempt.seen, attempt.seen_at = digest, world.now if matches else None
    world.changes.attempts[attempt] = None
    if earlier and matches and end_if_too_late(scope, "had not settled"):
        return
    scope.edit().reason = _reason(attempt.command, earlier.matches if earlier else {}, matches, settle)


def _reason(pattern: str, earlier: Matches, matches: Matches, settle: float) -> str:
    if not matches:
        return f"waiting for the file {pattern}"
    reason = f"waiting for {pattern} to stay unchanged for {format_duration(settle)}"
    if not earlier:
        return reason
    if matches.keys() - earlier.keys():
        return f"{reason}; new matches keep coming ({len(matches)} so far), and each starts the wait again"
    return f"{reason}; what matches is still changing, and each change starts the wait again"
