"""What a node has read of the outputs and messages of others, directly or through variables and parameters."""

import hashlib
import json

from wloadctl.contract.states import Outcome, State
from wloadctl.engine.records import Origin
from wloadctl.engine.run import Run
from wloadctl.engine.world import World
from wloadctl.plan.node import Node

MESSAGE = ""  # as the name of an output


def nothing_read() -> Origin:
    return Origin(read={}, failed=None)


def key_of(node: Node, name: str) -> str:
    return f"{node.name}/{name}"


def source_of(run: Run, key: str) -> tuple[Node | None, str]:
    """The node and the output that a key names. The node may be gone."""
    node, _, name = key.partition("/")
    return run.tree.by_name.get(node), name


def digest_given(world: World, run: Run, node: Node, name: str) -> str:
    """Stands for what a node gives at present under that name."""

    def work_out() -> str:
        values = [message_of(world, run, node)] if name == MESSAGE else world.outputs(run, node, name)
        return hashlib.blake2b(json.dumps(values).encode(), digest_size=8).hexdigest()

    return world.remembered(run, node, (digest_given, name), work_out)


def note_variable(origin: Origin, of_variable: Origin) -> None:
    origin["read"] = of_variable["read"] | origin["read"]
    origin["failed"] = origin["failed"] or of_variable["failed"]


def message_of(world: World, run: Run, node: Node) -> str:
    """A job's message, or the first of those in a group that has ended."""
    giver = world.remembered(run, node, message_of, lambda: _message_giver(run, node))
    return run[giver].message if giver else ""


def _message_giver(run: Run, node: Node) -> Node | None:
    jobs = run.tree.subtree(node) if run[node].ended else [node]
    return next((each for each in jobs if run[each].message), None)


def failed_giver(world: World, run: Run, top: Node, name: str) -> str | None:
    """Names a job from this node down that gave the output and then failed. Of a flow's run it names only that."""
    if run[top].state is State.SUCCEEDED:
        return None
    for node in filter(None, [_message_giver(run, top)] if name == MESSAGE else run.tree.subtree(top)):
        record = run[node]
        if record.shown is State.FORCED:
            continue
        has_given = name == MESSAGE or name in (record.outputs or ())
        if has_given and record.outcome not in (Outcome.SUCCESS, Outcome.WARNING):
            return node.name
        if (
            record.child
            and (child := world.find_if_kept(record.child))
            and failed_giver(world, child, child.root, name)
        ):
            return job_of(child)
    return None


def job_of(run: Run) -> str:
    """Stands for a job of another plan, whose name may not be for this plan's readers."""
    return f"a job in run {run.number} of {run.record.plan}"
