"""What an approver is shown."""

from collections.abc import Iterator
from typing import NamedTuple

from wloadctl.contract.actions import Action, Verb
from wloadctl.engine.approvals import requesters, validity
from wloadctl.engine.nodes.kind import Cause
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.plan.node import Node
from wloadctl.wording import one_line, some_of

_MOST_VALUES = 20  # of each sort, in the answer to `why`


class Output(NamedTuple):
    node: str
    name: str
    values: list[str]


def outputs_before(world: World, run: Run, guard: Node) -> Iterator[Output]:
    """Yields the outputs of all that comes before a guard, and of what has run in it."""
    for node in (*run.tree.upstream(guard), *run.tree.subtree(guard)[1:]):
        found: dict[str, list[str]] = {}
        for name, values in _given_by(world, run, node):
            found.setdefault(name, []).extend(values)
        yield from (Output(node.name, *each) for each in found.items())


def _given_by(world: World, run: Run, node: Node) -> Iterator[tuple[str, list[str]]]:
    record = run[node]
    yield from (record.outputs or {}).items()
    if record.child and (child := world.find_if_kept(record.child)):
        for each in child.tree:
            yield from _given_by(world, child, each)


def cause_of_wait(scope: NodeScope, line: str) -> Cause:
    """Answers `why` for a guard that waits."""
    world, run, guard = scope.world, scope.run, scope.node
    request = validity.standing(scope.record)
    assert request
    outputs = outputs_before(world, run, guard)
    facts = {
        "the outputs before it are": [f"{each.node}.{each.name}={value}" for each in outputs for value in each.values],
        "the run's variables are": [f"{name}={value}" for name, value in run.record.variables.items()],
        "it is not for those to decide who asked for it:": [
            *dict.fromkeys(map(requesters.in_words, requesters.of_guard(world, run, guard)))
        ],
    }
    chain = (one_line(f"{words} {some_of(items, _MOST_VALUES)}") for words, items in facts.items() if items)
    return Cause((line, *chain), decisions(run, guard))


def decisions(run: Run, guard: Node) -> tuple[Action, ...]:
    """The two answers to the request that stands. Neither is taken once the guard has been asked again."""
    request = validity.standing(run[guard])
    return tuple(
        Action(verb, run.number, guard.name, reason="WHY", request=request["request"])
        for verb in (Verb.APPROVE, Verb.REJECT)
        if request and not request["decision"]
    )
