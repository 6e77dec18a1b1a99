"""Who has asked for a run's work, and so may not approve it."""

from collections.abc import Iterator

from wloadctl.contract.actors import Actor
from wloadctl.engine.records import Requester
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.plan.node import Node


def note(world: World, run: Run, by: Actor | None, act: str, node: Node | None = None) -> None:
    """Notes an act on a run or its node, there and at each flow that has called the run. `act` is the command."""
    if not by:
        return
    for each, name in with_callers(world, run, node.name if node else None):
        entry = Requester(name=by.name, makers=list(by.makers), act=act, run=run.number, node=name)
        if entry not in (each.record.requesters or ()):
            world.edit_run(each).requesters = [*(each.record.requesters or ()), entry]


def of_guard(world: World, run: Run, guard: Node) -> Iterator[Requester]:
    """Yields the acts that led to the guard: those on a whole run, or on a node at, in, around or before it."""
    for each, name in with_callers(world, run, guard.name):
        node = each.tree.by_name.get(name or "")
        related = {*each.tree.upstream(node), *each.tree.subtree(node), *node.lineage()} if node else set(each.tree)
        for entry in each.record.requesters or ():
            subject = each.tree.by_name.get(entry["node"] or "")
            if not subject or subject in related:
                yield entry


def conflict_of(world: World, run: Run, guard: Node, person: Actor) -> str | None:
    """Says why the person may not decide on the guard, if they or a token of theirs has asked for its work."""
    for entry in of_guard(world, run, guard):
        if person.is_one_with(Actor(entry["name"], makers=entry["makers"])):
            if entry["name"] == person.name:
                return in_words(run, entry)
            is_maker = person.name in entry["makers"]
            token, maker = (entry["name"], person.name) if is_maker else (person.name, entry["name"])
            return f"{in_words(run, entry)}, and {token} is a token of {maker}"
    return None


def in_words(run: Run, entry: Requester) -> str:
    """Names the node only if it is one of this run, since other plans may not be for the reader."""
    is_own = entry["run"] == run.number and entry in (run.record.requesters or ())
    node = f"{entry['node']} in " if entry["node"] and is_own else ""
    return f"{entry['name']} ran `{entry['act']}` for {node}run {entry['run']}"


def with_callers(world: World, run: Run, node: str | None) -> Iterator[tuple[Run, str | None]]:
    """Yields the run with that node, and then each run that has called it, with the name of its flow."""
    yield run, node
    while run.record.parent and (parent := world.find_if_kept(run.record.parent)):
        yield parent, run.record.parent_node
        run = parent
