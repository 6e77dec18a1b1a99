"""Who has asked for a run's work, and so may not approve it."""

from collections.abc import Iterator

from wloadctl.contract.actions import Verb
from wloadctl.contract.actors import Actor
from wloadctl.engine.records import Requester
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.plan.node import Node


def note(world: World, run: Run, by: Actor | None, act: str, node: Node | None = None) -> None:
    """Notes an act on a run or its node, there and at each flow that has called the run. `act` is the command."""
    if by:
        name = node.name if node else None
        _add(world, run, Requester(name=by.name, makers=list(by.makers), act=act, run=run.number, node=name))


def note_setters(world: World, run: Run) -> None:
    """Notes each person who has stored a value for the plan that the run has now taken."""
    record = run.record
    if (entry := world.loaded.get(record.plan)) and entry.setters:
        for name, person in entry.setters.items():
            if name not in record.given and record.variables.get(name) == entry.variables[name]:
                _add(world, run, {**person, "act": Verb.SET_VARIABLE, "run": run.number, "node": None, "stored": name})


def _add(world: World, run: Run, act: Requester) -> None:
    for each, name in with_callers(world, run, act["node"]):
        entry: Requester = {**act, "node": name}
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
            conflict = in_words(run, entry)
            if entry["name"] != person.name:
                is_maker = person.name in entry["makers"]
                token, maker = (entry["name"], person.name) if is_maker else (person.name, entry["name"])
                conflict += f", and {token} is a token of {maker}"
            way = "store that value, and start a new run" if "stored" in entry else "start a new run"
            return f"{conflict}, so another approver must decide; if there is none, somebody else must {way}"
    return None


def in_words(run: Run, entry: Requester) -> str:
    """Names the node or the variable only if it is one of this run, since other plans may not be for the reader."""
    is_own = entry["run"] == run.number and entry in (run.record.requesters or ())
    if "stored" in entry:
        variable = entry["stored"] if is_own else "a variable"
        return f"{entry['name']} stored the value of {variable} that run {entry['run']} has"
    node = f"{entry['node']} in " if entry["node"] and is_own else ""
    return f"{entry['name']} ran `{entry['act']}` for {node}run {entry['run']}"


def with_callers(world: World, run: Run, node: str | None) -> Iterator[tuple[Run, str | None]]:
    """Yields the run with that node, and then each run that has called it, with the name of its flow."""
    yield run, node
    while run.record.parent and (parent := world.find_if_kept(run.record.parent)):
        yield parent, run.record.parent_node
        run = parent
