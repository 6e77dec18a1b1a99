"""What an approval is for: the work before its guard, in its own run and in the runs that called that."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from wloadctl.contract.actions import Action, Verb
from wloadctl.contract.states import CaveatKind
from wloadctl.contract.visibility import Sees
from wloadctl.engine.approvals import requesters, validity
from wloadctl.engine.nodes.kind import Cause
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.results import caveats
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.plan.node import Node
from wloadctl.wording import one_line, some_of

_MOST_VALUES = 20  # of each sort, in the answer to `why`


class Output(NamedTuple):
    run: int
    node: str
    name: str
    values: list[str]


def _work_before(world: World, run: Run, guard: Node) -> Iterator[tuple[Run, Node]]:
    for each, name in reversed(list(requesters.with_callers(world, run, guard.name))):
        if node := each.tree.by_name.get(name or ""):
            yield from ((each, before) for before in each.tree.upstream(node, partial(_has_waited, each)))


def _has_waited(run: Run, node: Node) -> bool:
    """Whether the node has waited for its needs, and was not swept up by the end of a group that never began."""
    return not node.parent or run[node.parent].cycle > 0


def why_unsettled(world: World, run: Run, guard: Node) -> str | None:
    """Says so if work before the guard is being done again, or was done again and has not been taken in."""
    for each, node in _work_before(world, run, guard):
        record = each[node]
        child = world.runs.get(record.child or 0)
        if (record.attempts and not record.ended) or (child and child.record.active):
            return f"work before it in run {each.number} is being done again; wait for what that gives"
        if caveats.has(each, CaveatKind.STALE, node.name):
            return f"work before it is stale; `wloadctl why {each.number}` says what to rerun, and `ack` lets it stay"
    return None


def outputs_before(world: World, run: Run, guard: Node, sees: Sees) -> Iterator[Output]:
    """Yields the outputs of all that comes before a guard, and of what has run in it, in the plans that are seen."""
    for each, node in (*_work_before(world, run, guard), *((run, it) for it in run.tree.subtree(guard)[1:])):
        found: dict[str, list[str]] = {}
        for name, values in _given_by(world, each, node) if sees(each.record.plan) else ():
            found.setdefault(name, []).extend(values)
        yield from (Output(each.number, node.name, *output) for output in found.items())


def _given_by(world: World, run: Run, node: Node) -> Iterator[tuple[str, list[str]]]:
    record = run[node]
    yield from (record.outputs or {}).items()
    if record.child and (child := world.find_if_kept(record.child)):
        for each in child.tree:
            yield from _given_by(world, child, each)


def cause_of_wait(scope: NodeScope, line: str, sees: Sees) -> Cause:
    """Answers `why` for a guard that waits."""
    world, run, guard = scope.world, scope.run, scope.node
    outputs = (
        f"{each.node}.{each.name}={value}" + f" (run {each.run})" * (each.run != run.number)
        for each in outputs_before(world, run, guard, sees)
        for value in each.values
    )
    askers = (requesters.in_words(run, each) for each in requesters.of_guard(world, run, guard))
    facts = {
        "the outputs before it are": list(outputs),
        "the run's variables are": [f"{name}={value}" for name, value in run.record.variables.items()],
        "whoever asked for it may not decide:": list(dict.fromkeys(askers)),
    }
    chain = [one_line(f"{words} {some_of(items, _MOST_VALUES)}") for words, items in facts.items() if items]
    approve, reject = decisions(run, guard)
    if problem := why_unsettled(world, run, guard):
        return Cause((line, *chain, f"it cannot be approved yet, since {problem}"), (reject,))
    return Cause((line, *chain), (approve, reject))


def decisions(run: Run, guard: Node) -> tuple[Action, ...]:
    """The two answers to the request that stands. Neither is taken once the guard has been asked again."""
    request = validity.current_request(run[guard])
    return tuple(
        Action(verb, run.number, guard.name, reason="WHY", request=request["request"])
        for verb in (Verb.APPROVE, Verb.REJECT)
        if request and not request["decision"]
    )
