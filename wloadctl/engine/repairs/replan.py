"""Moves a run that has ended, or has yet to start, onto a newer plan, matching nodes by name."""

from wloadctl.contract.states import PASSED, State
from wloadctl.engine.approvals import outstanding, validity
from wloadctl.engine.nodes.reset import reopen_around, reset
from wloadctl.engine.repairs import carryover
from wloadctl.engine.results import dependencies, outdated
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, preflight
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan import attributes as attr
from wloadctl.plan.node import Node
from wloadctl.plan.plan import Plan
from wloadctl.plan.tree import Tree
from wloadctl.wording import some_of

_MOST_NAMED = 5


def change_plan(world: World, run: Run, latest: Plan, force: bool, must_have: str | None = None) -> None:
    """Refuses if work would be repeated, unless forced, and if the new plan lacks the node that it `must_have`."""
    if run.record.active and run.record.started_at:
        raise Refusal(f"run {run.number} is {run.record.shown}, and only a run that has ended can change its plan")
    outstanding.refuse_to_drop(world, run.plan, latest)
    if not force:
        carryover.refuse_outdated_default(run, latest)
    prepared = preflight.prepare(world, carryover.record_for(world, run, latest), latest)
    old = run.tree
    new = prepared.tree.grown(lambda node: run[old.by_name[node.name]].items if node.name in old.by_name else None)
    if must_have:
        new.node(must_have, run.record.plan)
    pairs = [(node, old.by_name[node.name]) for node in new if node.name in old.by_name]
    if run.plan.problem:
        pairs = []  # nothing is known of the old nodes but their names
    changed = [node for node, before in pairs if _does_other_work(run, node, before)]
    changed += [
        below for node in changed if node.fans_out for below in new.subtree(node)[1:] if below.name in old.by_name
    ]
    if not force:
        _refuse_repeated_work(run, new, changed)
    if latest.source.digest != run.record.source:
        validity.withdraw_after(world, run, [run.root], "the run has moved onto another version of its plan")
    outdated.note_repeat(world, run, [old.by_name[node.name] for node in changed])
    world.edit_run(run).source, run.record.real_folder = latest.source.digest, None
    if run.record.version:
        run.record.version = world.loaded[run.record.plan].version_of(latest.source.digest)
    world.changes.sources[latest.source.digest] = latest.source
    if run.record.started_at is None:
        run.take_plan(latest)
    else:
        lifecycle.adopt_draft(world, run, prepared)
    for node in run.touched():
        if run[node].items is not None and run.tree.children(node) is run.plan.tree.children(node):
            world.edit(run, node).items = None  # the new plan gives its items outright, or it no longer fans out
    reset(world, run, [run.tree.by_name[node.name] for node in changed if node.name in run.tree.by_name], afresh=True)
    unmoved = {node.name for node, before in pairs if _parent_name(node) == _parent_name(before)}
    _fit_in(world, run, unmoved - {node.name for node in changed})


def _does_other_work(run: Run, node: Node, before: Node) -> bool:
    """Whether what a node of the same name has done so far says nothing about this one."""
    if node.kind != before.kind:
        return True
    if node.is_copy and node.parent and node.parent.has(attr.SPLITCOUNT):
        return not before.copy or not node.copy or node.copy.of != before.copy.of
    if run[before].items is not None and run[before].shown not in PASSED:
        return any(node.text(each) != before.text(each) for each in (attr.FOREACH, attr.SPLITCOUNT))
    is_called_otherwise = any(node.text(each) != before.text(each) for each in (attr.PROGNAME, attr.PARA))
    return run[before].child is not None and run[before].shown not in PASSED and is_called_otherwise


def _refuse_repeated_work(run: Run, new: Tree, changed: list[Node]) -> None:
    def has_worked(node: Node) -> bool:
        return run[node].attempts > 0 and run[node].shown in PASSED and not node.is_watch

    if gone := [node.name for node in run.tree if has_worked(node) and node.name not in new.by_name]:
        raise Refusal(
            f"{some_of(gone, _MOST_NAMED)} passed, and the new plan has no such job. If it was renamed, it "
            "would run again; put the name back, or pass --force"
        )
    if split := [node.name for node in changed if node.copy and run[run.tree.by_name[node.name]].shown in PASSED]:
        raise Refusal(
            f"{split[0]} passed, and the new plan splits that job differently; put its splitcount or foreach back, "
            "or pass --force to run all of its shards again"
        )


def _fit_in(world: World, run: Run, unmoved: set[str]) -> None:
    """Gives the nodes that are new in their groups their turns, in the plan's order."""
    to_run = []
    for node in run.tree:
        parent = run[node.parent] if node.parent else None
        if parent and parent.state in (State.SKIPPED, State.FORCED) and not run[node].ended:
            world.move(run, node, parent.state, f"inside {parent.node}, which ended {parent.state}")
        elif parent and parent.state in PASSED and run[node].state not in PASSED and node.name not in unmoved:
            reopen_around(world, run, node)
        if not run[node].ended and not run.tree.children(node):
            to_run.append(node)
    if to_run:
        dependencies.mark_consumers_stale(world, run, to_run)
    # What passed keeps its result, but hands it on only after the new nodes before it.
    for node in run.tree.downstream(to_run):
        record = run[node]
        if record.state in PASSED and not run[node.parent or run.root].override:
            record.override = record.state
            world.move(run, node, State.PENDING)
            reopen_around(world, run, node)


def _parent_name(node: Node) -> str | None:
    return node.parent.name if node.parent else None
