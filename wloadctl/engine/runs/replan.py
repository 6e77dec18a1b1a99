"""Moves a run that has ended onto a newer plan, matching nodes by name."""

from wloadctl.contract.states import PASSED, State
from wloadctl.engine.nodes.reset import reopen_around, reset
from wloadctl.engine.run import Run
from wloadctl.engine.runs import lifecycle, preflight
from wloadctl.engine.world import World
from wloadctl.errors import Refusal
from wloadctl.plan.tags import Kind
from wloadctl.plan.tree import Node, Plan


def change_plan(world: World, run: Run, latest: Plan, force: bool) -> None:
    prepared = preflight.prepare(world, run.record, latest)
    old, plan = run.plan, prepared.plan
    done = (node for node in old.nodes if node.kind is Kind.JOB and run[node].attempts and run[node].shown in PASSED)
    if (gone := [node.name for node in done if node.name not in plan.by_name]) and not force:
        raise Refusal(
            f"{', '.join(gone[:5])} passed, and the new plan has no such job. If it was renamed, it would run again; "
            "put the name back, or pass --force"
        )
    changed = [node for node in plan.nodes if node.name in old.by_name and _differs(plan, node, old.by_name[node.name])]
    if (split := [n.name for n in changed if n.shard and run[old.by_name[n.name]].shown in PASSED]) and not force:
        raise Refusal(
            f"{split[0]} passed, and the new plan splits that job differently; put its splitcount back, "
            "or pass --force to run all of its shards again"
        )
    world.edit_run(run).source = latest.source.digest
    world.changes.sources[latest.source.digest] = latest.source
    if run.record.started_at is None:
        run.take_plan(latest)
    else:
        lifecycle.take_up(world, run, prepared)
    plan = run.plan
    reset(world, run, [plan.by_name[node.name] for node in changed if node.name in plan.by_name], afresh=True)
    new = []
    for node in plan.nodes:
        parent = run[plan.nodes[node.parent]] if node.parent is not None else None
        if not run[node].ended and parent and parent.state in (State.SKIPPED, State.FORCED):
            world.move(run, node, parent.state, f"inside {parent.node}, which ended {parent.state}")
        elif run[node].state not in PASSED and parent and parent.state in PASSED and not _was_in(old, plan, node):
            reopen_around(world, run, node)
        new += [] if run[node].ended or node.is_group else [node]
    # What passed keeps its result, but hands it on only after the new nodes before it, so the plan's order holds.
    for node in plan.downstream(new):
        if (progress := run[node]).state in PASSED and not run[plan.nodes[node.parent or 0]].override:
            progress.override = progress.state
            world.move(run, node, State.PENDING)
            reopen_around(world, run, node)


def _differs(plan: Plan, node: Node, before: Node) -> bool:
    """Whether a node of the same name does other work, so that its old result says nothing."""
    is_counted = node.shard and "splitcount" in plan.nodes[node.parent or 0].own
    return node.kind != before.kind or bool(is_counted and node.shard != before.shard)


def _was_in(old: Plan, plan: Plan, node: Node) -> bool:
    """Whether the old plan had this node in a group of the same name."""
    before = old.by_name.get(node.name)
    if not before or _differs(plan, node, before) or before.parent is None or node.parent is None:
        return False
    return old.nodes[before.parent].name == plan.nodes[node.parent].name
